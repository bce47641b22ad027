import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from hueproof import InputError, load_data
from hueproof.data import Decoded, shared_pictures
from hueproof.framing import Framing


def labelled(labels):
    return load_data((np.zeros((len(labels), 1, 1, 3), np.uint8), labels)).whole()


@given(st.lists(st.integers(0, 4), min_size=2, max_size=60), st.integers(1, 30))
def test_a_sample_is_even_as_far_as_each_class_reaches(labels, count):
    drawn = np.bincount(labelled(labels).sample(count).labels, minlength=5)
    is_spent = drawn == np.bincount(labels, minlength=5)
    assert drawn.sum() == min(count, len(labels))
    assert (drawn[~is_spent] >= drawn.max() - 1).all()


@given(st.lists(st.integers(0, 4), min_size=2, max_size=60), st.integers(1, 30))
def test_proportional_draws_keep_the_shares_and_every_class(labels, count):
    pictures = labelled(labels)
    sample = pictures.sample(count, proportional=True)
    expected = np.bincount(labels, minlength=5) * len(sample) / len(labels)
    assert np.abs(np.bincount(sample.labels, minlength=5) - expected).max() < 2.5
    rest, held = pictures.hold_out(count)
    assert set(rest.labels) == set(labels)
    assert sorted([*rest.indices, *held.indices]) == list(range(len(labels)))


@pytest.mark.parametrize("seed", range(5))
def test_holding_out_never_cuts_through_a_group(seed):
    random = np.random.default_rng(seed)
    groups = random.integers(0, 40, 1000).astype(str)
    labels = (random.random(1000) < 0.2).astype(int)
    labels[np.flatnonzero(groups == "7")[0]] = 2
    rest, held = labelled(labels).hold_out(200, seed, groups=groups)
    assert not set(groups[rest.indices]) & set(groups[held.indices])
    assert len(rest) + len(held) == 1000
    assert abs(len(held) - 200) < 15
    assert abs(held.labels.mean() - labels.mean()) < 0.03
    assert 2 in rest.labels


def test_one_group_cannot_be_split():
    with pytest.raises(InputError, match="all pictures are in the group 'a'"):
        labelled([0, 1]).hold_out(1, groups=np.array(["a", "a"]))


def test_shared_pictures_by_path_and_by_content(make):
    noise = np.random.default_rng(0).integers(0, 256, (3, 4, 4, 3), np.uint8)
    table = "path,split\na.bmp,train\nb.bmp,train\nother.bmp,test\nb.bmp,test\ncopy.bmp,test"
    root = make(**{"a.bmp": noise[0], "b.bmp": noise[1], "other.bmp": noise[2], "copy.bmp": noise[0], "x.csv": table})
    splits = load_data(root / "x.csv").splits
    assert shared_pictures(splits["train"], splits["test"]).tolist() == [1, 2]


def test_boxes_and_columns_follow_their_pictures(make):
    image = Image.new("RGB", (200, 100))
    image.paste("white", (60, 20, 100, 60))
    table = "path,x,y,w,h,label,site\na.png,0,0,9,9,bus,north\nb.png,60,20,40,40,car,south\nb.png,0,0,9,9,bus,south"
    pictures = load_data(make("a.png", **{"b.png": image, "x.csv": table})).whole()
    changed = pictures.take(np.array([1])).followed_by(pictures).with_classes(("tram", "car", "bus")).decoded(50)
    assert changed.groups("site").tolist() == ["south", "north", "south"]
    assert [changed.boxes_in(x).labels.tolist() for x in range(3)] == [[1], [], [1]]
    bright = list(changed.map(lambda _, picture: picture.point(lambda level: level > 127).getbbox()))
    assert changed.boxes_in(2).corners.tolist() == [list(bright[2])]


def test_masks_follow_their_pictures():
    masks = np.random.default_rng(0).integers(0, 2, (2, 4, 8), np.uint8)
    pictures = load_data((np.stack([masks] * 3, 3), masks)).whole()
    changed = pictures.followed_by(pictures.take(np.array([0]))).with_classes(("1", "0")).decoded(4)
    for position, pixels in enumerate(changed.map(lambda _, picture: np.asarray(picture))):
        assert np.array_equal(changed.mask_of(position), 1 - pixels[..., 0])


def test_decoded_takes_labels():
    pictures = labelled([1, 0])
    assert Decoded(pictures, Framing.square(1)).labels.tolist() == [1, 0]
    assert Decoded(pictures, Framing.square(1), labels=np.array([5, 6])).labels.tolist() == [5, 6]
