import json

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco_masks
from pycocotools.coco import COCO

from hueproof import InputError, load_data

CAR = ("car", 10, 20, 50, 60)
BUS = ("bus", 120, 10, 200, 90)
NAMES = {"classes.txt": "car\nbus"}
CAR_LINE = "0 0.15 0.4 0.2 0.4"


def test_every_export_gives_the_same_boxes(box_export, labels_of):
    assert list(labels_of(load_data(box_export)).values()) == [{"a": [CAR, BUS]}]


def test_real_coco_is_read_as_pycocotools_reads_it(real_data):
    pictures = load_data(real_data / "coco").whole()
    reference = COCO(real_data / "coco/annotations/instances_val2017.json")
    assert pictures.class_ids == {each["name"]: each["id"] for each in reference.cats.values()}
    for position, image in enumerate(reference.dataset["images"]):
        boxes = pictures.boxes_in(position)
        annotations = reference.imgToAnns[image["id"]]
        extents = np.concatenate([boxes.corners[:, :2], boxes.corners[:, 2:] - boxes.corners[:, :2]], 1)
        assert extents == pytest.approx(np.reshape([x["bbox"] for x in annotations], (-1, 4)), abs=0.02)
        assert boxes.crowds.tolist() == [bool(x["iscrowd"]) for x in annotations]
        assert [pictures.class_ids[pictures.classes[x]] for x in boxes.labels] == [
            x["category_id"] for x in annotations
        ]


def test_coco_keeps_crowds_empty_pictures_and_unused_classes(make, coco, labels_of):
    document = coco(iscrowd=1)
    document["images"].append({"id": 2, "file_name": "b.png"})
    document["categories"].append({"id": 9, "name": "tram"})
    document["annotations"].append({"id": 9, "image_id": 2, "category_id": 3, "bbox": [40.5, 30.3, 1.03, 0]})
    others = {"annotations/instances_train2017.json": coco("gone.png"), "annotations/captions_val2017.json": coco()}
    data = load_data(
        make("val2017/a.png", "val2017/b.png", **{"annotations/instances_val2017.json": document}, **others)
    )
    assert labels_of(data) == {"validation": {"a": [CAR, BUS], "b": []}}
    assert data.classes == ("car", "bus", "tram")
    assert data.whole().boxes_in(0).crowds.tolist() == [True, False]
    assert "(annotation 9)" in data.left_out["empty boxes"][0]
    assert "instances_train2017" in data.left_out["label files whose pictures are not here"][0]


@pytest.mark.parametrize("seed", range(8))
def test_the_box_around_run_lengths_is_that_of_pycocotools(make, coco, seed):
    random = np.random.default_rng(seed)
    mask = np.zeros((100, 200), np.uint8, order="F")
    for top, left, height, width in random.integers(0, 70, (3, 4)) + np.array([0, 5, 1, 1]):
        mask[top * (seed % 2) : top + 2 * height, left : left + width] = 1
    encoded = coco_masks.encode(mask)
    outline = {"size": [100, 200], "counts": encoded["counts"].decode()}
    corners = load_data(make("a.png", **{"x.json": coco(bbox=None, segmentation=outline)})).whole().boxes_in(0).corners
    assert [*corners[0, :2], *(corners[0, 2:] - corners[0, :2])] == coco_masks.toBbox(encoded).tolist()


def test_yolo_splits_come_from_its_yaml_or_its_folders(make, labels_of):
    labels = {"labels/train2017/a.txt": CAR_LINE, "labels/val2017/b.txt": CAR_LINE}
    root = make("images/train2017/a.png", "images/train2017/none.png", "images/val2017/b.png", **labels, **NAMES)
    assert labels_of(load_data(root)) == {"train": {"a": [CAR], "none": []}, "validation": {"b": [CAR]}}
    settings = "path: /elsewhere/set\ntrain: [images/val2017]\nval: val.txt\ntest:\nnames: [car, bus]"
    make(**{"data.yaml": settings, "val.txt": "./images/train2017/a.png\n"})
    assert labels_of(load_data(root)) == {"train": {"b": [CAR]}, "validation": {"a": [CAR]}}
    assert labels_of(load_data(root / "data.yaml")) == labels_of(load_data(root))


def test_a_sixth_yolo_number_is_announced_or_chosen(make, labels_of):
    root = make("images/a.png", **{"labels/a.txt": "0 0.5 0.15 0.4 0.2 0.4"}, **NAMES)
    assert "--yolo-columns" in load_data(root).notes()[0]
    assert labels_of(load_data(root, yolo_columns="confidence-second")) == {"all": {"a": [CAR]}}
    make(**{"labels/a.txt": "0 0.5 0.5 0.4 0.1 90"})
    with pytest.raises(InputError, match="90 is no confidence"):
        load_data(root)
    assert labels_of(load_data(root, yolo_columns="degrees")) == {"all": {"a": [("car", 95, 10, 105, 90)]}}


