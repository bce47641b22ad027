"""What recipes share: a scale, data, and trained runs that are found again by their settings."""

import json
import os
import re
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hueproof import processes
from hueproof.auditing import AuditResult, audit
from hueproof.data import Data, Pictures, load_data
from hueproof.errors import InputError
from hueproof.recipes.catalogue import Scale
from hueproof.training import Run
from hueproof.workflows.training import train

_SMOKE_PICTURES = 12
_SMOKE_STEPS = 3
_NEVER = 10**6  # epochs between scorings


@dataclass
class Workbench:
    """Where a recipe gets its data and its runs. At the scale `smoke`, every run takes one step on a dozen pictures.

    Attributes:
        folder: Where pages and runs go.
        seed: Draws the samples, and seeds every run.
        root: The folder of data sets, if the user named one.
    """

    scale: Scale
    folder: Path
    seed: int = 0
    root: Path | None = None
    _kept: dict[Any, Any] = field(default_factory=dict)

    def pick[T](self, *, quick: T, paper: T, thorough: T | None = None) -> T:
        """A thorough trial has the quick one's value unless it is given its own."""
        if self.scale == "paper":
            return paper
        return thorough if self.scale == "thorough" and thorough is not None else quick

    @property
    def fastest_precision(self) -> str:
        return "bfloat16" if processes.has_fast_bfloat16(processes.start()) else "float32"

    def once[T](self, key: Any, make: Callable[[], T]) -> T:
        """What `make` gave the first time that it was asked for under this key."""
        if key not in self._kept:
            self._kept[key] = make()
        return self._kept[key]

    def count(self, quick: int | None) -> int | None:
        """How many pictures to use. None is all of them, as at the paper's scale."""
        return _SMOKE_PICTURES if self.scale == "smoke" else self.pick(quick=quick, paper=None)

    def sample(self, pictures: Pictures, quick: int | None) -> Pictures:
        """As many pictures as the scale takes. The classes keep their shares, as the long tail needs."""
        return pictures.sample(self.count(quick), self.seed, proportional=True)

    def path(self, name: str) -> Path:
        """A data set's folder."""
        root = self.root or os.environ.get("HUEPROOF_DATA")
        if not root or not Path(root, name).is_dir():
            raise InputError(f"this recipe needs a folder {name} inside the one that --data or HUEPROOF_DATA names")
        return Path(root, name)

    def standard(self, name: str) -> Data:
        """A standard set: the copy under `root`, or else wherever `load_data` finds it."""
        copy = self.root and self.root / name
        return self.once(name, lambda: load_data(copy if copy and copy.is_dir() else name))

    def reduced(
        self, name: str, data: Data, *, train: int | None = None, test: int | None = None, side: int | None = None
    ) -> Data:
        """The train and test splits, cut to these counts and this side in px, except at the paper's scale."""

        def reduce(split: str, count: int | None) -> Pictures:
            pictures = self.sample(data.splits[split], count)
            return pictures if side is None or self.scale == "paper" else pictures.decoded(side)

        def make() -> Data:
            return Data.of(name, {"train": reduce("train", train), "test": reduce("test", test)})

        return self.once((name, train, test, side), make)

    def run(self, trainer: Callable[..., Run], data: Any, **settings: Any) -> Run:
        """`trainer(data, folder, **settings)`, or the finished or interrupted run that has these settings."""
        settings = {"seed": self.seed, **settings}
        if self.scale == "smoke":
            settings["epochs"] = 1
        digest = zlib.crc32(json.dumps([data.name, settings], sort_keys=True).encode())
        telling = [settings[key] for key in ("method", "model", "symmetry", "palette") if settings.get(key)]
        name = re.sub(r"[^\w+]+", "-", " ".join([data.name, *telling, f"{digest:08x}"]))
        return self.once(name, lambda: trainer(data, self.folder / "runs" / name, resume=True, **settings))

    def train(self, data: Data, **settings: Any) -> Run:
        """The model is that of the last epoch, so nothing is picked on test data."""
        return self.run(train, data, **{"validation_fraction": 0, "score_every": _NEVER} | settings)

    def audit(self, run: Run, data: Data, probes: str = "grey", steps: int | None = None) -> AuditResult:
        """An audit on every test picture."""
        steps = _SMOKE_STEPS if steps and self.scale == "smoke" else steps
        every_picture = len(data.splits["test"])
        return self.once(
            (run.folder, data.name, probes, steps),
            lambda: audit(run.model, data, probes=probes, steps=steps, limit=every_picture),
        )
