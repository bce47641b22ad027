"""What recipes share: a scale, data, and trained runs that are found again by their settings."""

import json
import os
import re
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import hueproof
from hueproof.auditing import AuditResult
from hueproof.data import Data
from hueproof.recipes.catalogue import Scale
from hueproof.training import Run

T = TypeVar("T")

_SMOKE_PICTURES = 12


@dataclass
class Workbench:
    """At the scale `smoke`, every run takes one step on a dozen pictures."""

    scale: Scale
    folder: Path
    seed: int = 0
    root: Path | None = None
    _kept: dict[Any, Any] = field(default_factory=dict)

    def pick(self, quick: T, paper: T) -> T:
        return paper if self.scale == "paper" else quick

    def once(self, key: Any, make: Callable[[], T]) -> T:
        if key not in self._kept:
            self._kept[key] = make()
        return self._kept[key]

    def count(self, quick: int | None) -> int | None:
        """How many pictures to use. At the paper's scale, all."""
        return _SMOKE_PICTURES if self.scale == "smoke" else self.pick(quick, None)

    def path(self, name: str) -> Path:
        """A data set's folder."""
        root = self.root or os.environ.get("HUEPROOF_DATA")
        if not root or not Path(root, name).is_dir():
            raise hueproof.InputError(
                f"this recipe needs a folder {name} inside the one that --data or HUEPROOF_DATA names"
            )
        return Path(root, name)

    def standard(self, name: str) -> Data:
        """A standard set: the copy under `root`, or else wherever `load_data` finds it."""
        copy = self.root and self.root / name
        return self.once(name, lambda: hueproof.load_data(copy if copy and copy.is_dir() else name))

    def reduced(self, name: str, data: Data, train: int | None, test: int | None, side: int | None = None) -> Data:
        """The train and test splits, cut to these counts and this side in px, except at the paper's scale."""

        def make() -> Data:
            splits = {
                split: data.splits[split].sample(self.count(n)) for split, n in (("train", train), ("test", test))
            }
            small = side is not None and self.scale != "paper"
            return Data.of(name, {split: part.decoded(side or 0) if small else part for split, part in splits.items()})

        return self.once((name, train, test, side), make)

    def run(self, trainer: Callable[..., Run], data: Any, **settings: Any) -> Run:
        """`trainer(data, folder, **settings)`, or the finished or interrupted run that has these settings."""
        settings = {"seed": self.seed, **settings} | ({"epochs": 1} if self.scale == "smoke" else {})
        digest = zlib.crc32(json.dumps([data.name, settings], sort_keys=True).encode())
        telling = (settings.get(key) for key in ("method", "model", "symmetry", "palette"))
        name = re.sub(r"[^\w+]+", "-", " ".join([data.name, *filter(None, telling), f"{digest:08x}"]))
        return self.once(name, lambda: trainer(data, self.folder / "runs" / name, resume=True, **settings))

    def train(self, data: Data, **settings: Any) -> Run:
        """The model is that of the last epoch, so nothing is picked on test data."""
        return self.run(hueproof.train, data, **{"validation_fraction": 0, "score_every": 10**6} | settings)

    def audit(self, run: Run, data: Data, probes: str = "grey", steps: int | None = None) -> AuditResult:
        steps, every = 3 if self.scale == "smoke" else steps, len(data.splits["test"])
        return self.once(
            (run.folder, data.name, probes, steps),
            lambda: hueproof.audit(run.model, data, probes=probes, steps=steps, limit=every),
        )
