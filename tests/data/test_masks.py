import numpy as np
import pytest
from PIL import Image

from hueproof import InputError, load_data
from hueproof.data import read_object_mask

PICTURE = np.zeros((1, 4, 3), np.uint8)
NUMBERS = np.array([[0, 1, 2, 255]], np.uint8)
COLOURS = np.array([[[0, 0, 0], [128, 0, 0], [0, 128, 0], [224, 224, 192]]], np.uint8)
NAMES = {"classes.txt": "sky\nroad\ncar\n"}
EXPECTED = ["sky", "road", "car", None]


def with_palette(numbers, colours):
    image = Image.fromarray(np.array(numbers, np.uint8))
    image.putpalette(np.array(colours, np.uint8).tobytes())
    return image


@pytest.mark.parametrize(
    ("mask", "names"),
    [
        (NUMBERS, NAMES),
        (np.stack([NUMBERS] * 3, 2), NAMES),
        (NUMBERS.astype(np.uint16), NAMES),
        (with_palette(NUMBERS, np.random.default_rng(0).integers(0, 256, (256, 3))), NAMES),
        (COLOURS, NAMES),
        (COLOURS, {"labelmap.txt": "# label:color_rgb:parts:actions\nroad:128,0,0::\nsky:0,0,0::\ncar:0,128,0::"}),
        (COLOURS, {"class_dict.csv": "name,r,g,b\ncar,0,128,0\nroad,128,0,0\nsky,0,0,0"}),
        (with_palette([[3, 2, 1, 0]], COLOURS[0, ::-1]), {"label_colors.txt": "0 0 0 sky\n128 0 0\troad\n0 128 0 car"}),
        (NUMBERS, {"class_dict.csv": "name,r,g,b\nsky,0,0,0\nroad,128,0,0\ncar,0,128,0"}),
    ],
    ids=range(9),
)
def test_numbers_palettes_and_colours(make, labels_of, mask, names):
    data = load_data(make(**{"images/a.png": PICTURE, "masks/a.png": mask}, **names))
    assert labels_of(data) == {"all": {"a": EXPECTED}}


@pytest.mark.parametrize(
    ("picture", "mask", "more"),
    [
        ("val/images/a.jpg", "val/masks/a.png", NAMES),
        ("images/val/a.jpg", "masks/val/a_mask.png", NAMES),
        ("images/validation/a.jpg", "annotations/validation/a.png", NAMES),
        ("img_dir/val/a.jpg", "ann_dir/val/a.png", NAMES),
        ("val/images/a.jpg", "val/class_masks/mask_a.png", NAMES),
        ("val/a.jpg", "val_labels/a_L.png", NAMES),
        ("valid/a.jpg", "valid/a_mask.png", {"valid/_classes.csv": "Pixel Value, Class\n0, sky\n1, road\n2, car"}),
        ("JPEGImages/a.jpg", "SegmentationClass/a.png", {"ImageSets/Segmentation/val.txt": "a", **NAMES}),
    ],
)
def test_layouts(make, labels_of, picture, mask, more):
    root = make(**{picture: PICTURE, mask: NUMBERS}, **more)
    assert labels_of(load_data(root)) == {"validation": {"a": EXPECTED}}
    assert labels_of(load_data(root, labels="none")) in ({"validation": {"a": None}}, {"all": {"a": None}})


@pytest.mark.parametrize(
    "mask",
    [
        np.array([[0, 255, 255, 0]], np.uint8),
        np.array([[0, 1, 1, 0]], np.uint8),
        np.array([[False, True, True, False]]),
        np.array([[[255, 255, 255, 0], [0, 0, 0, 255], [0, 0, 0, 255], [9, 9, 9, 0]]], np.uint8),
        np.array([[[255, 0, 0, 0], [255, 0, 0, 255], [255, 0, 0, 255], [255, 0, 0, 0]]], np.uint8),
    ],
    ids=range(5),
)
def test_masks_of_one_object(make, labels_of, mask):
    root = make(**{"images/a.png": PICTURE, "masks/a.png": mask, "classes.txt": "crack"})
    assert labels_of(load_data(root))["all"]["a"] == ["background", "crack", "crack", "background"]
    assert read_object_mask(root / "masks/a.png").tolist() == [[False, True, True, False]]


def test_black_and_white_masks_saved_as_jpeg(make):
    mask = np.zeros((100, 200), np.uint8)
    mask[21:70, 33:90] = 255
    pictures = load_data(make("images/a.png", **{"masks/a.jpg": mask})).whole()
    assert np.array_equal(pictures.mask_of(0), mask // 255)


def test_splits_without_a_class_list_agree(make, labels_of):
    pictures = {"train/images/a.png": PICTURE, "test/images/b.png": PICTURE}
    data = load_data(make(**pictures, **{"train/masks/a.png": COLOURS, "test/masks/b.png": COLOURS[:, [2, 2, 0, 0]]}))
    assert labels_of(data)["test"]["b"] == ["#008000", "#008000", "#000000", "#000000"]


def test_each_file_may_have_its_own_palette(make, labels_of):
    masks = {
        "masks/a.png": with_palette([[0, 1, 2, 3]], COLOURS),
        "masks/b.png": with_palette([[3, 2, 1, 0]], COLOURS[0, ::-1]),
    }
    data = load_data(make(**{"images/a.png": PICTURE, "images/b.png": PICTURE}, **masks, **NAMES))
    assert labels_of(data)["all"] == {"a": EXPECTED, "b": EXPECTED}


def test_a_table_of_pictures_and_masks(make, labels_of):
    files = {"in/a.png": PICTURE, "out/7.png": NUMBERS, "x.csv": "image,mask\nin/a.png,out/7.png"}
    data = load_data(make(**files, **NAMES))
    assert labels_of(data) == {"all": {"a": EXPECTED}}
    assert not data.notes()


def test_a_table_beside_masks_gives_the_groups(make):
    files = {"images/a.png": PICTURE, "masks/a.png": NUMBERS, "metadata.csv": "file,site\nimages/a.png,north"}
    assert load_data(make(**files, **NAMES)).whole().groups("site").tolist() == ["north"]


@pytest.mark.parametrize(
    ("mask", "cause"),
    [
        (np.array([[0, 1, 2, 3]], np.uint8), "If 0 is the background"),
        (np.array([[0, 1, 2, 77]], np.uint8), "the number 77"),
        (np.array([[0, 1]], np.uint8), "2 by 1 px, but its picture is 4 by 1"),
        (COLOURS + np.uint8(1), "does not say which class has which"),
    ],
    ids=range(4),
)
def test_wrong_masks_are_named(make, mask, cause):
    with pytest.raises(InputError, match=cause):
        load_data(make(**{"images/a.png": PICTURE, "masks/a.png": mask}, **NAMES))


def test_mask_is_a_class_unless_it_lies_beside_images(make):
    assert load_data(make("mask/a.png", "no mask/a.png")).classes == ("mask", "no mask")
