"""Writing a model as one ONNX file that reads sRGB."""

import copy
import dataclasses
import json
import logging
import warnings
from pathlib import Path
from typing import Any

import torch

from hueproof.errors import InputError
from hueproof.files import PathLike, prepare_folder, replacing
from hueproof.models.foreign import ONNX_METADATA, Onnx, import_extra
from hueproof.models.loading import ModelLike, load

_TOLERANCE = 0.01  # relative; a faithful export is near 1e-5


def export(model: ModelLike, out: PathLike) -> Path:
    """Write a model as ONNX with its hardening, framing, normalisation and class names.

    The file's input `images` is float sRGB (B, 3, H, W) in [0, 1], of any batch and size. It is run once and compared
    with the model before it is kept.
    """
    path = Path(out).expanduser()
    if path.suffix.lower() != ".onnx" or path.exists():
        raise InputError(f"{path} {'exists already' if path.exists() else 'must end in .onnx'}")
    import_extra("onnxscript", "onnx")
    classifier = load(model)
    if classifier.origin["kind"] == "onnx":
        raise InputError(f"{classifier.name} is built on an ONNX file, which cannot be exported again")
    if classifier.framing is None:
        raise InputError(f"{classifier.name} states no input size; give one with --size")
    prepare_folder(path.parent)
    framing, classifier = classifier.framing, copy.deepcopy(classifier).cpu().eval()
    height, width = framing.size
    example = _test_pictures(2, height + 37, width + 60)
    free = dict.fromkeys((0, 2, 3), torch.export.Dim.DYNAMIC)
    names: dict[str, Any] = {
        "input_names": ["images"],
        "output_names": ["embeddings" if classifier.embeds_only else "logits"],
    }
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), torch.no_grad():
            program = torch.onnx.export(
                classifier, (example,), dynamic_shapes=(free,), dynamo=True, verbose=False, **names
            )
    except torch.onnx.OnnxExporterError as error:
        raise InputError(
            f"{classifier.name} cannot be exported: {str(error.__cause__ or error).splitlines()[0]}"
        ) from error
    assert program is not None
    known = {
        "framing": dataclasses.asdict(framing),
        "classes": classifier.classes,
        "embeds_only": classifier.embeds_only,
    }
    program.model.metadata_props[ONNX_METADATA] = json.dumps(known)
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with this machine's paths
    with replacing(path) as temporary, torch.no_grad():
        program.save(temporary, external_data=False)
        example = _test_pictures(3, height, width)
        expected = classifier(example)
        if not (miss := (Onnx(temporary)(example) - expected).norm() / expected.norm()) < _TOLERANCE:
            raise InputError(f"the export of {classifier.name} differs from it by {miss:.1%}, so it was not kept")
    return path


def _test_pictures(count: int, height: int, width: int) -> torch.Tensor:
    patches = torch.rand(count, 3, 4, 4, generator=torch.Generator().manual_seed(0))
    return torch.nn.functional.interpolate(patches, (height, width), mode="bilinear")
