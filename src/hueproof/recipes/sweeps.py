"""The equivariance study's usual experiment: train several networks, and sweep a colour shift over the test set."""

import math
from collections.abc import Mapping
from typing import Any

from hueproof.color import Symmetry
from hueproof.data import Data
from hueproof.recipes.workbench import Workbench
from hueproof.reporting.reproduction import Chart, Claim, Reproduction, Table
from hueproof.training import Run

Networks = Mapping[str, Mapping[str, Any]]  # the settings of each, by its name

_QUICK_WIDTH = 16
_QUICK_SIDE = 16
_QUICK = {"model": "cnn4", "epochs": 12, "learning_rate": 0.008}
_THOROUGH = _QUICK | {"epochs": 45, "learning_rate": 0.012}
_PAPER = {
    "model": "resnet18",
    "size": 224,
    "epochs": 200,
    "batch_size": 256,
    "optimizer": "adam",
    "learning_rate": 0.001,
}


def _schedule(bench: Workbench) -> Mapping[str, Any]:
    return bench.pick(quick=_QUICK, thorough=_THOROUGH, paper=_PAPER)


def protocol(bench: Workbench) -> str:
    return bench.pick(
        quick=f"A four-layer network at {_QUICK_SIDE} px for {_schedule(bench)['epochs']} epochs, on up to about 2,000 "
        "training and 1,000 test pictures, with coarser sweeps. The study trains ResNet-18 at 224 px for 200 epochs, "
        "so only the order of the networks can be compared.",
        paper="ResNet-18 at 224 px for 200 epochs, with Adam and one cycle, scored with its last weights.",
    )


def flowers(bench: Workbench) -> Data:
    """As in the study, the validation split is trained on too."""
    splits = bench.standard("flowers102").splits
    joined = Data.of("flowers102", {"train": splits["train"].followed_by(splits["validation"]), "test": splits["test"]})
    return bench.reduced("flowers102", joined, test=1000, side=_QUICK_SIDE)


def photos(bench: Workbench, name: str, data: Data) -> Data:
    """Another data set, at about the size of the flowers."""
    return bench.reduced(name, data, train=2000, test=1000, side=_QUICK_SIDE)


def _quick_width(settings: Mapping[str, Any], full_width: bool) -> int:
    group = Symmetry.of(settings.get("symmetry")).group
    # A hybrid's late stages hold nearly all the weights, and are plain.
    if group is None or full_width or "stages" in settings:
        return _QUICK_WIDTH
    return round(_QUICK_WIDTH * math.sqrt(9 / (9 + group.order)))


def trained(bench: Workbench, data: Data, full_width: bool = False, **settings: Any) -> Run:
    """Unless `full_width`, an equivariant network is narrowed to the plain one's parameters."""
    chosen = {**_schedule(bench), **settings}
    if bench.scale != "paper":
        chosen["width"] = _quick_width(settings, full_width)
    elif full_width:
        chosen["width"] = 64
    return bench.train(data, augment="crop+flip", **chosen)


def with_and_without(jitter: Mapping[str, Any], networks: Networks) -> Networks:
    return {**networks, **{f"{name} + jitter": {**settings, **jitter} for name, settings in networks.items()}}


class Comparison:
    """Networks under one probe, by default on the flowers. `published` holds the study's means over the sweep."""

    def __init__(
        self,
        bench: Workbench,
        networks: Networks,
        probe: str,
        *,
        published: Mapping[str, float] | None = None,
        data: Data | None = None,
        quick_steps: int | None = None,
    ) -> None:
        data = data or flowers(bench)
        is_turn = "hue" in probe
        steps = bench.pick(quick=quick_steps or (13 if is_turn else 9), paper=37 if is_turn else 51)
        runs = {name: trained(bench, data, **settings) for name, settings in networks.items()}
        audits = {name: bench.audit(run, data, probe, steps) for name, run in runs.items()}
        self.bench = bench
        self.published = published
        self.unshifted = {name: audit.score for name, audit in audits.items()}
        self.sweeps = {name: audit.sweeps[probe] for name, audit in audits.items()}

    def mean(self, name: str) -> float:
        return self.sweeps[name].mean

    def claim(self, text: str, *, higher: str | float, lower: str | float) -> Claim:
        """That one accuracy is above another. A network's name stands for its mean over the sweep."""
        first, second = (self.mean(each) if isinstance(each, str) else each for each in (higher, lower))
        return Claim(text, lead=first - second)

    def _table(self) -> Table:
        columns = ["unshifted", "mean", "worst"]
        rows: dict[str, list[float | None]] = {
            name: [self.unshifted[name], sweep.mean, sweep.worst] for name, sweep in self.sweeps.items()
        }
        if self.published:
            columns.append("published mean")
            for name, row in rows.items():
                row.append(self.published.get(name))
        return Table(f"Accuracy under {next(iter(self.sweeps.values())).title}", columns, rows)

    def _chart(self) -> Chart:
        first = next(iter(self.sweeps.values()))
        across = first.title[0].upper() + first.title[1:] + (f" ({first.unit})" if first.unit else "")
        lines = {name: (sweep.amounts, sweep.scores) for name, sweep in self.sweeps.items()}
        return Chart("Test accuracy", across=across, up="Accuracy", lines=lines)

    def result(self, *claims: Claim, beside: Comparison | None = None, remark: str = "") -> Reproduction:
        parts = [self] if beside is None else [self, beside]
        return Reproduction(
            protocol=f"{protocol(self.bench)} {remark}".strip(),
            tables=[part._table() for part in parts],
            claims=list(claims),
            charts=[part._chart() for part in parts],
        )
