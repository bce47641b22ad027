"""The options for reading pictures and labels, which every command that takes data shares."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

if TYPE_CHECKING:
    from hueproof.data import Data


@Parameter(name="*", group="For data that can be read in several ways")
@dataclass(frozen=True, kw_only=True)
class Reading:
    """What the files of a data set leave unsaid.

    Args:
        labels: The file or folder of labels to use; `folders` to take class folders; or `none`.
        label_column: The table's column that holds the labels, or the level of folders that does.
        label_separator: What stands between several labels in one cell.
        class_names: A file with the names of the data's numbered classes.
        yolo_columns: What the sixth number of a YOLO line is.
        as_stored: Take the values in the files as sRGB, whatever colour space they state.
        bits: How many bits of 16-bit pictures are in use, such as 12.
    """

    labels: str | None = None
    label_column: str | None = None
    label_separator: str | None = None
    class_names: Path | None = None
    yolo_columns: Literal["confidence-last", "confidence-second", "degrees", "radians"] | None = None
    as_stored: Annotated[bool, Parameter(negative="", show_default=False)] = False
    bits: int | None = None

    def keywords(self) -> dict[str, Any]:
        """The options that were given, as keyword arguments of `load_data`."""
        return {name: value for name, value in asdict(self).items() if value is not None and value is not False}

    def arguments(self) -> list[str]:
        """The options that were given, as they would be typed in another command."""
        flags = {f"--{name.replace('_', '-')}": value for name, value in self.keywords().items()}
        return [word for flag, value in flags.items() for word in ([flag] if value is True else [flag, str(value)])]

    def open(self, data: Any, **more: Any) -> Data:
        """The data set. `more` are further arguments of `load_data`, of which those that are None are passed over."""
        from hueproof.data import load_data

        return load_data(data, **self.keywords() | {name: value for name, value in more.items() if value is not None})

    def open_target(self, data: Any) -> Data:
        """A second set beside the data, which needs no labels. Only the options for pixels apply to it."""
        from hueproof.data import load_target

        return load_target(data, as_stored=self.as_stored, bits=self.bits)

    def open_pictures(self, data: Any) -> Data:
        """A command's only set, where that needs no labels."""
        return self.open(data) if self.keywords().keys() - {"as_stored", "bits"} else self.open_target(data)


NO_READING = Reading()
