import json

import numpy as np
import pytest
from PIL import Image

from hueproof import InputError, colors
from hueproof.data import Pictures
from hueproof.data.sources import InMemory

RED, BLUE = (10, 20, 50, 60), (120, 10, 200, 90)


@pytest.fixture
def scene(tmp_path):
    """A grey picture of 200 by 100 px with a red and a blue object."""
    (tmp_path / "images").mkdir()
    image = Image.new("RGB", (200, 100), "#808080")
    image.paste("#c81e1e", RED)
    image.paste("#1e5abe", BLUE)
    image.save(tmp_path / "images" / "street.png")
    return tmp_path


def write_coco(root, *boxes, **image):
    annotations = [{"id": n + 7, "image_id": 1, "category_id": n % 2, "bbox": box} for n, box in enumerate(boxes)]
    document = {
        "images": [{"id": 1, "file_name": "street.png", "width": 200, "height": 100, **image}],
        "categories": [{"id": 0, "name": "red"}, {"id": 1, "name": "blue"}],
        "annotations": annotations,
    }
    (root / "annotations.json").write_text(json.dumps(document).replace('{"id"', '\n{"id"'))
    return root / "annotations.json"


def write_csv(root, *rows, header="path,xmin,ymin,xmax,ymax,color"):
    (root / "boxes.csv").write_text("\n".join([header, *(f"street.png,{row}" for row in rows)]))
    return root / "boxes.csv"


def write_yolo(root, *lines):
    (root / "labels").mkdir(exist_ok=True)
    (root / "labels" / "street.txt").write_text("\n".join(lines))
    (root / "data.yaml").write_text("names: [red, blue]")
    return root / "labels"


@pytest.mark.parametrize(
    "write",
    [
        lambda root: write_coco(root, [10, 20, 40, 40], [120, 10, 81, 80]),
        lambda root: write_csv(root, "10,20,50,60,red", "120,10,200,90,blue"),
        lambda root: write_csv(root, "red,10,20,40,40", "blue,120,10,80,80", header="File,Colour,X,Y,W,H"),
        lambda root: write_yolo(root, "0 0.15 0.4 0.2 0.4", "", "1 0.8 0.5 0.4 0.8 0.93"),
    ],
)
def test_every_format_gives_the_same_objects(scene, write):
    listing = write(scene)
    for data, boxes in ((scene, None), (scene / "images", listing), (scene / "images" / "street.png", listing)):
        objects = colors.load_objects(data, boxes).pick(None)[1]
        assert [(each.box, each.names) for each in objects] == [(RED, ("red",)), (BLUE, ("blue",))]
        found = colors.predict(data, boxes=boxes)
        assert [(each.answer, each.colors[0].hex) for each in found] == [("red", "#c81e1e"), ("blue", "#1e5abe")]


def test_bad_boxes_stop_the_command_and_empty_ones_are_counted(scene):
    write_csv(scene, "150,20,290,60,red")
    with pytest.raises(InputError, match=r"line 2: .* outside the picture"):
        colors.predict(scene)
    write_csv(scene, "10,20,50,60,red", "9,9,9,30,red")
    data = colors.load_objects(scene, labelled=False)
    assert [each.box for each in data.pick(None)[1]] == [RED]
    assert "line 3" in data.notes()[0]


def test_crowds_and_pictures_without_boxes_are_left_out_and_counted(scene):
    document = json.loads(write_coco(scene, [10, 20, 40, 40], [120, 10, 80, 80]).read_text())
    document["annotations"][1]["iscrowd"] = 1
    document["images"].append({"id": 2, "file_name": "empty.png"})
    (scene / "annotations.json").write_text(json.dumps(document))
    Image.new("RGB", (9, 9)).save(scene / "images" / "empty.png")
    data = colors.load_objects(scene)
    assert [each.box for each in data.pick(None)[1]] == [RED]
    assert {reason: len(names) for reason, names in data.left_out.items()} == {"crowds": 1, "pictures without boxes": 1}


def test_boxes_in_memory_and_several_labels(scene):
    image = Image.open(scene / "images" / "street.png").convert("RGB")
    boxes = [{"boxes": np.array([RED, BLUE]), "labels": np.array([0, 1])}]
    assert [each.answer for each in colors.predict([image], boxes=boxes)] == ["red", "blue"]
    tagged = Pictures.tagged(InMemory([image, image]), [["red", "blue"], ["red"]])
    assert colors.load_objects(tagged).pick(None)[1].names() == [("blue", "red"), ("red",)]


@pytest.mark.parametrize(
    "names",
    [
        ["a.png", "cars/b.png", "cars/old/c.png"],
        ["train/red/a.png", "misc/b.png"],
        ["train/a.png", "test/b.png", "c.png"],
        ["images/a.png", "masks/a.png"],
    ],
)
def test_predict_reads_every_picture_whatever_its_folder_is_called(tmp_path, names):
    for name in names:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (9, 9)).save(tmp_path / name)
    expected = {str(tmp_path / name) for name in names if "masks" not in name}
    assert {each.picture for each in colors.predict(tmp_path)} == expected


def test_rows_with_one_box_are_one_object_with_colour_boxes(scene):
    header = "path,xmin,ymin,xmax,ymax,color,color_xmin,color_ymin,color_xmax,color_ymax"
    write_csv(scene, "0,0,200,100,red,15,25,30,40", "0,0,200,100,blue,130,20,150,40", header=header)
    objects = colors.load_objects(scene).pick(None)[1]
    assert objects.names() == [("red", "blue")]
    assert colors.load_palette("rgb8").index(colors.box_colors(objects)[0]).tolist() == [4, 1]
    write_csv(scene, "100,0,200,100,red,15,25,30,40", header=header)
    with pytest.raises(InputError, match="not inside"):
        colors.load_objects(scene)


def test_a_table_without_boxes_lists_whole_pictures(scene):
    table = write_csv(scene, "red + pale\xa0blue", header="file,colour")
    assert [(x.box, x.names) for x in colors.load_objects(table).pick(None)[1]] == [(None, ("red", "pale blue"))]
    with pytest.raises(InputError, match="needs the columns"):
        colors.load_objects(scene, table)


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
def test_boxes_count_from_the_upright_picture(scene, suffix):
    exif = Image.Exif()
    exif[0x0112] = 6
    with Image.open(scene / "images" / "street.png") as image:
        image.transpose(Image.Transpose.ROTATE_90).save(scene / f"turned.{suffix}", exif=exif)
    (scene / "boxes.csv").write_text(f"path,xmin,ymin,xmax,ymax\nturned.{suffix},120,10,200,90")
    assert colors.predict(scene / "boxes.csv")[0].answer == "blue"


def test_real_yolo_scenes(real_data):
    score = colors.score(None, real_data / "vehicle_scenes")
    assert (
        score.objects == 987
        and score.accuracy > 2 * colors.score(None, real_data / "vehicle_scenes", method="median").accuracy
    )
