"""The equivariance study's usual experiment: train several networks, and sweep a colour shift over the test set."""

import math
from collections.abc import Mapping
from typing import Any

from hueproof.auditing import AuditResult
from hueproof.color import Symmetry
from hueproof.data import Data
from hueproof.recipes.workbench import Workbench
from hueproof.reporting.reproduction import Chart, Claim, Reproduction, Table
from hueproof.training import Run

Networks = Mapping[str, Mapping[str, Any]]

_QUICK_WIDTH, _QUICK_SIDE = 16, 24
_QUICK = {"model": "cnn4", "epochs": 12, "learning_rate": 0.008}
_PAPER = {
    "model": "resnet18",
    "size": 224,
    "epochs": 200,
    "batch_size": 256,
    "optimizer": "adam",
    "learning_rate": 0.001,
}


def flowers(bench: Workbench) -> Data:
    """As in the study, the validation split is trained on too."""
    splits = bench.standard("flowers102").splits
    joined = Data.of("flowers102", {"train": splits["train"].followed_by(splits["validation"]), "test": splits["test"]})
    return bench.reduced("flowers102", joined, None, 1000, _QUICK_SIDE)


def photos(bench: Workbench, name: str, data: Data) -> Data:
    return bench.reduced(name, data, 2000, 1000, _QUICK_SIDE)


def trained(bench: Workbench, data: Data, full_width: bool = False, **settings: Any) -> Run:
    """Unless `full_width`, an equivariant network is narrowed to the plain one's parameters."""
    group, chosen = Symmetry.of(settings.get("symmetry")).group, bench.pick(_QUICK, _PAPER) | settings
    if bench.scale != "paper":
        # A hybrid's late stages hold nearly all the weights, and are plain.
        narrowed = group is not None and not full_width and "stages" not in settings
        chosen["width"] = round(_QUICK_WIDTH * math.sqrt(9 / (9 + group.order))) if group and narrowed else _QUICK_WIDTH
    elif full_width:
        chosen["width"] = 64
    return bench.train(data, augment="crop+flip", **chosen)


def with_and_without(jitter: Mapping[str, Any], networks: Networks) -> Networks:
    return {**networks, **{f"{name} + jitter": {**settings, **jitter} for name, settings in networks.items()}}


class Comparison:
    """Networks under one probe. `published` holds the study's means over the sweep."""

    def __init__(
        self,
        bench: Workbench,
        networks: Networks,
        probe: str,
        published: Mapping[str, float] | None = None,
        data: Data | None = None,
        steps: int | None = None,
    ) -> None:
        self.bench, self.published, data = bench, published or {}, data or flowers(bench)
        steps = bench.pick(steps or (13 if "hue" in probe else 9), 37 if "hue" in probe else 51)
        self.runs = {name: trained(bench, data, **settings) for name, settings in networks.items()}
        self.audits: dict[str, AuditResult] = {x: bench.audit(run, data, probe, steps) for x, run in self.runs.items()}
        self.sweeps = {name: audit.sweeps[probe] for name, audit in self.audits.items()}
        self.pictures = len(data.splits["test"])

    def mean(self, name: str) -> float:
        return self.sweeps[name].mean

    def claim(self, text: str, higher: str | float, lower: str | float) -> Claim:
        """A network's name stands for its mean over the sweep."""
        first, second = (self.mean(x) if isinstance(x, str) else x for x in (higher, lower))
        return Claim.of_accuracies(text, first, second, self.pictures)

    def table(self) -> Table:
        columns = ["unshifted", "mean", "worst", "published mean"][: 3 + bool(self.published)]
        rows = {
            x: [self.audits[x].accuracy, sweep.mean, sweep.worst, self.published.get(x)]
            for x, sweep in self.sweeps.items()
        }
        title = f"Accuracy under {next(iter(self.sweeps.values())).title}"
        return Table(title, columns, {name: row[: len(columns)] for name, row in rows.items()})

    def chart(self) -> Chart:
        first = next(iter(self.sweeps.values()))
        across = first.title[0].upper() + first.title[1:] + f" ({first.unit})" * bool(first.unit)
        return Chart(
            "Test accuracy", across, "Accuracy", {x: (sweep.amounts, sweep.scores) for x, sweep in self.sweeps.items()}
        )

    def result(self, *claims: Claim, beside: "Comparison | None" = None, remark: str = "") -> Reproduction:
        parts = [self, *([beside] if beside else [])]
        return Reproduction(
            f"{protocol(self.bench)} {remark}".strip(),
            [x.table() for x in parts],
            list(claims),
            [x.chart() for x in parts],
        )


def protocol(bench: Workbench) -> str:
    return bench.pick(
        "A four-layer network at 24 px for 12 epochs, on about 2,000 training and 1,000 test pictures, with "
        "coarser sweeps. "
        "The study trains ResNet-18 at 224 px for 200 epochs, so only the order of the networks can be compared.",
        "ResNet-18 at 224 px for 200 epochs, with Adam and one cycle, scored with its last weights.",
    )
