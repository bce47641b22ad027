"""Writing a model as one ONNX file that reads sRGB, or its colour map as a .cube file."""

import copy
import itertools
from pathlib import Path

import torch

from hueproof.color.maps import ColorMap
from hueproof.errors import InputError
from hueproof.extras import import_extra
from hueproof.files import PathLike, write_text
from hueproof.models import onnx_graphs
from hueproof.models.adapters.base import first_line
from hueproof.models.adapters.onnx_metadata import OUR_KEY, Exported
from hueproof.models.export_check import Trials
from hueproof.models.loading import ModelLike, load
from hueproof.models.model import DENSE_TASKS, Model
from hueproof.outputs import output_file
from hueproof.progress import log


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
    advice = "" if model.framing else ". If it takes only one size, give that with --size"
    try:
        trials = Trials.of(model, onnx_graphs.fixed_batch(model))
    except InputError as error:
        raise InputError(f"{error}{advice}") from None

    log.info(f"Exporting {model.name}")
    failures = []
    for exporter, example in itertools.product(onnx_graphs.exporters(model), trials.examples):
        try:
            graph = exporter(model, example)
        except Exception as error:  # the exporters run the user's code, and raise many kinds of their own
            failures.append(first_line(error.__cause__ or error))
            continue
        graph.metadata_props.add(key=OUR_KEY, value=_metadata(model).model_dump_json(exclude={"embeds_only"}))
        _save(graph, path)
        if (difference := trials.difference(path)) is None:
            return
        failures.append(difference)
    raise InputError(f"{model.name} cannot be exported: {failures[0]}{advice}")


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
