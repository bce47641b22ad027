import copy
import pickle

import albumentations as A
import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import DataLoader, Dataset
from torchvision import tv_tensors
from torchvision.transforms import v2

from hueproof import InputError, color
from hueproof.transforms import Camera, Jitter, Reinhard, Shift, Stain

RANDOM = {
    "camera": Camera,
    "stain": Stain,
    "jitter": lambda **options: Jitter({"hue": (20, 90), "exposure": 1}, **options),
    "shift": lambda **options: Shift("white-balance", (30, 150), **options),
}
every_random_transform = pytest.mark.parametrize("make", RANDOM.values(), ids=RANDOM)


@pytest.fixture
def picture(tissue):
    return tissue[0]


@pytest.fixture
def array(picture):
    return picture.permute(1, 2, 0).numpy().copy()


@every_random_transform
def test_every_kind_of_picture_gives_the_same_pixels(make, picture, array):
    def changed(given):
        result = make(seed=3)(given)
        assert type(result) is type(given)
        assert getattr(result, "dtype", None) == getattr(given, "dtype", None)
        return result

    expected = changed(picture).permute(1, 2, 0).numpy()
    assert not np.array_equal(expected, array)
    assert changed(array).flags.c_contiguous
    reversed_and_read_only = np.asarray(Image.fromarray(array[..., ::-1]))[..., ::-1]
    same = [
        changed(array),
        changed(reversed_and_read_only),
        changed(array[None])[0],
        changed(Image.fromarray(array)),
        changed(tv_tensors.Image(picture)).permute(1, 2, 0),
    ]
    for result in same:
        np.testing.assert_array_equal(result, expected)
    close = [
        changed(array / 255) * 255,
        changed(array.astype(np.uint16) * 257) / 257,
        changed(picture / 255).permute(1, 2, 0).numpy() * 255,
    ]
    for result in close:
        assert np.abs(result - expected).mean() < 1


def test_grey_stays_grey_and_alpha_is_kept(array):
    darken = Shift("exposure", -1.0)
    image = Image.fromarray(array)
    grey = darken(image.convert("L"))
    assert grey.mode == "L"
    np.testing.assert_array_equal(grey, darken(image.convert("L").convert("RGB")).convert("L"))
    clear = np.dstack([array, array[..., 0]])
    np.testing.assert_array_equal(darken(Image.fromarray(clear)), np.dstack([darken(array), array[..., 0]]))
    assert darken(image.convert("P")).mode == "RGB"
    assert Camera()(torch.zeros(0, 3, 4, 4)).shape == (0, 3, 4, 4)


@pytest.mark.parametrize("make", [*RANDOM.values(), Reinhard], ids=[*RANDOM, "reinhard"])
@pytest.mark.parametrize("p", [0, 0.3, 1])
def test_each_picture_of_a_batch_is_changed_with_the_chance_p(make, p, picture):
    batch = (picture[:, :12, :12] / 255).expand(400, -1, -1, -1)
    before = batch.clone()
    is_changed = (make(p=p)(batch) != batch).flatten(1).any(1)
    assert is_changed.float().mean() == pytest.approx(p, abs=0.07 if p == 0.3 else 0.01)
    assert torch.equal(batch, before)


@every_random_transform
def test_drawing_is_apart_from_applying(make, tissue):
    draw = make(p=0.7, seed=5).draw(3)
    assert torch.equal(make().transform(tissue, draw), make(p=0.7, seed=5)(tissue))
    with pytest.raises(InputError, match="draw for 3 pictures"):
        make().transform(tissue[:2], draw)


def test_torchvision_samples_keep_their_masks_boxes_and_labels(picture, array):
    target = {
        "masks": tv_tensors.Mask(picture.clone()),
        "boxes": tv_tensors.BoundingBoxes([[1, 2, 9, 9]], format="XYXY", canvas_size=picture.shape[1:]),
        "labels": torch.tensor([4]),
        "depth": torch.rand(3, *picture.shape[1:]),
    }
    pipeline = v2.Compose([v2.ToImage(), Shift("exposure", (-2, -1))])
    changed, kept = pipeline(Image.fromarray(array), {"masks": target["masks"], "boxes": target["boxes"]})
    assert not torch.equal(changed, picture)
    assert torch.equal(kept["masks"], picture)
    for image, mask in [
        (picture, picture[:1]),
        (array, array[..., 0]),
        (Image.fromarray(array), Image.new("P", (5, 5), 7)),
    ]:
        kept_mask, changed, kept = Shift("exposure", -1.0)(mask, image, target)
        assert kept_mask is mask
        assert all(kept[name] is value for name, value in target.items())
        assert not np.array_equal(changed, image)


def test_views_and_frames_share_a_draw(picture):
    left, right = Camera()(tv_tensors.Image(picture), tv_tensors.Image(picture))
    assert torch.equal(left, right)
    clips = Camera()(tv_tensors.Video(picture.expand(2, 4, -1, -1, -1)))
    assert torch.equal(clips[:, 0], clips[:, 3])
    assert not torch.equal(clips[0], clips[1])


