import itertools

import numpy as np
import pytest
import torch
import torchvision
from PIL import Image
from torch.utils import data as loading
from torchvision import tv_tensors

from hueproof import InputError, load_data
from hueproof.data import memory

IMAGES = (torch.arange(10) / 255).view(10, 1, 1, 1).expand(10, 3, 8, 12)
DATASET = loading.TensorDataset(IMAGES, torch.arange(10) % 2)
BOX = [1.0, 2.0, 5.0, 6.0]


def levels(data):
    return list(data.whole().map(lambda _, image: image.getpixel((0, 0))[0]))


@pytest.mark.parametrize(
    "options",
    [
        {"sampler": loading.SubsetRandomSampler([7, 2, 5]), "batch_size": 2, "drop_last": True},
        {"batch_sampler": [[7, 2], [5]]},
        {"sampler": [7, 2, 5], "batch_size": None},
        {"sampler": loading.WeightedRandomSampler([x in (2, 5, 7) for x in range(10)], 60)},
    ],
)
def test_a_loader_gives_what_its_sampler_draws(options):
    state = torch.get_rng_state()
    data = load_data(loading.DataLoader(DATASET, **options))
    assert levels(data) == [2, 5, 7]
    assert data.whole().labels.tolist() == [0, 1, 1]
    assert torch.equal(torch.get_rng_state(), state)


def test_a_subset_keeps_its_class_names(make, labels_of):
    folder = torchvision.datasets.ImageFolder(make("cat/a.png", "dog/b.png"))
    folder.classes = [("cat", "kitten"), ("dog",)]
    assert load_data(folder).classes == ("cat, kitten", "dog")
    assert list(labels_of(load_data(loading.DataLoader(folder, sampler=[1])))["all"].values()) == ["dog"]


class Stream(loading.IterableDataset):
    def __iter__(self):
        return ({"image": image, "label": label} for image, label in DATASET)


@pytest.mark.parametrize(
    "stream", [Stream, lambda: loading.DataLoader(Stream(), 4), lambda: iter(loading.DataLoader(DATASET, 4))]
)
def test_streams(stream):
    data = load_data(stream())
    assert levels(data) == list(range(10))
    assert data.whole().labels.tolist() == [0, 1] * 5


def test_an_endless_stream_is_stopped(monkeypatch):
    monkeypatch.setattr(memory, "MOST_STREAMED", 10_000)
    with pytest.raises(InputError, match="has not ended"):
        load_data(itertools.repeat(IMAGES[0]))


@pytest.mark.parametrize(
    "target",
    [
        {"boxes": torch.tensor([BOX]), "labels": torch.tensor([1])},
        {"boxes": tv_tensors.BoundingBoxes([[3, 4, 4, 4]], format="CXCYWH", canvas_size=(8, 12)), "labels": [1]},
        [{"bbox": [1, 2, 4, 4], "category_id": 1}],
        {"bbox": [[1, 2, 4, 4]], "category": [1]},
    ],
)
def test_boxes_in_memory(labels_of, target):
    empty = {"boxes": torch.zeros(0, 4), "labels": torch.zeros(0)}
    expected = {"all": {"picture 0": [("car", *BOX)], "picture 1": []}}
    names = {"class_names": ["background", "car"]}
    assert labels_of(load_data([(IMAGES[0], target), (IMAGES[1], empty)], **names)) == expected
    assert labels_of(load_data((IMAGES[:2], [target, empty]), **names)) == expected
    assert labels_of(load_data(IMAGES[:2], labels=[target, empty], **names)) == expected


@pytest.mark.parametrize("boxes", [BOX, [BOX], [[BOX]], np.array([BOX]), torch.tensor([BOX]), {"a.png": [BOX]}])
def test_bare_corners_for_one_picture(make, labels_of, boxes):
    assert labels_of(load_data(make("a.png") / "a.png", labels=boxes)) == {"all": {"a": [("object", *BOX)]}}


def test_masks_and_several_labels_in_memory():
    masks = torch.randint(-1, 3, (10, 8, 12))
    pictures = load_data(loading.TensorDataset(IMAGES, masks)).whole()
    assert pictures.classes == ("0", "1", "2")
    assert np.array_equal(pictures.mask_of(4), masks[4].byte())
    several = torch.rand(10, 4) > 0.5
    assert np.array_equal(load_data((IMAGES, several.float())).whole().labels, several)


def test_two_pictures_are_not_pictures_and_labels():
    assert levels(load_data((IMAGES[1], IMAGES[2]))) == [1, 2]
    assert levels(load_data(Image.new("RGB", (2, 2), (9, 9, 9)))) == [9]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ((IMAGES, [0, 1]), "10 pictures but 2 labels"),
        ((IMAGES, torch.rand(10)), "a name or a whole number"),
        ((IMAGES, torch.zeros(10, 3, 3)), "is shaped"),
        ([], "empty list"),
        (7, "from int"),
    ],
    ids=range(5),
)
def test_wrong_input_is_named(data, cause):
    with pytest.raises(InputError, match=cause):
        load_data(data)
