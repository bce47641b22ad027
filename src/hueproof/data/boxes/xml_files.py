"""Boxes in XML: Pascal VOC and CVAT."""

import math
import re
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException, ElementTree

from hueproof.data.annotations import Corners
from hueproof.data.boxes.listing import (
    BoxList,
    Entry,
    ListedPicture,
    around_outline,
    around_turned,
    color_among,
    expecting,
    from_centre,
    from_corners,
    from_extent,
    stated_size,
)
from hueproof.data.names import name_splits, split_word
from hueproof.data.reading import Reader
from hueproof.errors import InputError


def read_xml(path: Path) -> Element:
    try:
        return ElementTree.parse(path).getroot()
    except DefusedXmlException:
        raise InputError(f"{path} defines XML entities, which label files never need and which are not read") from None
    except (ParseError, LookupError, ValueError) as error:
        raise InputError(f"{path} is not valid XML: {error}") from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


def _text(element: Element, path: str) -> str:
    return (element.findtext(path) or "").strip()


def _voc_box(where: str, item: Element, attributes: dict[str, str]) -> Corners:
    if item.find("bndbox") is not None:
        corners = from_corners(where, [_text(item, f"bndbox/{key}") for key in ("xmin", "ymin", "xmax", "ymax")])
        return around_turned(where, corners, attributes.get("rotation"))
    if item.find("robndbox") is not None:
        corners = from_centre(where, [_text(item, f"robndbox/{key}") for key in ("cx", "cy", "w", "h")])
        return around_turned(where, corners, math.degrees(float(_text(item, "robndbox/angle") or 0)))
    points = [part.text for part in item.iterfind("polygon//*") if re.fullmatch(r"[xy]\d*", part.tag)]
    if not points:
        raise InputError(f"{where} has no bndbox and no polygon")
    return around_outline(where, points)


def read_voc(path: Path, root: Element) -> ListedPicture:
    """An object that is marked difficult counts as a crowd: finding it is neither right nor wrong."""
    if root.tag != "annotation":
        raise InputError(f"{path} is not as Pascal VOC or CVAT has it: it starts with <{root.tag}>")
    with expecting("Pascal VOC has it", str(path)) as place:
        size = stated_size(_text(root, "size/width"), _text(root, "size/height"))
        picture = ListedPicture(_text(root, "filename") or path.stem, str(path), size=size)
        for number, item in enumerate(root.iterfind("object"), 1):
            place.where = where = f"{path} (object {number})"
            attributes = {_text(each, "name"): _text(each, "value") for each in item.iterfind("attributes/attribute")}
            entry = Entry(
                where=where,
                corners=_voc_box(where, item, attributes),
                name=_text(item, "name"),
                color=color_among(attributes) or _text(item, "color"),
                is_crowd=_text(item, "difficult") == "1",
            )
            picture.entries.append(entry)
    return picture


def _cvat_box(where: str, shape: Element) -> Corners | None:
    if shape.tag == "polygon":
        return around_outline(where, re.split("[,;]", shape.attrib["points"]))
    if shape.tag == "mask":
        return from_extent(where, [shape.attrib[key] for key in ("left", "top", "width", "height")])
    if shape.tag == "box":
        corners = from_corners(where, [shape.attrib[key] for key in ("xtl", "ytl", "xbr", "ybr")])
    elif shape.tag == "ellipse":
        diameters = [2 * float(shape.attrib[key]) for key in ("rx", "ry")]
        corners = from_centre(where, [shape.attrib["cx"], shape.attrib["cy"], *diameters])
    else:
        return None
    return around_turned(where, corners, shape.get("rotation"))


def read_cvat(path: Path, root: Element, reader: Reader) -> BoxList:
    """CVAT's own form for images."""
    if root.find("track") is not None:
        raise InputError(f"{path} holds tracks through a video; export it as CVAT for images")
    subsets = name_splits({image.get("subset", "") for image in root.iterfind("image")})
    has_splits = len(subsets) > 1 or any(map(split_word, subsets))
    pictures = []
    with expecting("CVAT has it", str(path)) as place:
        for image in root.iterfind("image"):
            name = image.attrib["name"]
            picture = ListedPicture(
                name=name,
                where=f"{path} ({name})",
                size=stated_size(image.get("width"), image.get("height")),
                split=subsets[image.get("subset", "")] if has_splits else "",
            )
            for number, shape in enumerate(image, 1):
                place.where = where = f"{path} ({name}, shape {number})"
                corners = _cvat_box(where, shape)
                if corners is None:
                    reader.leave_out("marks that are not boxes or outlines", [where])
                    continue
                attributes = {each.get("name"): (each.text or "").strip() for each in shape.iterfind("attribute")}
                picture.entries.append(Entry(where, corners, shape.attrib["label"], color_among(attributes)))
            pictures.append(picture)
    return BoxList(pictures, [_text(label, "name") for label in root.iterfind("meta//labels/label")])
