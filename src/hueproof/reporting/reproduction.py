"""A reproduced experiment: its tables, charts and claims, as a page and as JSON."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from matplotlib.figure import Figure

from hueproof.files import write_json
from hueproof.reporting.page import drawing, line_style, new_figure, write_page

Cell = float | None
Line = tuple[Sequence[float], Sequence[float]]


def line_through(points: Iterable[tuple[float, float]]) -> Line:
    listed = list(points)
    return [x for x, _ in listed], [y for _, y in listed]


@dataclass
class Table:
    """A cell is None where there is no figure, as where the source gives none."""

    title: str
    columns: Sequence[str]
    rows: Mapping[str, Sequence[Cell]]
    style: str = ".1%"

    def texts(self) -> list[list[str]]:
        """Each row's name and cells, as they are shown."""
        return [
            [name, *("-" if cell is None else format(cell, self.style) for cell in row)]
            for name, row in self.rows.items()
        ]


@dataclass
class Chart:
    """Named lines, each as its x and its y values. `across` and `up` label the axes."""

    title: str
    across: str
    up: str
    lines: Mapping[str, Line]


@dataclass
class Claim:
    """A source's claim, and how it fared.

    Attributes:
        lead: By how much the measurement favours the claim, as the mean over seeds.
        noise: How much of that chance could explain. It is None after a single seed. A recipe sets it only where all
            seeds share a few test pictures, whose luck their spread cannot show.
        leads: Each seed's lead.
    """

    text: str
    lead: float
    noise: float | None = None
    style: str = ".1%"
    leads: Sequence[float] = ()

    @property
    def verdict(self) -> Literal["held", "failed", "cannot be told"]:
        if self.noise is None or abs(self.lead) <= self.noise:
            return "cannot be told"
        return "held" if self.lead > 0 else "failed"

    def __str__(self) -> str:
        chance = "from one seed" if self.noise is None else f"± {self.noise:{self.style}}"
        return f"{self.verdict.capitalize()}: {self.text} ({self.lead:+{self.style}} {chance})"


@dataclass
class Reproduction:
    """What a recipe found.

    Attributes:
        protocol: What was run, and how that differs from the source.
        tables: Our figures as means over the seeds, beside the source's where it gives any.
        claims: Whether each of the source's claims held.
        seed: The first seed.
        seeds: How many were run.
        report: The path of the page.
    """

    protocol: str
    tables: list[Table]
    claims: list[Claim]
    charts: list[Chart] = field(default_factory=list)
    name: str = ""
    source: str = ""
    scale: str = ""
    seed: int = 0
    seeds: int = 1
    hardware: str = ""
    report: str = ""

    def to_json(self) -> dict[str, Any]:
        claims = [dataclasses.asdict(claim) | {"verdict": claim.verdict} for claim in self.claims]
        return dataclasses.asdict(self) | {"claims": claims}


def _figure(chart: Chart) -> Figure:
    figure = new_figure(4.4, 3 + 0.22 * len(chart.lines))
    axes = figure.subplots()
    for index, (name, (across, up)) in enumerate(chart.lines.items()):
        marker = "o" if len(across) < 15 else None
        axes.plot(across, up, label=name, marker=marker, markersize=4, **line_style(index))
    axes.set(xlabel=chart.across, ylabel=chart.up)
    figure.legend(loc="outside lower center", handlelength=3)
    return figure


def write_reproduction(result: Reproduction, page: Path) -> None:
    """Write the page, and beside it the same as JSON."""
    write_json(page.with_suffix(".json"), result.to_json())
    with drawing():
        figures = [(chart.title, _figure(chart)) for chart in result.charts]
        write_page(page, "reproduction.html", title=f"Reproducing {result.name}", result=result, figures=figures)
