"""Pictures whose folders are their classes, or that have none."""

from hueproof.class_lists import plain_heading
from hueproof.data.folders import PICTURE_FOLDERS, Folder
from hueproof.data.mask_folders import pictures_in
from hueproof.data.pictures import Pictures
from hueproof.data.reading import Reader
from hueproof.data.sources import Files
from hueproof.errors import InputError

LOOSE = "pictures outside the class folders"
NESTED = "pictures in subfolders of a flat folder"

_NOT_CLASSES = (*PICTURE_FOLDERS, "unlabeled", "unlabelled", "unknown")


def _offer_second_level(classes: list[Folder], reader: Reader) -> None:
    """In `site/class/1.jpg`, every folder has the same folders."""
    inner = {tuple(each.name for each in folder.folders) for folder in classes}
    if (
        len(classes) > 1
        and len(inner) == 1
        and len(names := inner.pop()) > 1
        and not any(folder.pictures for folder in classes)
    ):
        reader.remark(
            f"The classes are the first level of folders, such as {classes[0].name!r}. "
            f"If they are the second, such as {names[0]!r}, give --label-column 2."
        )


def read_class_folders(folder: Folder, reader: Reader) -> Pictures:
    """Subfolders that hold pictures are classes, unless most pictures lie loose: then those are read, unlabelled."""
    if not folder.has_pictures():
        raise InputError(f"{folder.path} holds no pictures")
    reader.leave_out_unread("files that are not pictures", folder.all_files())
    found = {inner: pictures_in(inner) for inner in folder.folders}
    reader.leave_out("folders without pictures", (inner.path for inner, inside in found.items() if not inside))
    classes = [inner for inner, inside in found.items() if inside]
    paths = [picture for inner in classes for picture in found[inner]]
    if len(folder.pictures) > len(paths):
        reader.leave_out(NESTED, paths)
        return Pictures.of(Files(folder.pictures, folder.path))
    reader.leave_out(LOOSE, folder.pictures)
    source = Files(paths, folder.path)
    if len(classes) == 1 and plain_heading(classes[0].name) in _NOT_CLASSES and not classes[0].folders:
        return Pictures.of(source)
    if (level := reader.honour("label_column")) is not None:
        return Pictures.of(source, Pictures.of(source).groups(level).tolist())
    _offer_second_level(classes, reader)
    return Pictures.of(source, [inner.name for inner in classes for _ in found[inner]])
