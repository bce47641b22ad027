import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image


@pytest.fixture
def make(tmp_path):
    """Writes files into a folder. A picture that is only named is grey, and 200 by 100 px."""

    def write(*pictures, **named):
        for name, content in (dict.fromkeys(pictures) | named).items():
            path = tmp_path / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if content is None:
                Image.new("RGB", (200, 100), "grey").save(path)
            elif isinstance(content, np.ndarray | Image.Image):
                (Image.fromarray(content) if isinstance(content, np.ndarray) else content).save(path)
            else:
                path.write_text(content if isinstance(content, str) else json.dumps(content, indent=1), "utf-8")
        return tmp_path

    return write


def _label_of(pictures, position):
    if pictures.boxes is not None:
        boxes = pictures.boxes_in(position)
        corners = boxes.corners.round(2).tolist()
        return [(pictures.classes[label], *box) for label, box in zip(boxes.labels, corners, strict=True)]
    if pictures.masks is not None:
        return [None if x == 255 else pictures.classes[x] for x in pictures.mask_of(position).ravel()]
    if pictures.labels is None:
        return None
    label = pictures.labels[position]
    return [pictures.classes[x] for x in np.flatnonzero(label)] if label.ndim else pictures.classes[label]


@pytest.fixture
def labels_of():
    """A data set as {split: {picture's stem: its class, classes, boxes or mask, by name}}."""
    return lambda data: {
        split: {Path(pictures.name(x)).stem: _label_of(pictures, x) for x in range(len(pictures))}
        for split, pictures in data.splits.items()
    }


def _coco(name="a.png", **changes):
    annotations = [
        {"id": 7, "image_id": 1, "category_id": 3, "bbox": [10, 20, 40, 40], "iscrowd": 0} | changes,
        {"id": 8, "image_id": 1, "category_id": 5, "bbox": [120, 10, 80, 80], "iscrowd": 0},
    ]
    return {
        "images": [{"id": 1, "file_name": name, "width": 200, "height": 100}],
        "categories": [{"id": 5, "name": "bus"}, {"id": 3, "name": "car"}],
        "annotations": annotations,
    }


@pytest.fixture
def coco():
    return _coco


_YOLO = "0 0.15 0.4 0.2 0.4\n1 0.8 0.5 0.4 0.8\n"
_NAMES = "car\nbus\n"
_VOC = """<annotation><filename>old name.jpg</filename><size><width>200</width><height>100</height></size>
<object><name>car</name><bndbox><xmin>10</xmin><ymin>20</ymin><xmax>50</xmax><ymax>60</ymax></bndbox>
<part><name>wheel</name><bndbox><xmin>11</xmin><ymin>50</ymin><xmax>20</xmax><ymax>60</ymax></bndbox></part></object>
<object><name>bus</name><polygon><x1>120</x1><y1>10</y1><x2>200</x2><y2>50</y2><x3>130</x3><y3>90</y3></polygon></object>
</annotation>"""
_CVAT = """<annotations><meta><task><labels><label><name>car</name></label><label><name>bus</name></label></labels>
</task></meta><image id="0" name="a.png" width="200" height="100">
<box label="car" xtl="10" ytl="20" xbr="50" ybr="60" rotation="90"/>
<polygon label="bus" points="120,10;200,50;130,90"/></image></annotations>"""
_LABEL_STUDIO = [
    {
        "type": "rectanglelabels",
        "original_width": 200,
        "original_height": 100,
        "value": {"x": 25, "y": 20, "width": 20, "height": 40, "rotation": 90, "rectanglelabels": ["car"]},
    },
    {"type": "polygonlabels", "value": {"points": [[60, 10], [100, 50], [65, 90]], "polygonlabels": ["bus"]}},
]
_CREATEML = [
    {"label": "car", "coordinates": {"x": 30, "y": 40, "width": 40, "height": 40}},
    {"label": "bus", "coordinates": {"x": 160, "y": 50, "width": 80, "height": 80}},
]
_LABELME = [
    {"label": "car", "shape_type": "circle", "points": [[30, 40], [30, 60]]},
    {"label": "bus", "shape_type": "rectangle", "points": [[200, 90], [120, 10]]},
]
_OBJECTS = {"bbox": [[10, 20, 40, 40], [120, 10, 80, 80]], "category": ["car", "bus"]}

