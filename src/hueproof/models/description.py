"""The file `model.json` of a run, in the present format and in the first."""

from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, FiniteFloat, JsonValue, StrictStr, ValidationError

from hueproof.errors import InputError
from hueproof.framing import Framing
from hueproof.models.origins import Origin
from hueproof.models.outputs import Activation, TaskName
from hueproof.models.preprocessing import Record

MODEL_FORMAT = 2


class Layer(Record):
    """A hardening layer. The other entries are its arguments, as `stored_kinds` describes them."""

    model_config = ConfigDict(extra="allow")
    kind: str


class Fingerprint(Record):
    """What tells the user's own model from another: a checksum of its untuned weights, or else a few outputs."""

    weights: int | None = None
    outputs: tuple[FiniteFloat, ...] | None = None


class Description(Record):
    """`Model` documents most entries.

    Attributes:
        checksums: Of the tensors in the weights' file, and of the copy of an ONNX file.
        base: For a run around Python code, how to know that code again.
    """

    format: Literal[2] = 2
    task: TaskName
    activation: Activation | None = None
    network: Origin
    front: tuple[Layer, ...] = ()
    corrections: tuple[Layer, ...] = ()
    tuned: tuple[str, ...] = ()
    framing: Framing | None
    assumptions: tuple[str, ...] = ()
    checksums: dict[str, int]
    base: Fingerprint = Fingerprint()
    classes: Annotated[tuple[StrictStr, ...], Field(min_length=1)] | None


def parse_description(document: dict[str, JsonValue]) -> Description:
    try:
        return Description.model_validate(_upgraded(document) if document["format"] == 1 else document)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        raise InputError(f"{place}: {first['msg'].removeprefix('Value error, ')}") from None


def _upgraded(document: dict[str, Any]) -> dict[str, Any]:
    """Format 1 held only classifiers and embedders, and had no checksums."""
    upgraded = document | {"format": MODEL_FORMAT, "checksums": {}}
    upgraded["task"] = "embedding" if upgraded.pop("embeds_only") else "classification"
    origin = upgraded["network"] = dict(document["network"])
    if origin["kind"] in ("onnx", "callable"):
        given = origin.pop("normalisation", None)
        origin["pixels"] = {"mean": given[0], "std": given[1]} if given else {}
        origin["guessed"] = ["channels"] if given else ["channels", "normalisation"]
    elif origin["kind"] == "transformers":
        origin["pixels"] = {"mean": origin.pop("mean"), "std": origin.pop("std")}
        origin["head"] = upgraded["task"]
        if upgraded["task"] == "embedding":  # it was always the plain encoder, whatever it was saved from
            origin["config"] = origin["config"] | {"architectures": None}
    elif origin["kind"] == "timm":
        from hueproof.models.timm_models import timm_config

        config = timm_config(origin["name"])
        origin["pixels"] = {"mean": config["mean"], "std": config["std"]}
    return upgraded
