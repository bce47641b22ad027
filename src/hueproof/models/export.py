"""Writing a model as one ONNX file that reads sRGB, or its colour map as a .cube file."""

import contextlib
import copy
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from hueproof.color.maps import ColorMap
from hueproof.errors import InputError
from hueproof.extras import import_extra
from hueproof.files import PathLike, write_text
from hueproof.models import onnx_graphs
from hueproof.models.adapters import onnx as onnx_adapter
from hueproof.models.adapters.base import first_line
from hueproof.models.adapters.onnx_metadata import OUR_KEY, Exported
from hueproof.models.loading import ModelLike, load
from hueproof.models.model import DENSE_TASKS, Model
from hueproof.models.options import Options
from hueproof.models.outputs import Detections
from hueproof.models.probing import made_up_pictures
from hueproof.outputs import output_file
from hueproof.progress import log

_TOLERANCE = 0.01  # relative; a faithful export is near 1e-5
_SIZES_WITHOUT_FRAMING = ((96, 128), (160, 96), (64, 192))
_ODD_SIZE = (101, 75)
_SUREST_BOXES = 20


def export(model: ModelLike, out: PathLike) -> Path:
    """Write a model as ONNX with its hardening, framing, normalisation and class names, or its colour map as a LUT.

    An `.onnx` file's input `images` is float sRGB (B, 3, H, W) in [0, 1], of any size. A detector's takes one picture
    at a time, and gives `boxes`, `labels` and `scores`. The file is compared with the model on pictures of several
    sizes before it is kept.

    A `.cube` file holds the colour map of a run that was hardened with nothing else, for cameras and video tools.
    """
    path = Path(out).expanduser()
    writers = {".onnx": _write_onnx, ".cube": _write_cube}
    if path.suffix.lower() not in writers:
        raise InputError(f"{path} must end in .onnx or .cube")
    with output_file(path) as temporary, torch.random.fork_rng([]):
        writers[path.suffix.lower()](load(model), temporary)
    return path


def _write_cube(model: Model, path: Path) -> None:
    reason = None
    if not model.is_hardened:
        reason = "it is not hardened"
    elif model.tuned:
        reason = "hardening also tuned its weights"
    elif len(model.front) or len(model.corrections) > 1 or not isinstance(model.corrections[0], ColorMap):
        reason = "its hardening is not one colour map for all pictures"
    if reason is not None:
        raise InputError(
            f"{model.name} cannot be written as a .cube file: {reason}. "
            "Harden with --to TARGET and --method color-map, or export it as .onnx"
        )
    color_map = model.corrections[0]
    assert isinstance(color_map, ColorMap)
    write_text(path, color_map.cube_text(model.name))


def _write_onnx(model: Model, path: Path) -> None:
    import_extra("onnxscript", "onnx")
    if getattr(model.network, "runs_processor", False):
        raise InputError(f"{model.name} cannot be exported: its image processor does work that ONNX cannot hold")
    model = copy.deepcopy(model).cpu().eval()
    example, *trials = _trial_batches(model)
    with torch.no_grad():
        wanted = [_outputs_for_any_size(model, images) for images in trials]
        # Many networks take only sizes that they can halve several times, but the file must take all that they do.
        with contextlib.suppress(InputError):
            odd = _trial_pictures(model, len(trials[-1]), *_ODD_SIZE)
            wanted.append(model.checked(odd))
            trials.append(odd)
    if model.task == "detection" and not any(len(found[0]["scores"]) for found in wanted):
        log.warning(f"{model.name} finds nothing in the trial pictures, so check the file on a picture of your own.")

    log.info(f"Exporting {model.name}")
    failures = []
    for exporter in onnx_graphs.exporters(model):
        try:
            graph = exporter(model, example)
        except Exception as error:  # the exporters run the user's code, and raise many kinds of their own
            failures.append(first_line(error.__cause__ or error))
            continue
        graph.metadata_props.add(key=OUR_KEY, value=_metadata(model).model_dump_json(exclude={"embeds_only"}))
        _save(graph, path)
        if (failure := _compare(path, trials, wanted)) is None:
            return
        failures.append(failure)
    raise InputError(f"{model.name} cannot be exported: {failures[0]}{_advice(model)}")