def test_albumentations_samples_keep_their_masks_and_boxes(array):
    pipeline = A.Compose(
        [A.NoOp(), A.OneOf([Stain(p=0.01)], p=1), Camera()],
        bbox_params=A.BboxParams("pascal_voc", label_fields=["labels"]),
        additional_targets={"right": "image", "depth": "mask"},
        strict=True,
    )
    result = pipeline(image=array, right=array, mask=array, depth=array, bboxes=[[1, 2, 9, 9]], labels=[4])
    assert not np.array_equal(result["image"], array)
    np.testing.assert_array_equal(result["right"], result["image"])
    np.testing.assert_array_equal([result["mask"], result["depth"]], [array, array])
    np.testing.assert_allclose(result["bboxes"], [[1, 2, 9, 9]], atol=1e-4)
    assert "Camera" in repr(pipeline)
    assert not np.array_equal(A.OneOf([Stain(p=0.01)], p=1)(image=array)["image"], array)


def test_the_adapter_follows_the_seed_and_replay_of_albumentations(array):
    first, again, other = (A.Compose([Camera().for_albumentations()], seed=x)(image=array)["image"] for x in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)
    recorded = A.ReplayCompose([Camera().for_albumentations()])(image=array)
    np.testing.assert_array_equal(A.ReplayCompose.replay(recorded["replay"], image=array)["image"], recorded["image"])
    with pytest.raises(InputError, match="for_albumentations"):
        A.ReplayCompose([Camera()])


class Repeated(Dataset):
    def __init__(self, array, pipeline):
        self.array = array
        self.pipeline = pipeline

    def __len__(self):
        return 4

    def __getitem__(self, _):
        return self.pipeline(image=self.array)["image"]


@pytest.mark.parametrize(
    "transform",
    [Shift("exposure", (-3, 1)), Shift("exposure", (-3, 1), seed=1), Shift("exposure", (-3, 1)).for_albumentations()],
    ids=["global", "own seed", "adapter"],
)
def test_workers_and_epochs_draw_differently_and_repeatably(transform, array, monkeypatch):
    monkeypatch.setenv("HUEPROOF_COMPILE", "0")

    def two_epochs():
        torch.manual_seed(0)
        pictures = Repeated(array / 255, A.Compose([transform], seed=0))
        loader = DataLoader(pictures, num_workers=2, multiprocessing_context="fork")
        return [float(batch.mean()) for _ in range(2) for batch in loader]

    brightnesses = two_epochs()
    assert len(set(brightnesses)) == 8
    assert two_epochs() == brightnesses


def test_workers_that_get_a_pickled_transform_draw_differently(array, monkeypatch):
    monkeypatch.setenv("HUEPROOF_COMPILE", "0")
    transform = Shift("exposure", (-3, 1), seed=1)
    loader = DataLoader([array / 255] * 4, batch_size=None, collate_fn=transform, num_workers=2)
    assert len({float(picture.mean()) for picture in loader}) == 4


def test_a_seed_leaves_the_global_generator_alone_and_survives_pickling(picture):
    state = torch.get_rng_state()
    camera = Camera(seed=2)
    camera(picture)
    copies = pickle.loads(pickle.dumps(camera)), copy.deepcopy(camera)
    expected = camera(picture)
    assert all(torch.equal(each(picture), expected) for each in copies)
    assert torch.equal(torch.get_rng_state(), state)


def test_camera_at_four_in_five_is_the_family(tissue):
    torch.manual_seed(1)
    expected = color.CAMERA(tissue)
    torch.manual_seed(1)
    assert torch.equal(Camera(p=0.8)(tissue), expected)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: Camera(p=50), "from 0 to 1"),
        (lambda: Camera(seed=-1), "whole number"),
        (lambda: Camera(ranges="eosin=-1..1"), "unknown part of camera"),
        (lambda: Camera()(torch.rand(3, 8, 8) * 255), "divide"),
        (lambda: Camera()(image=np.random.default_rng(0).normal(size=(8, 8, 3))), "normalised"),
        (lambda: Camera()(torch.rand(8, 8, 3)), r"\(\.\.\., 3, H, W\)"),
        (lambda: Camera()(np.zeros((3, 8, 8))), r"\(\.\.\., H, W, 3\)"),
        (lambda: Camera()(np.zeros((8, 8, 3), np.int64)), "uint8, uint16 or floats"),
        (lambda: Camera()("photo.jpg"), "no picture"),
        (lambda: Camera()(img=np.zeros((8, 8, 3))), "image="),
        (lambda: Shift("exposure", (1, -1)), "low to high"),
    ],
)
def test_bad_input_is_refused(call, cause):
    with pytest.raises(InputError, match=cause):
        call()
