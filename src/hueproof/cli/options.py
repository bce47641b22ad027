"""Options that several commands share."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from cyclopts import Parameter

from hueproof.errors import InputError
from hueproof.files import read_json

if TYPE_CHECKING:
    from hueproof.models import Model as LoadedModel

Model = Annotated[
    str,
    Parameter(
        help="A run folder, timm:NAME, torchvision:NAME, hf:OWNER/NAME, an .onnx file, a timm checkpoint or "
        "package.module:function."
    ),
]
Data = Annotated[
    str,
    Parameter(help="A folder of pictures, classes or splits; a file of labels or a table; or a standard set's name."),
]
Json = Annotated[bool, Parameter(help="Print one JSON document.", show_default=False)]
Device = Annotated[str | None, Parameter(help="Such as cpu or cuda:1. By default a GPU, if there is one.")]
ClassMap = Annotated[Path | None, Parameter(help="A JSON or CSV file from the data's class names to the model's.")]


@Parameter(name="*", group="For a model that does not describe itself")
@dataclass(frozen=True, kw_only=True)
class Loading:
    """What an ONNX file, a checkpoint or a callable leaves unsaid.

    Args:
        size: The side of its input in px.
        mean: With --std, the normalisation that it expects, such as 0.485,0.456,0.406.
        std: Such as 0.229,0.224,0.225.
        channels: The channels that it reads.
        classes: A file that lists the names of its outputs. CLIP and SigLIP become classifiers of these.
        task: What its outputs are, where their shape misleads.
        activation: What it has done to its logits already.
        output: Which of several outputs to read.
        weights: Your own checkpoint for timm:NAME or torchvision:NAME.
        prompts: For CLIP and SigLIP, a text with {} for the class's name, or a JSON file with a list of such texts or
            with each class's own.
        base: The callable behind a hardened run.
    """

    size: int | None = None
    mean: str | None = None
    std: str | None = None
    channels: Literal["rgb", "bgr", "grey"] | None = None
    classes: Path | None = None
    task: Literal["classification", "multilabel", "embedding", "segmentation", "detection"] | None = None
    activation: Literal["none", "softmax", "sigmoid"] | None = None
    output: str | None = None
    weights: Path | None = None
    prompts: str | None = None
    base: str | None = None

    def open(self, model: str) -> LoadedModel:
        from hueproof.models import load

        given = {name: value for name, value in asdict(self).items() if value is not None}
        parsed: dict[str, Any] = {"mean": _numbers(self.mean), "std": _numbers(self.std)}
        if self.prompts is not None and self.prompts.lower().endswith(".json"):
            parsed["prompts"] = read_json(Path(self.prompts).expanduser())
        loaded = load(model, **given | parsed)
        loaded.load_options = {name: str(value) for name, value in given.items()}
        return loaded


def _numbers(text: str | None) -> list[float] | None:
    try:
        return None if text is None else [float(part) for part in text.split(",")]
    except ValueError:
        raise InputError("--mean and --std take three numbers joined by commas") from None


NO_LOADING = Loading()


class Typed:
    """Settings that remember what was typed. Only that may override a config file or contradict a resumed run."""

    def __new__(cls, **given: Any) -> Self:
        settings = super().__new__(cls)
        vars(settings)["typed"] = given
        return settings


def typed(settings: Typed | None) -> dict[str, Any]:
    return {} if settings is None else vars(settings)["typed"]