BOX_EXPORTS = {
    "coco": {"val2017/a.png": None, "annotations/instances_val2017.json": _coco()},
    "coco of roboflow": {"valid/a.png": None, "valid/_annotations.coco.json": _coco(), "README.roboflow.txt": "Hi"},
    "coco of cvat": {"images/default/a.png": None, "annotations/instances_default.json": _coco()},
    "coco of label studio": {"images/a.png": None, "result.json": _coco("..\\..\\media\\upload\\4\\a.png")},
    "coco outline": {"a.png": None, "x.json": _coco(bbox=[], segmentation=[[10, 20, 50, 30, 20, 60]])},
    "coco turned": {"a.png": None, "x.json": _coco(attributes={"rotation": 90.0})},
    "yolo": {"images/a.png": None, "labels/a.txt": _YOLO, "classes.txt": _NAMES, "notes.json": {"categories": []}},
    "yolo of roboflow": {
        "train/images/a.png": None,
        "train/labels/a.txt": _YOLO,
        "data.yaml": "train: ../train/images\nval: ../valid/images\nnc: 2\nnames: ['car', 'bus']",
    },
    "yolo outlines": {
        "images/a.png": None,
        "labels/a.txt": "0 .05 .2 .25 .3 .1 .6\n1 .6 .1 1 .1 1 .9 .6 .9 0.77\n",
        "data.yaml": "names:\n  0: car\n  1: bus",
    },
    "yolo keypoints": {
        "images/a.png": None,
        "labels/a.txt": "0 .15 .4 .2 .4 .1 .3 .2 .5\n1 .8 .5 .4 .8 .7 .2 .9 .3\n",
        "data.yaml": "kpt_shape: [2, 2]\nnames: [car, bus]",
    },
    "darknet of roboflow": {"test/a.png": None, "test/a.txt": _YOLO, "test/_darknet.labels": _NAMES},
    "darknet of cvat": {
        "obj_train_data/a.png": None,
        "obj_train_data/a.txt": _YOLO,
        "obj.names": _NAMES,
        "obj.data": "classes = 2\ntrain = data/train.txt\nnames = data/obj.names\nbackup = backup/",
        "train.txt": "data/obj_train_data/a.png\n",
    },
    "keras-yolo": {"a.png": None, "_annotations.txt": "a.png 10,20,50,60,0 120,10,200,90,1", "_classes.txt": _NAMES},
    "dota": {
        "images/a.png": None,
        "labelTxt/a.txt": "gsd:0.1\n10 40 30 20 50 40 30 60 car 0\n120 10 200 10 200 90 120 90 bus 0",
    },
    "voc": {
        "VOC2007/JPEGImages/a.png": None,
        "VOC2007/Annotations/a.xml": _VOC,
        "VOC2007/ImageSets/Main/val.txt": "a\n",
        "VOC2007/ImageSets/Main/car_val.txt": "a 1\n",
    },
    "voc of roboflow": {"train/a.png": None, "train/a.xml": _VOC},
    "cvat": {"images/a.png": None, "annotations.xml": _CVAT},
    "label studio": {
        "a.png": None,
        "project-1.json": [{"data": {"image": "/data/upload/1/a.png"}, "annotations": [{"result": _LABEL_STUDIO}]}],
    },
    "label studio in short": {
        "a.png": None,
        "project-1.json": [
            {"image": "/data/upload/1/0a1b2c3d-a.png", "label": [x | x["value"] for x in _LABEL_STUDIO]}
        ],
    },
    "createml": {"a.png": None, "_annotations.createml.json": [{"image": "a.png", "annotations": _CREATEML}]},
    "labelme": {"a.png": None, "a.json": {"shapes": _LABELME, "imagePath": "a.png"}},
    "csv of tensorflow": {
        "a.png": None,
        "_annotations.csv": "filename,width,height,class,xmin,ymin,xmax,ymax\n"
        "a.png,200,100,car,10,20,50,60\na.png,200,100,bus,120,10,200,90\n",
    },
    "csv of retinanet": {"a.png": None, "_annotations.csv": "a.png,10,20,50,60,car\na.png,120,10,200,90,bus\n"},
    "csv with the picture's size": {
        "a.png": None,
        "x.csv": "path,width,height,x,y,w,h,label\na.png,200,100,10,20,40,40,car\na.png,200,100,120,10,80,80,bus\n",
    },
    "csv of makesense": {
        "a.png": None,
        "x.csv": "label_name,bbox_x,bbox_y,bbox_width,bbox_height,image_name,image_width,image_height\n"
        "car,10,20,40,40,a.png,200,100\nbus,120,10,80,80,a.png,200,100\n",
    },
    "csv of kaggle": {
        "train/a.png": None,
        "train.csv": 'image_id,bbox,label\na,"[10, 20, 40, 40]",car\na,"[120.0, 10.0, 80.0, 80.0]",bus\n',
    },
    "hugging face": {"a.png": None, "metadata.jsonl": json.dumps({"file_name": "a.png", "objects": _OBJECTS})},
}


@pytest.fixture(params=BOX_EXPORTS)
def box_export(request, make):
    """A picture with a car from (10, 20) to (50, 60) and a bus from (120, 10) to (200, 90), as some tool saves it."""
    return make(**BOX_EXPORTS[request.param])
