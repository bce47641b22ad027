"""`hueproof.reproduce`."""

import contextlib
import dataclasses
import importlib
import platform
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import get_args

import torch

from hueproof import processes
from hueproof.errors import InputError, unknown
from hueproof.files import PathLike
from hueproof.outputs import MARK, output_folder
from hueproof.recipes.catalogue import RECIPES, Scale, check_recipes
from hueproof.recipes.seeds import over_seeds
from hueproof.recipes.workbench import Workbench
from hueproof.reporting.reproduction import Reproduction, write_reproduction
from hueproof.settings import Settings

_KIND = "reproduce"
_USUAL_SEEDS = 3
_SMOKE_PROTOCOL = "One step on a dozen pictures, to check that the recipe runs. Its figures mean nothing."


def _hardware() -> str:
    device = processes.start()
    if device.type == "cpu":
        return f"a CPU ({platform.machine()}, threads: {torch.get_num_threads()})"
    return torch.cuda.get_device_name(device) if device.type == "cuda" else str(device)


@contextlib.contextmanager
def _claimed(bench: Workbench) -> Iterator[None]:
    """Check and mark the folder, so that runs may gather in it. If nothing comes of the work, it is removed again.

    It is not kept locked. Each run has a lock of its own, so several commands can work in it at once.
    """
    new_folders = [folder for folder in (bench.folder, *bench.folder.parents) if not folder.exists()]
    with output_folder(bench.folder, _KIND, [bench.root], keep=True):
        pass
    try:
        yield
    finally:
        if new_folders and [entry.name for entry in bench.folder.iterdir()] == [MARK]:
            (bench.folder / MARK).unlink(missing_ok=True)
            with contextlib.suppress(OSError):  # another command has begun to use them
                for folder in new_folders:
                    folder.rmdir()


def _run_recipe(name: str, benches: Sequence[Workbench]) -> Reproduction:
    """There is a workbench for each seed."""
    entry = RECIPES[name]
    recipe = getattr(importlib.import_module(f"hueproof.recipes.{entry.module}"), name.replace("-", "_"))
    found = over_seeds([recipe(bench) for bench in benches])
    bench = benches[0]
    page = f"{name}.html"
    result = dataclasses.replace(
        found,
        protocol=_SMOKE_PROTOCOL if bench.scale == "smoke" else found.protocol,
        name=name,
        source=entry.source,
        scale=bench.scale,
        seed=bench.seed,
        seeds=len(benches),
        hardware=_hardware(),
        report=str(bench.folder / page),
    )
    with output_folder(bench.folder, _KIND, [bench.root], keep=True) as stage:
        processes.on_main(lambda: write_reproduction(result, stage / page))
    return result


def reproduce_each(
    names: Iterable[str],
    scale: Scale,
    out: PathLike,
    *,
    seed: int = 0,
    seeds: int | None = None,
    data: PathLike | None = None,
    device: str | None = None,
) -> Iterator[Reproduction]:
    """Several recipes in turn, which share what they have loaded and measured."""
    names = list(names)
    check_recipes(names)
    if seeds is None:
        seeds = 1 if scale == "smoke" else _USUAL_SEEDS
    if seeds < 1:
        raise InputError(f"seeds must be at least 1, not {seeds}")
    for each in (seed, seed + seeds - 1):
        Settings(seed=each)  # which checks it
    if scale not in get_args(Scale):
        raise unknown("scale", scale, get_args(Scale))
    root = None if data is None else Path(data).expanduser()
    if root is not None and not root.is_dir():
        raise InputError(f"{data} is not a folder")
    folder = Path(out).expanduser() / (scale if seed == 0 else f"{scale}-seed{seed}")
    benches = [Workbench(scale, folder, each, root) for each in range(seed, seed + seeds)]
    for name in names:
        with processes.on_device(device), _claimed(benches[0]):
            result = _run_recipe(name, benches)
        yield result


def reproduce(
    name: str,
    scale: Scale = "quick",
    out: PathLike = "hueproof-reproduce",
    *,
    seed: int = 0,
    seeds: int | None = None,
    data: PathLike | None = None,
    device: str | None = None,
) -> Reproduction:
    """Run a published experiment, and write its page and JSON into `out/SCALE`.

    Args:
        name: One of those that `hueproof reproduce --list` shows.
        scale: `quick` takes minutes, `thorough` trains the same small networks for much longer, `paper` is the
            published protocol, and `smoke` only checks that it runs.
        out: Recipes that are given the same folder share their trained runs, and resume them.
        seed: The first seed. A seed draws the samples of pictures, the first weights and the augmentation.
        seeds: How many to run. Claims are judged by their spread. By default 3, and 1 at the scale `smoke`.
        data: The folder that holds the data sets. By default, `HUEPROOF_DATA`.
        device: Where networks train and run. By default a GPU, if there is one.
    """
    (result,) = reproduce_each([name], scale, out, seed=seed, seeds=seeds, data=data, device=device)
    return result
