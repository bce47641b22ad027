"""Putting a finished ONNX graph inside one that PyTorch exports.

PyTorch's exporter cannot look into an ONNX file, and fails on torchvision's detectors, which only its older tracer
can export. So a placeholder is exported where such a network stands, and is then replaced by the network's graph.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from hueproof.extras import import_extra

_DOMAIN = "hueproof"


def placeholder(given: Tensor, examples: Sequence[tuple[torch.Size, torch.dtype]], is_batch: bool) -> list[Tensor]:
    """Outputs of the shapes and types of the examples. Sides may differ in use, so `splice` forgets them."""
    shapes = [(given.shape[0], *shape[1:]) if is_batch else shape for shape, _ in examples]
    dtypes = [dtype for _, dtype in examples]
    return list(
        torch.onnx.ops.symbolic_multi_out(f"{_DOMAIN}::Graph", [given], dtypes=dtypes, shapes=shapes, version=1)
    )


def opset_of(model: Any) -> int:
    return max(entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx"))


def splice(outer: Any, inner: Any, outputs: Sequence[str]) -> None:
    """Replace each placeholder in `outer` by the graph of `inner`, which has one input and gives `outputs`."""
    onnx = import_extra("onnx", "onnx")
    if opset_of(inner) != opset_of(outer):
        inner = import_extra("onnx.version_converter", "onnx").convert_version(inner, opset_of(outer))
    weights = {each.name for each in inner.graph.initializer}
    (source,) = (each.name for each in inner.graph.input if each.name not in weights)

    nodes = []
    for number, node in enumerate(outer.graph.node):
        if node.domain != _DOMAIN:
            nodes.append(node)
            continue
        prefix = f"network{number}/"
        graph = onnx.compose.add_prefix_graph(inner.graph, prefix)
        nodes.append(onnx.helper.make_node("Identity", node.input, [prefix + source]))
        nodes += graph.node
        for theirs, ours in zip(outputs, node.output, strict=True):
            nodes.append(onnx.helper.make_node("Identity", [prefix + theirs], [ours]))
        outer.graph.initializer.extend(graph.initializer)
    _replace(outer.graph.node, nodes)

    opsets = {entry.domain: entry for entry in (*inner.opset_import, *outer.opset_import)}
    _replace(outer.opset_import, [entry for domain, entry in opsets.items() if domain not in (_DOMAIN, "ai.onnx")])
    outer.functions.extend(inner.functions)
    del outer.graph.value_info[:]
    for output in outer.graph.output:
        for side in output.type.tensor_type.shape.dim:
            side.Clear()


def _replace(field: Any, items: Sequence[Any]) -> None:
    """Protobuf's lists cannot be assigned to, and their items die with them."""
    copies = [type(item).FromString(item.SerializeToString()) for item in items]
    del field[:]
    field.extend(copies)
