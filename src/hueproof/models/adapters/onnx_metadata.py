"""What an ONNX file says about itself, in its metadata or in the files that Hugging Face's exporter puts beside it."""

import ast
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hueproof.errors import InputError
from hueproof.files import read_json
from hueproof.framing import Framing
from hueproof.models.adapters.base import real_names
from hueproof.models.outputs import Activation, TaskName
from hueproof.models.preprocessing import PixelFormat, Record

OUR_KEY = "hueproof"

_NAME_KEYS = ("names", "classes", "class_names", "labels", "label_names", "id2label", "categories")
# ONNX's own convention for pictures.
_PIXEL_RANGES = {
    "nominalrange_0_255": PixelFormat.of([0], [1 / 255]),
    "normalized_0_1": PixelFormat(),
    "normalized_1_1": PixelFormat.of([0.5], [0.5]),
}


class Exported(Record):
    """What `export` leaves in a file. Without `framing`, the file must be given whole pictures."""

    framing: Framing | None
    classes: tuple[str, ...] | None
    task: TaskName = "classification"
    activation: Activation | None = None
    embeds_only: bool = False  # as the first release wrote the task


@dataclass(frozen=True)
class Stated:
    """Each is None where the file is silent."""

    classes: list[str] | None = None
    sides: tuple[int, int] | None = None
    pixels: PixelFormat | None = None
    is_bgr: bool | None = None
    framing: Framing | None = None
    ultralytics_task: str | None = None


def read_stated(path: Path, metadata: Mapping[str, str]) -> Stated:
    entries = {key.lower(): value for key, value in metadata.items()}
    classes = next((_names(path, key, entries[key]) for key in _NAME_KEYS if key in entries), None)
    if (path.parent / "preprocessor_config.json").is_file() and (path.parent / "config.json").is_file():
        return _stated_beside(path, classes)
    is_ultralytics = "names" in entries and bool({"imgsz", "stride"} & entries.keys())
    order = entries.get("image.bitmappixelformat")
    pixels = _PIXEL_RANGES.get(entries.get("image.nominalpixelrange", "").lower())
    return Stated(
        classes=classes,
        sides=_sides(entries.get("imgsz", "")),
        pixels=PixelFormat() if is_ultralytics else pixels,
        is_bgr=order.lower().startswith("bgr") if order else False if is_ultralytics else None,
        ultralytics_task=entries.get("task") if is_ultralytics else None,
    )


def _stated_beside(path: Path, classes: list[str] | None) -> Stated:
    from hueproof.models.adapters import processors, transformers

    config = read_json(path.parent / "config.json")
    if classes is None and isinstance(config, dict) and "id2label" in config:
        classes = _in_order(path, "id2label", config["id2label"])
    try:
        imitation = processors.imitate(transformers.read_processor(path.parent))
    except InputError:  # as without the `hf` extra. The file then counts as silent, which is reported
        imitation = None
    if imitation is None:
        return Stated(classes)
    is_bgr = imitation.pixels.channels == "bgr"
    return Stated(classes, pixels=imitation.pixels, is_bgr=is_bgr, framing=imitation.framing)


def _literal(text: str) -> Any:
    """Metadata is text. Tools write lists and dictionaries into it as JSON, or as Python prints them."""
    for parse in (json.loads, ast.literal_eval):
        try:
            return parse(text)
        except ValueError, SyntaxError, TypeError, RecursionError, MemoryError:
            continue
    return text


def _sides(text: str) -> tuple[int, int] | None:
    match _literal(text):
        case int(side) | [int(side)]:
            return side, side
        case [int(height), int(width)]:
            return height, width
    return None


def _names(path: Path, key: str, text: str) -> list[str] | None:
    found = _literal(text)
    if isinstance(found, int):  # their number
        return None
    if isinstance(found, str) and not found.lstrip().startswith(("[", "{")):
        found = [name.strip() for name in found.split("\n" if "\n" in found.strip() else ",") if name.strip()]
    return _in_order(path, key, found)


def _in_order(path: Path, key: str, names: Any) -> list[str] | None:
    if isinstance(names, Mapping):
        by_number = {str(number): name for number, name in names.items()}
        if all(isinstance(number, int) for number in names.values()):
            by_number = {str(number): name for name, number in names.items()}
        numbers = [str(number) for number in range(len(names))]
        names = [by_number[number] for number in numbers] if set(numbers) == set(by_number) else None
    if not isinstance(names, list | tuple) or not all(isinstance(name, str | int) for name in names):
        raise InputError(f"{path} has class names under {key!r} that are no list, and are not numbered from 0")
    return real_names(names)
