"""Turning a model into an ONNX graph that takes pictures of any size."""

import contextlib
import io
import logging
import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from hueproof.extras import import_extra
from hueproof.models.adapters.onnx_session import Session
from hueproof.models.model import Model
from hueproof.models.onnx_splicing import opset_of, placeholder, splice
from hueproof.models.origins import OnnxOrigin
from hueproof.models.outputs import DETECTION_KEYS, Detections

INPUT = "images"
_STANDARD_OUTPUT = 1
_OPSET = 20  # the last that PyTorch's tracer writes


def output_names(model: Model) -> Sequence[str]:
    if model.task == "detection":
        return DETECTION_KEYS
    if model.task == "embedding":
        return ["embeddings"]
    return ["probabilities" if model.activation in ("softmax", "sigmoid") else "logits"]


def fixed_batch(model: Model) -> int | None:
    """A detector takes one picture at a time, since each has its own number of boxes."""
    if model.task == "detection":
        return 1
    return _session(model).batch if isinstance(model.origin, OnnxOrigin) else None


def exporters(model: Model) -> list[Callable[[Model, Tensor], Any]]:
    """The ways to get a model's graph from an example of its input, the likeliest to work first."""
    if isinstance(model.origin, OnnxOrigin):
        return [_around_onnx_file]
    if any(type(part).__module__.startswith("torchvision.models.detection") for part in model.network.modules()):
        return [_around_traced_network]
    return [_exported, _around_traced_network]


class _PoolingAnySize(TorchFunctionMode):
    """Adaptive pooling, as in pyramid heads, as two matrix products. The exporters would fix it to one input size."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function is not F.adaptive_avg_pool2d:
            return function(*args, **(kwargs or {}))
        arguments = dict(zip(("input", "output_size"), args, strict=False)) | (kwargs or {})
        features = arguments["input"]
        size = arguments["output_size"]
        height, width = (size, size) if isinstance(size, int) else size
        if not (isinstance(height, int) and isinstance(width, int)) or height == width == 1:
            return function(features, size)
        return _averaging(features, -2, height) @ features @ _averaging(features, -1, width).T


def _averaging(features: Tensor, axis: int, cells: int) -> Tensor:
    """The weights (cells, length) with which each cell averages the places that it overlaps."""
    length = features.shape[axis]
    places = torch.arange(length) * cells
    starts = torch.arange(cells)[:, None] * length
    overlaps = ((places + cells > starts) & (places < starts + length)).to(features.dtype)
    return overlaps / overlaps.sum(1, keepdim=True)


class _Flat(nn.Module):
    """Gives a tuple of tensors, as an ONNX graph does."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        with _PoolingAnySize() if torch.compiler.is_exporting() else contextlib.nullcontext():
            outputs = self.module(images)
        if isinstance(outputs, Tensor):
            return (outputs,)
        return outputs[0]["boxes"].float(), outputs[0]["labels"].long(), outputs[0]["scores"].float()


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """The exporters warn, log and print about their own workings."""
    disabled = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stderr(io.StringIO()), torch.no_grad():
            yield
    finally:
        logging.disable(disabled)


@contextlib.contextmanager
def _without_standard_output() -> Iterator[None]:
    """When it fails, the tracer prints its whole graph from C++, past `sys.stdout`."""
    original = os.dup(_STANDARD_OUTPUT)
    try:
        with Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), _STANDARD_OUTPUT)
        yield
    finally:
        os.dup2(original, _STANDARD_OUTPUT)
        os.close(original)


def _free_sides(model: Model) -> dict[int, str]:
    return {2: "height", 3: "width"} | ({} if fixed_batch(model) else {0: "batch"})


def _exported(model: Model, example: Tensor, opset: int = _OPSET) -> Any:
    free = _free_sides(model)
    with _quietly():
        program = torch.onnx.export(
            _Flat(model).eval(),
            (example,),
            input_names=[INPUT],
            output_names=output_names(model),
            dynamic_shapes=(dict.fromkeys(free, torch.export.Dim.DYNAMIC),),
            opset_version=opset,
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with this machine's paths
    shape = program.model.graph.inputs[0].shape
    assert shape is not None
    program.rename_axes({str(shape[axis]): name for axis, name in free.items()})
    return program.model_proto


class _TracedNetwork(nn.Module):
    """Stands in for a network whose graph the tracer has made."""

    def __init__(self, examples: Sequence[Tensor]) -> None:
        super().__init__()
        self.examples = [(each.shape, each.dtype) for each in examples]

    def forward(self, images: Tensor) -> Tensor | list[Detections]:
        is_detector = len(self.examples) > 1
        outputs = placeholder(images, self.examples, is_batch=not is_detector)
        return [dict(zip(DETECTION_KEYS, outputs, strict=True))] if is_detector else outputs[0]


def _around_traced_network(model: Model, example: Tensor) -> Any:
    network = _Flat(model.network).eval()
    names = output_names(model)
    file = io.BytesIO()
    with _quietly(), _without_standard_output():
        prepared = model.prepare(example)[: len(example)].contiguous()
        examples = network(prepared)
        torch.onnx.export(
            network,
            (prepared,),
            file,  # type: ignore[arg-type]
            input_names=[INPUT],
            output_names=list(names),
            dynamic_axes={INPUT: _free_sides(model)},
            opset_version=_OPSET,
            dynamo=False,
        )
    graph = _exported(model.replace(network=_TracedNetwork(examples)), example)
    splice(graph, import_extra("onnx", "onnx").load_from_string(file.getvalue()), names)
    return graph


class _StandInSession(Session):
    """Remembers what the file gave last, and gives a placeholder like that to the exporter."""

    def __init__(self, session: Session) -> None:
        vars(self).update(vars(session))

    def call(self, given: Tensor, outputs: Sequence[str]) -> list[Tensor]:
        if torch.onnx.is_in_onnx_export():
            return placeholder(given, self.examples, is_batch=self.batch is None and len(outputs) == 1)
        results = super().call(given, outputs)
        self.read = list(outputs)
        self.examples: list[tuple[torch.Size, torch.dtype]] = [(each.shape, each.dtype) for each in results]
        return results


def _session(model: Model) -> Any:
    return model.network.model


def _around_onnx_file(model: Model, example: Tensor) -> Any:
    """`model` is a copy, so its session can be replaced."""
    session = _StandInSession(_session(model))
    model.network.model = session  # type: ignore[assignment]
    model(example)
    inner = import_extra("onnx", "onnx").load(session.path)
    graph = _exported(model, example, opset=max(_OPSET, opset_of(inner)))
    splice(graph, inner, session.read)
    return graph
