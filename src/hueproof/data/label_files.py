"""Reading a label file, or a file for each picture, with the reader for its format."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hueproof.data.boxes import yolo
from hueproof.data.boxes.checking import boxes_by_split, with_boxes
from hueproof.data.boxes.json_files import (
    as_label_studio_task,
    label_studio_picture,
    label_studio_results,
    read_coco,
    read_createml,
    read_label_studio,
    read_labelme,
)
from hueproof.data.boxes.listing import BoxList, ListedPicture, expecting
from hueproof.data.boxes.table_rows import lists_boxes, names_objects, read_box_table
from hueproof.data.boxes.xml_files import read_cvat, read_voc, read_xml
from hueproof.data.folders import has_picture_suffix
from hueproof.data.label_tables import read_labels
from hueproof.data.locating import PictureIndex, locate
from hueproof.data.names import WHOLE
from hueproof.data.pictures import Pictures
from hueproof.data.reading import Reader
from hueproof.data.sniffing import LABEL_FILES, SIDECARS, is_keras_yolo_file, is_sidecar, is_yolo_file
from hueproof.data.sources import Files
from hueproof.data.tables import (
    Table,
    read_picture_table,
    table_of_records,
)
from hueproof.errors import InputError
from hueproof.files import read_json


def _label_studio_choices(path: Path, tasks: Any, reader: Reader) -> Table | None:
    """A project that classifies pictures, as a table."""
    with expecting("Label Studio has it", str(path)):
        results = [label_studio_results(task) for task in tasks]
        if {result["type"] for marks in results for result in marks or ()} != {"choices"}:
            return None
        records = []
        for number, (task, marks) in enumerate(zip(tasks, results, strict=True), 1):
            if not marks:
                reader.leave_out("tasks that nobody has labelled", [f"{path} (task {task.get('id', number)})"])
                continue
            choices = [choice for mark in marks for choice in mark["value"]["choices"]]
            records.append((number, {"path": label_studio_picture(task), "label": choices}))
    return table_of_records(path, records, "task")


def _parse_json(path: Path, reader: Reader) -> BoxList | Table:
    document = read_json(path)
    first = document[0] if isinstance(document, list) and document and isinstance(document[0], dict) else {}
    if isinstance(document, dict) and "shapes" in document:
        return BoxList([read_labelme(path, document, reader)])
    if isinstance(document, dict) and ("images" in document or "annotations" in document):
        return read_coco(path, document)
    if isinstance(first.get("data"), dict):
        return _label_studio_choices(path, document, reader) or read_label_studio(path, document, reader)
    if "annotations" in first or "annotation" in first:
        return read_createml(path, document)
    if "image_id" in first and "bbox" in first and "score" in first:
        raise InputError(f"{path} holds COCO results, which do not name their pictures; give a file with images too")
    if first and any(map(label_studio_results, tasks := list(map(as_label_studio_task, document)))):
        return read_label_studio(path, tasks, reader)
    if first:
        return table_of_records(path, list(enumerate(document, 1)), "record")
    if isinstance(document, dict) and document and all(map(has_picture_suffix, document)):
        records = [{"path": name, "label": label} for name, label in document.items()]
        return table_of_records(path, list(enumerate(records, 1)), "record")
    by_class = document if isinstance(document, dict) else {}
    if by_class and all(isinstance(names, list) and names and isinstance(names[0], str) for names in by_class.values()):
        records = [{"path": name, "label": label} for label, names in by_class.items() for name in names]
        return table_of_records(path, list(enumerate(records, 1)), "record")
    raise InputError(f"{path} is not as COCO, CreateML, Label Studio or LabelMe has it, nor a list of records")


def _parse(path: Path, reader: Reader) -> BoxList | Table:
    suffix = path.suffix.lower()
    if suffix == ".json":
        return _parse_json(path, reader)
    if suffix == ".xml":
        root = read_xml(path)
        return read_cvat(path, root, reader) if root.tag == "annotations" else BoxList([read_voc(path, root)])
    if is_keras_yolo_file(path):
        return yolo.YoloReader.with_names_from(yolo.find_class_list(path.parent), reader).read_one_file(path)
    if suffix in LABEL_FILES:
        return read_picture_table(path)
    raise InputError(f"{path} cannot be read as labels; save it as CSV, or give --labels folders or --labels none")


def read_label_file(path: Path, reader: Reader, given: Sequence[Path] | None = None) -> dict[str, Pictures]:
    """The pictures that a file lists, by split. They are sought among `given`, or else near the file."""
    reader.paths.append(path)
    is_yolo = is_yolo_file(path)
    if is_yolo and (given is None or len(given) > 1):
        raise InputError(f"{path} holds the boxes of one picture; for several, give the folder of labels")
    if is_yolo and given:
        return {WHOLE: read_sidecars(path.parent, {given[0]: path}, given, reader)}
    parsed = _parse(path, reader)
    if isinstance(parsed, Table):
        if not lists_boxes(parsed) and not (reader.objects and names_objects(parsed)):
            return read_labels(parsed, reader, given)
        parsed = read_box_table(parsed, reader)
    if not parsed.pictures:
        raise InputError(f"{path} lists no pictures")
    names = [picture.name for picture in parsed.pictures]
    found = locate(path, names, reader, given, [picture.split for picture in parsed.pictures])
    if found == [None] and is_sidecar(path):
        found = locate(path, [path.stem], reader, given)  # the picture was renamed together with its file
    return boxes_by_split(path, parsed, found, reader, all_needed=given is None)


def pair_sidecars(folder: Path, files: Sequence[Path], pictures: Sequence[Path], reader: Reader) -> dict[Path, Path]:
    """Each picture's file of boxes. The files mirror the pictures' folders, or lie flat."""
    files = [path for path in files if path.suffix.lower() in SIDECARS and path.name not in yolo.CLASS_LISTS]
    index = PictureIndex(pictures)
    start = len(os.path.join(folder, "")) if folder != Path() else 0  # noqa: PTH118
    found = index.find_all([str(path)[start:].rpartition(".")[0] for path in files])
    kinds = {path.suffix.lower() for path, picture in zip(files, found, strict=True) if picture}
    if len(kinds) > 1:
        examples = {kind: [x for x in files if x.suffix.lower() == kind][:20] for kind in kinds}
        kinds = {kind for kind in kinds if any(map(is_sidecar, examples[kind]))} or kinds
    kind = next((kind for kind in SIDECARS if kind in kinds), ".xml")
    if len(kinds) > 1:
        reader.remark(f"{folder} holds boxes in {' and '.join(sorted(kinds))} files; those in {kind} files are used.")
    paired: dict[Path, Path] = {}
    for path, picture in zip(files, found, strict=True):
        if path.suffix.lower() != kind:
            continue
        if picture is None and kind == ".xml" and is_sidecar(path):
            (picture,) = index.find_all([read_voc(path, read_xml(path)).name])
        if picture is None:
            reader.leave_out("label files without a picture", [path] if is_sidecar(path) else [])
        elif paired.setdefault(picture, path) != path:
            raise InputError(f"{picture} has two label files, {paired[picture]} and {path}")
    return paired


def read_sidecars(
    folder: Path, paired: dict[Path, Path], pictures: Sequence[Path], reader: Reader, class_list: Path | None = None
) -> Pictures:
    """Pictures with a file of boxes each. In YOLO, a picture without a file has no objects; otherwise no labels."""
    if not paired:
        raise InputError(f"{folder} has no boxes for these pictures: no file in it has the name of one")
    reader.paths.append(folder)
    if next(iter(paired.values())).suffix.lower() != ".txt":
        kept = [picture for picture in pictures if picture in paired]
        listed = [
            read_voc(path, read_xml(path))
            if path.suffix.lower() == ".xml"
            else read_labelme(path, read_json(path), reader)
            for path in map(paired.__getitem__, kept)
        ]
        return with_boxes(Files(kept), BoxList(listed), reader)
    lines = yolo.YoloReader.with_names_from(class_list or yolo.find_class_list(folder), reader)
    listed = [
        lines.read(paired[picture], picture) if picture in paired else ListedPicture(picture.name, str(picture))
        for picture in pictures
    ]
    if len(paired) < len(pictures):
        reader.remark("Pictures without a YOLO label file are taken to have no objects.")
    return with_boxes(Files(pictures), lines.box_list(listed), reader)