def _trial_batches(model: Model) -> list[Tensor]:
    """An example to export with, and then pictures to check with: of the model's own size, larger and smaller."""
    if model.framing is None:
        sizes = list(_SIZES_WITHOUT_FRAMING)
    else:
        height, width = model.framing.size
        sizes = [
            (height + 37, width + 60),
            (height, width),
            (2 * height + 9, width + 21),
            (height - height // 3, width),
        ]
    batch = onnx_graphs.fixed_batch(model)
    return [_trial_pictures(model, batch or count, *size) for count, size in zip((2, 3, 1, 1), sizes, strict=False)]


def _trial_pictures(model: Model, count: int, height: int, width: int) -> Tensor:
    """They have grain, since smooth ones would hide a wrong resize. A detector gets a portrait, to find something."""
    grain = torch.rand(count, 3, height, width, generator=torch.Generator().manual_seed(0))
    if model.task != "detection":
        return torch.lerp(made_up_pictures(count, height, width), grain, 0.3)
    from matplotlib.cbook import get_sample_data

    with Image.open(get_sample_data("grace_hopper.jpg", asfileobj=False)) as portrait:
        pixels = torch.from_numpy(np.array(portrait.resize((width, height)))).permute(2, 0, 1) / 255
    return torch.lerp(pixels.expand_as(grain), grain, 0.05)


def _outputs_for_any_size(model: Model, images: Tensor) -> Any:
    try:
        return model.checked(images)
    except InputError as error:
        raise InputError(f"{error}{_advice(model)}") from None


def _advice(model: Model) -> str:
    return "" if model.framing else ". If it takes only one size, give that with --size"


def _metadata(model: Model) -> Exported:
    """The graph frames pictures itself. Framing them as they are read is only faster, and only without a front."""
    is_fed_whole = len(model.front) > 0 or model.task in DENSE_TASKS
    framing = None if is_fed_whole else model.framing
    return Exported(framing=framing, classes=model.classes, task=model.task, activation=model.activation)


def _save(graph: object, path: Path) -> None:
    try:
        import_extra("onnx", "onnx").save(graph, path)
    except OSError as error:
        raise InputError(f"cannot write {path.name}: {error.strerror}") from None
    except ValueError as error:  # one file holds at most 2 GB
        raise InputError(f"cannot write {path.name}: {first_line(error)}") from None


def _compare(path: Path, trials: list[Tensor], wanted: list[Tensor | list[Detections]]) -> str | None:
    """How the file differs from the model, or None if it does not."""
    try:
        exported = onnx_adapter.open_file(path, Options()).replace(framing=None)
        found = [exported.checked(images) for images in trials]
    except InputError as error:
        return " ".join(str(error).split())[:300]
    for images, ours, theirs in zip(trials, wanted, found, strict=True):
        miss = _scores_miss(ours, theirs) if isinstance(ours, Tensor) else _boxes_miss(ours[0], theirs[0], images)
        if not miss < _TOLERANCE:
            return f"the ONNX file differs from it by {miss:.1%} on pictures shaped {tuple(images.shape)}"
    return None


def _scores_miss(wanted: Tensor, found: Tensor) -> float:
    if found.shape != wanted.shape:
        return 1.0
    wanted, found = (scores.nan_to_num(neginf=0) for scores in (wanted, found))
    return float((found - wanted).norm() / wanted.norm().clamp_min(1e-6))


def _boxes_miss(wanted: Detections, found: Detections, images: Tensor) -> float:
    """How far the surest boxes are from their twins. Ties make a few boxes differ, so the median counts."""
    if not len(wanted["scores"]) or not len(found["scores"]):
        return float(len(wanted["scores"]) != len(found["scores"]))
    side = max(images.shape[2:])
    ours, theirs = (
        torch.cat([each["boxes"] / side, each["labels"][:, None], each["scores"][:, None]], 1)
        for each in (wanted, found)
    )
    surest = ours[wanted["scores"].argsort(descending=True)[:_SUREST_BOXES]]
    return float(torch.cdist(surest, theirs, p=torch.inf).amin(1).median())
