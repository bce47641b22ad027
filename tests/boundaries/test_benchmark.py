import io
import shutil

import numpy as np
import pytest
import scipy.io
from PIL import Image, ImageDraw, ImageOps

from hueproof import InputError, boundaries

SIZE = (240, 180)


def drawing(fill=None, zoom=1, shift=0):
    """A circle and a triangle, as white lines or filled with two shades."""
    image = Image.new("L", (SIZE[0] * zoom, SIZE[1] * zoom))
    draw = ImageDraw.Draw(image)
    styles = [{"fill": shade} for shade in fill] if fill else [{"outline": 255, "width": zoom}] * 2
    draw.ellipse([zoom * (x + shift) for x in (20, 30, 120, 140)], **styles[0])
    draw.polygon([zoom * (x + shift) for x in (150, 20, 225, 60, 140, 160)], **styles[1])
    return image


def once_jpeg(image, quality):
    image.save(buffer := io.BytesIO(), "JPEG", quality=quality)
    return Image.open(buffer)


@pytest.fixture
def score(tmp_path):
    """Scores the pictures that it is given, together with any files that the test wrote."""
    (tmp_path / "maps").mkdir()
    (tmp_path / "truth").mkdir()

    def call(found=None, truth=None, name="a", **options):
        if found is not None:
            found.save(tmp_path / "maps" / f"{name}.png")
        (truth or drawing()).save(tmp_path / "truth" / f"{name}.png")
        return boundaries.score(tmp_path / "maps", tmp_path / "truth", thresholds=3, **options)

    return call


def test_the_berkeley_figures_in_either_polarity(real_data, tmp_path):
    check = real_data / "BSDS500/scorer-check"
    result = boundaries.score(check / "maps", check / "groundTruth", thresholds=5)
    assert (result.ods, result.ois, result.ap) == pytest.approx((0.7046, 0.7087, 0.3076), abs=0.003)
    for path in (check / "maps").iterdir():
        ImageOps.invert(Image.open(path)).save(tmp_path / path.name)
    assert boundaries.score(tmp_path, check / "groundTruth", thresholds=5).precision == result.precision


@pytest.mark.parametrize("form", ["lines", "black lines", "transparent", "regions", "people"])
def test_crisp_masks_in_any_form(form, tmp_path):
    def save(path, pixels):
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels.astype(np.uint8)).save(path)

    columns = np.tile(np.arange(200), (200, 1))
    save(tmp_path / "maps/a.png", 200 * (columns == 101) + 100 * (columns == 20))
    masks = {
        "black lines": 255 * (columns != 100),
        "transparent": np.dstack([np.full((200, 200, 3), 255), 255 * (columns == 100)]),
        "regions": 3 * (columns > 100),
    }
    for name in ("a/1.png", "a/2.png") if form == "people" else ("a.png",):
        save(tmp_path / "truth" / name, masks.get(form, columns == 100))
    result = boundaries.score(tmp_path / "maps", tmp_path / "truth", thresholds=3)
    assert (result.recall, result.precision, result.ods, result.notes) == ([1, 1, 1], [0.5, 1, 1], 1, [])


@pytest.mark.parametrize("fill", [None, (255, 255)], ids=["lines", "object"])
@pytest.mark.parametrize("inverted", [False, True])
@pytest.mark.parametrize(
    "blur",
    [
        lambda fill: drawing(fill, zoom=2).resize(SIZE, Image.Resampling.BILINEAR),
        lambda fill: drawing(fill, zoom=3).resize(SIZE, Image.Resampling.LANCZOS),
        lambda fill: drawing(fill).reduce(2).resize(SIZE, Image.Resampling.LANCZOS),
        lambda fill: once_jpeg(drawing(fill), 95),
        lambda fill: once_jpeg(drawing(fill), 50),
    ],
)
def test_blurred_masks_give_the_same_lines(score, blur, inverted, fill):
    truth = ImageOps.invert(blur(fill)) if inverted else blur(fill)
    result = score(drawing(), truth)
    assert result.ods > 0.95
    assert "interpolated or compressed" in result.notes[0]


def test_blurred_masks_of_several_regions_are_read_or_refused(score):
    assert score(drawing(), drawing((90, 200), zoom=2).resize(SIZE, Image.Resampling.BILINEAR)).ods > 0.95
    for unclear in (once_jpeg(drawing((90, 200)), 60), Image.effect_noise(SIZE, 40)):
        with pytest.raises(InputError, match=r"a\.png has no clear outlines"):
            score(drawing(), unclear)


def test_black_on_white_maps_are_inverted_and_a_mixture_is_refused(score):
    result = score(ImageOps.invert(drawing()))
    assert result.ods == 1 and "inverted" in result.notes[0]
    assert score(polarity="white-on-black").ods < 0.3
    assert score(Image.new("L", SIZE, 255), name="blank").precision == [1, 1, 1]
    with pytest.raises(InputError, match=r"b\.png is white on black, but .*a\.png is black on white"):
        score(drawing(), name="b")


@pytest.mark.parametrize(
    "write",
    [
        lambda path, lines: scipy.io.savemat(f"{path}.mat", {"result": lines * 0.9}),
        lambda path, lines: scipy.io.savemat(f"{path}.mat", {"mine": lines, "seconds": 2.5}),
        lambda path, lines: scipy.io.savemat(f"{path}.mat", {"E": 1 - lines * 0.9, "O": lines * 3.1}),
        lambda path, lines: scipy.io.savemat(
            f"{path}.mat", {"ucm2": np.pad(np.kron(lines, [[0, 0], [0, 1.0]]), (1, 0))}
        ),
        lambda path, lines: np.save(path, lines[None] * np.float32(230)),
        lambda path, lines: Image.fromarray(lines * np.uint16(60000)).save(f"{path}.png"),
        lambda path, lines: Image.fromarray(lines * np.uint8(1)).save(f"{path}.png"),
        lambda path, lines: Image.fromarray(lines * np.float32(0.9)).save(f"{path}.tif"),
    ],
)
def test_maps_in_any_form(score, write, tmp_path):
    write(tmp_path / "maps" / "a", np.asarray(drawing()) > 0)
    result = score(tolerance=0.001)
    assert result.recall == result.precision == [1, 1, 1]


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"first": np.eye(3), "second": np.eye(3)}, "one matrix of strengths, but has first and second"),
        ({"result": np.eye(3) - 4}, "values from -4 to -3"),
        ({"result": np.eye(3) * np.nan}, "values from nan"),
        ({"result": np.eye(3)}, "is 3 by 3 px, but"),
    ],
)
def test_maps_that_cannot_be_used_are_named(score, variables, message, tmp_path):
    scipy.io.savemat(tmp_path / "maps" / "a.mat", variables)
    with pytest.raises(InputError, match=rf"a\.mat.*{message}"):
        score()


def test_files_that_do_not_fit_are_named(score, tmp_path):
    (tmp_path / "truth/a.mat").write_text("text")
    with pytest.raises(InputError, match=r"a\.mat is not a BSDS file"):
        score(drawing())
    shutil.copy(tmp_path / "maps/a.png", tmp_path / "maps/b.png")
    with pytest.raises(InputError, match=r"no boundaries for b\.png"):
        score()


def test_the_tolerance_is_a_share_of_the_diagonal(score):
    # The lines move by 2.8 px. The diagonal is 300 px, so the two tolerances are 2.25 and 3.3 px.
    assert score(drawing(shift=2)).ods < 0.9
    assert score(tolerance=0.011).ods == 1
    with pytest.raises(InputError, match="share of the diagonal"):
        score(tolerance=2)
