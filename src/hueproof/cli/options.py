"""Options that several commands share."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Self

from cyclopts import Parameter

from hueproof.errors import InputError
from hueproof.files import read_text

if TYPE_CHECKING:
    from hueproof.models import Model as LoadedModel

Model = Annotated[
    str, Parameter(help="A run folder, timm:NAME, hf:OWNER/NAME, an .onnx file or package.module:function.")
]
Data = Annotated[
    str, Parameter(help="A folder of pictures, classes or splits; a CSV or Parquet file; or a standard set's name.")
]
Json = Annotated[bool, Parameter(help="Print one JSON document.", show_default=False)]
Device = Annotated[str | None, Parameter(help="Such as cpu or cuda:1. By default a GPU, if there is one.")]
ClassMap = Annotated[Path | None, Parameter(help="A JSON or CSV file from the data's class names to the model's.")]


@Parameter(name="*", group="For a model that does not describe itself")
@dataclass(frozen=True, kw_only=True)
class Loading:
    """What an ONNX file or a callable leaves unsaid.

    Args:
        size: The side of its input in px.
        mean: With --std, the normalisation that it expects, such as 0.485,0.456,0.406.
        std: Such as 0.229,0.224,0.225.
        classes: A text file with the name of each output on a line.
        base: The callable behind a hardened run.
    """

    size: int | None = None
    mean: str | None = None
    std: str | None = None
    classes: Path | None = None
    base: str | None = None

    def open(self, model: str) -> "LoadedModel":
        from hueproof.models import load

        try:
            mean, std = (
                None if text is None else [float(x) for x in text.split(",")] for text in (self.mean, self.std)
            )
        except ValueError:
            raise InputError("--mean and --std take three numbers joined by commas") from None
        names = (
            None
            if self.classes is None
            else [line.strip() for line in read_text(self.classes).splitlines() if line.strip()]
        )
        return load(model, size=self.size, mean=mean, std=std, classes=names, base=self.base)


NO_LOADING = Loading()


class Typed:
    """Settings that remember what was typed. Only that may override a config file or contradict a resumed run."""

    def __new__(cls, **given: Any) -> Self:
        settings = super().__new__(cls)
        vars(settings)["typed"] = given
        return settings


def typed(settings: Typed | None) -> dict[str, Any]:
    return {} if settings is None else vars(settings)["typed"]
