"""From any `MODEL` argument to a classifier, and back to a run folder."""

import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from torch import Tensor

from hueproof.errors import InputError
from hueproof.files import PathLike
from hueproof.framing import Framing
from hueproof.models import foreign, store
from hueproof.models.model import Model
from hueproof.models.network import Network

ModelLike = PathLike | Callable[[Tensor], Any]


def _open(model: ModelLike, base: ModelLike | None) -> Model:
    if isinstance(model, str | os.PathLike) and Path(model).expanduser().is_dir():
        return store.read_model(Path(model).expanduser(), None if base is None else load(base)).eval()
    if base is not None:
        raise InputError("base is only for a run that hardens a Python callable")
    if isinstance(model, Model):
        return model
    if isinstance(model, Network):
        return store.wrap_network(model, None)
    if callable(model):
        return foreign.from_callable(model)
    spec, path = str(model), Path(str(model)).expanduser()
    if spec.startswith("timm:"):
        return foreign.from_timm(spec.removeprefix("timm:")).eval()
    if spec.startswith("hf:"):
        return foreign.from_transformers(spec.removeprefix("hf:")).eval()
    if path.suffix.lower() == ".onnx" and path.is_file():
        return foreign.from_onnx(path).eval()
    if re.fullmatch(r"[\w.]+:[\w.]+", spec):
        return foreign.from_callable(foreign.import_callable(spec), spec).eval()
    raise InputError(
        f"{spec} {'is not a model' if path.exists() else 'does not exist'}. A model is a run folder, timm:NAME, "
        "hf:OWNER/NAME, an .onnx file or package.module:function"
    )


def load(
    model: ModelLike,
    *,
    size: int | None = None,
    mean: Sequence[float] | None = None,
    std: Sequence[float] | None = None,
    classes: Sequence[str] | None = None,
    base: ModelLike | None = None,
) -> Model:
    """Open a model as a module from sRGB pictures to logits.

    Args:
        model: A run folder, `timm:NAME`, `hf:OWNER/NAME`, an `.onnx` file, `package.module:function`, or a callable.
        size: The input's side, for a model that does not state it.
        mean: With `std`, the normalisation that an ONNX file or a callable expects.
        std: See `mean`.
        classes: The names of the outputs, for a model that does not state them.
        base: The callable behind a hardened run, which cannot store code.
    """
    loaded = _open(model, base)
    if size is not None and loaded.framing != Framing.square(size):
        if loaded.framing is not None and loaded.framing.size != (size, size):
            raise InputError(f"{loaded.name} states its own input size, {loaded.framing.size}; leave size out")
        loaded = loaded.replace(framing=loaded.framing or Framing.square(size))
    if classes is not None:
        if loaded.classes is not None or loaded.embeds_only:
            raise InputError(
                f"{loaded.name} has {'no' if loaded.embeds_only else 'its own'} classes; leave the names out"
            )
        loaded = loaded.replace(classes=classes)
    if mean is not None or std is not None:
        if mean is None or std is None or len(mean) != 3 or len(std) != 3 or min(std) <= 0:
            raise InputError("give three numbers for mean, and three positive ones for std")
        if "normalisation" in loaded.origin or not (loaded.assumptions or loaded.origin["kind"] == "callable"):
            raise InputError(f"{loaded.name} normalises pictures itself; leave mean and std out")
        origin = {**loaded.origin, "normalisation": [list(mean), list(std)]}
        loaded = loaded.replace(network=store.with_normalisation(loaded.network, origin), origin=origin, assumptions=())
    if isinstance(model, str | os.PathLike):
        loaded.spec = os.fspath(model)
    return loaded


def save(model: Model | Network, folder: PathLike) -> Path:
    """Write a model as a run folder, which must be new or empty."""
    path = store.new_run_folder(folder)
    store.write_model(load(model), path)
    return path
