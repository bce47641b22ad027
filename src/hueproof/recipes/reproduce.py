"""`hueproof.reproduce`."""

import dataclasses
import importlib
import platform
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import get_args

import torch

from hueproof.errors import InputError, unknown
from hueproof.files import PathLike, prepare_folder
from hueproof.recipes.catalogue import RECIPES, Scale, check_recipes
from hueproof.recipes.workbench import Workbench
from hueproof.reporting.reproduction import Reproduction, write_reproduction


def _hardware() -> str:
    if torch.cuda.is_available():
        return torch.cuda.get_device_name()
    return f"a CPU ({platform.machine()}, threads: {torch.get_num_threads()})"


def reproduce_each(
    names: Iterable[str], scale: Scale, out: PathLike, seed: int, data: PathLike | None
) -> Iterator[Reproduction]:
    """Several recipes in turn, which share what they have loaded and measured."""
    names = list(names)
    check_recipes(names)
    if scale not in get_args(Scale):
        raise unknown("scale", scale, get_args(Scale))
    if data is not None and not Path(data).expanduser().is_dir():
        raise InputError(f"{data} is not a folder")
    folder = prepare_folder(Path(out, scale if seed == 0 else f"{scale}-seed{seed}"))
    bench = Workbench(scale, folder, seed, None if data is None else Path(data).expanduser())
    for name in names:
        module, page = importlib.import_module(f"hueproof.recipes.{RECIPES[name].module}"), folder / f"{name}.html"
        found = getattr(module, name.replace("-", "_"))(bench)
        if scale == "smoke":
            found.protocol = "One step on a dozen pictures, to check that the recipe runs. Its figures mean nothing."
        about = {"source": RECIPES[name].source, "scale": scale, "seed": seed, "hardware": _hardware()}
        write_reproduction(result := dataclasses.replace(found, name=name, report=str(page), **about), page)
        yield result


def reproduce(
    name: str,
    scale: Scale = "quick",
    out: PathLike = "hueproof-reproduce",
    *,
    seed: int = 0,
    data: PathLike | None = None,
) -> Reproduction:
    """Run a published experiment, and write its page and JSON into `out/SCALE`.

    Args:
        name: One of those that `hueproof reproduce --list` shows.
        scale: `quick` takes minutes, `paper` is the published protocol, and `smoke` only checks that it runs.
        out: Recipes that are given the same folder share their trained runs, and resume them.
        seed: Of every run.
        data: The folder that holds the data sets. By default, `HUEPROOF_DATA`.
    """
    return next(reproduce_each([name], scale, out, seed, data))
