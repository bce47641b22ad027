"""Where a network came from: all that a run must store to build it again, apart from its weights."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, get_args

from pydantic import ConfigDict, Discriminator, JsonValue, Tag, TypeAdapter

from hueproof.models.preprocessing import PixelFormat, Record, Resize

Guess = Literal["size", "normalisation", "channels", "classes"]
ALL_GUESSED: tuple[Guess, ...] = get_args(Guess)


class OwnOrigin(Record):
    """One of hueproof's architectures. The other entries are the fields of its `Architecture`."""

    model_config = ConfigDict(extra="allow")
    kind: Literal["hueproof"] = "hueproof"


class LayerOrigin(Record):
    """A network that `stored_kinds` builds. The other entries are its arguments."""

    model_config = ConfigDict(extra="allow")
    kind: str


class ForeignOrigin(Record):
    """A model from elsewhere, behind an adapter.

    Attributes:
        pixels: The normalisation and the channels that it reads.
        resize: How the adapter resizes, for a model that takes pictures of many sizes.
        guessed: What the model left unsaid, and the options of `load` may therefore replace.
    """

    pixels: PixelFormat = PixelFormat()
    resize: Resize | None = None
    guessed: tuple[Guess, ...] = ()

    @property
    def sizes_pictures(self) -> bool:
        """Whether the adapter brings pictures to the model's size, so that the model needs no framing."""
        return self.resize is not None


class TimmOrigin(ForeignOrigin):
    kind: Literal["timm"] = "timm"
    name: str
    arguments: dict[str, JsonValue] = {}  # noqa: RUF012 (pydantic copies defaults)


class TorchvisionOrigin(ForeignOrigin):
    """`weights` names published weights, which also choose some of the layers. Others come with `arguments`."""

    kind: Literal["torchvision"] = "torchvision"
    name: str
    weights: str | None = None
    arguments: dict[Literal["num_classes", "aux_loss", "aux_logits"], int | bool] = {}  # noqa: RUF012


Head = Literal["embedding", "classification", "zero-shot", "segmentation", "mask-classification", "detection"]


class TransformersOrigin(ForeignOrigin):
    """A Hugging Face model.

    Attributes:
        config: Its configuration.
        head: Which of the library's families of classes it belongs to.
        processor: Its image processor's configuration, if the adapter needs the processor.
        runs_processor: Whether the processor itself prepares pictures, because `pixels` and `resize` cannot.
        pooling: How hidden states become an embedding when there is no pooler.
        has_pooler: False if the checkpoint lacks the pooler that the class would build.
        prompted_classes: For how many classes a zero-shot head holds text embeddings, and how wide they are.
    """

    kind: Literal["transformers"] = "transformers"
    config: dict[str, Any]
    head: Head
    processor: dict[str, Any] | None = None
    runs_processor: bool = False
    pooling: Literal["first", "mean"] = "first"
    has_pooler: bool = True
    prompted_classes: tuple[int, int] | None = None

    @property
    def sizes_pictures(self) -> bool:
        return self.runs_processor or self.resize is not None


YoloLayout = Literal["classes-first", "objectness", "final"]


class OnnxOrigin(ForeignOrigin):
    """An ONNX file, of which a run keeps a copy.

    Attributes:
        outputs: The names of the outputs that are read: one, or those of boxes, labels and scores.
        yolo: For a detector in Ultralytics' form, how its output is laid out.
        yolo_classes: How many class scores follow each box there.
        letterbox: The (height, width) that such a detector fits pictures into.
    """

    kind: Literal["onnx"] = "onnx"
    outputs: tuple[str, ...] = ()
    yolo: YoloLayout | None = None
    yolo_classes: int | None = None
    letterbox: tuple[int, int] | None = None

    @property
    def sizes_pictures(self) -> bool:
        return self.letterbox is not None


class CodeOrigin(ForeignOrigin):
    """A Python object. A run holds no code, so it must be given again as `base`.

    Attributes:
        is_adapted: False if the user's module is the network itself, as in `Classifier(module, framing)`.
        output: Which of several outputs is read, by key or by position.
    """

    kind: Literal["callable"] = "callable"
    is_adapted: bool = True
    output: str | None = None


_KINDS = ("hueproof", "timm", "torchvision", "transformers", "onnx", "callable")


def _tag(origin: Any) -> str:
    kind = origin.get("kind") if isinstance(origin, Mapping) else getattr(origin, "kind", None)
    return kind if kind in _KINDS else "layer"


Origin = Annotated[
    Annotated[OwnOrigin, Tag("hueproof")]
    | Annotated[TimmOrigin, Tag("timm")]
    | Annotated[TorchvisionOrigin, Tag("torchvision")]
    | Annotated[TransformersOrigin, Tag("transformers")]
    | Annotated[OnnxOrigin, Tag("onnx")]
    | Annotated[CodeOrigin, Tag("callable")]
    | Annotated[LayerOrigin, Tag("layer")],
    Discriminator(_tag),
]

_ANY_ORIGIN: TypeAdapter[Origin] = TypeAdapter(Origin)


def as_origin(given: Origin | Mapping[str, Any] | None) -> Origin:
    """Without one, the network is taken for the user's own module."""
    if given is None:
        return CodeOrigin(is_adapted=False, guessed=("normalisation", "channels"))
    return _ANY_ORIGIN.validate_python(given)