def test_a_turned_box_may_reach_outside_the_picture(make, coco, labels_of):
    root = make("a.png", **{"x.json": coco(bbox=[0, 0, 80, 20], attributes={"rotation": 90})})
    assert labels_of(load_data(root))["all"]["a"][0] == ("car", 30, 0, 50, 50)


def test_boxes_that_are_given_apart(make, coco, labels_of):
    root = make("photos/a.png", "photos/b.png", **{"elsewhere/x.json": coco("images/a.png"), "yolo/a.txt": CAR_LINE})
    data = load_data(root / "photos", labels=root / "elsewhere/x.json")
    assert labels_of(data) == {"all": {"a": [CAR, BUS]}}
    assert data.left_out == {"pictures that the labels do not list": [str(root / "photos/b.png")]}
    assert {root / "photos", root / "elsewhere/x.json"} <= set(data.paths)
    numbered = {"a": [("0", *CAR[1:])]}
    assert labels_of(load_data(root / "photos", labels=root / "yolo")) == {"all": numbered | {"b": []}}
    assert labels_of(load_data([root / "photos/a.png"], labels=root / "yolo/a.txt")) == {"all": numbered}


@pytest.mark.parametrize("given", [["night"], ["night", "day"]])
def test_rows_for_one_folder_do_not_apply_to_another(make, given):
    root = make("day/1.png", "night/1.png", **{"x.csv": "path,x,y,w,h\nday/1.png,10,20,40,40"})
    if "day" in given:
        pictures = load_data([root / name for name in given], labels=root / "x.csv").whole()
        assert [pictures.name(x) for x in range(len(pictures))] == [str(root / "day/1.png")]
    else:
        with pytest.raises(InputError, match="no boxes for these pictures"):
            load_data(root / "night", labels=root / "x.csv")


def test_colours_colour_boxes_and_lines(make, coco):
    painted = coco(attributes={"color": ["red", "white"]}, color_boxes=[[15, 25, 10, 10]])
    table = "path,colour,color_xmin,color_ymin,color_xmax,color_ymax\na.png,red,15,25,30,40"
    root = make("a.png", **{"x.json": painted, "whole.csv": table})
    car, bus = load_data(root / "x.json").whole().boxes_in(0).details
    line = json.dumps(painted, indent=1).split("\n").index('   "bbox": [') + 1
    assert car == (f"{root / 'x.json'}, line {line} (annotation 7)", "red+white", ((15, 25, 25, 35),), False)
    assert bus.color == ""
    whole = load_data(root / "whole.csv", objects=True).whole().boxes_in(0)
    assert whole.corners.tolist() == [[0, 0, 200, 100]]
    assert whole.details[0][1:] == ("red", ((15, 25, 30, 40),), True)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("x.csv", "path,xmin,ymin,xmax,ymax\na.png,50,20,10,60", "line 2: the box is empty"),
        ("x.csv", "path,xmin,ymin,xmax,ymax\na.png,150,20,290,60", "outside the picture, which is 200 by 100"),
        ("x.csv", "path,xmin,ymin,xmax,ymax\na.png,.1,.2,.5,.6", "in fractions"),
        ("x.csv", "path,xmin,ymin,xmax,ymax\na.png,1,2,nan,9", "four numbers"),
        ("x.csv", "path,xmin,ymin,xmax\na.png,1,2,9", "needs the columns"),
        ("x.csv", "path,x,y,w,h,width,height\na.png,1,2,9,9,400,100", "listed as 400 by 100 px, but is 200 by 100"),
        ("x.csv", "path,x,y,w,h\na.png,1,2,9,9\nb.png,1,2,9,9", "line 3: there is no picture 'b.png'"),
        ("a.txt", "0 .5 .5 .2 .2\n1 30 40 40 40", "line 2: .* in pixels"),
        ("a.txt", "5 .5 .5 .2 .2", "class 5 has no name"),
        ("a.txt", "0 0,5 0,5 0,2 0,2", "a point for decimals"),
        ("a.txt", "0 .5 .5 0 .2", "so are all the others"),
        ("a.xml", '<!DOCTYPE a [<!ENTITY b "c">]><annotation>&b;</annotation>', "XML entities"),
        ("a.xml", "<annotation><object>", "not valid XML"),
        ("annotations.json", '{"a.png123": {"filename": "a.png", "regions": []}}', "not as COCO"),
    ],
)
def test_wrong_boxes_are_named(make, name, text, cause):
    with pytest.raises(InputError, match=cause):
        load_data(make("a.png", **{name: text}, **NAMES))


def test_boxes_count_from_the_upright_picture(make, labels_of):
    exif = Image.Exif()
    exif[0x0112] = 6
    root = make(**{"a.txt": CAR_LINE}, **NAMES)
    Image.new("RGB", (100, 200)).save(root / "a.jpg", exif=exif)
    assert labels_of(load_data(root)) == {"all": {"a": [CAR]}}
