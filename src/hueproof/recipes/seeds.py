"""One result from a recipe's results for several seeds. Their spread decides what chance could explain."""

import dataclasses
import math
import statistics
from collections.abc import Sequence

import numpy as np
from scipy.special import stdtrit

from hueproof.reporting.reproduction import Cell, Chart, Claim, Line, Reproduction, Table


def _mean_cell(cells: Sequence[Cell]) -> Cell:
    known = [cell for cell in cells if cell is not None]
    return statistics.mean(known) if known else None


def _mean_table(tables: Sequence[Table]) -> Table:
    def mean_row(name: str) -> list[Cell]:
        return [_mean_cell(cells) for cells in zip(*(table.rows[name] for table in tables), strict=True)]

    return dataclasses.replace(tables[0], rows={name: mean_row(name) for name in tables[0].rows})


def _mean_line(lines: Sequence[Line]) -> Line:
    """Curves that do not share their x values, such as ROC curves, are shown for the first seed."""
    across, _ = lines[0]
    if any(list(other) != list(across) for other, _ in lines):
        return lines[0]
    return across, np.mean([up for _, up in lines], 0).tolist()


def _mean_chart(charts: Sequence[Chart]) -> Chart:
    lines = {name: _mean_line([chart.lines[name] for chart in charts]) for name in charts[0].lines}
    return dataclasses.replace(charts[0], lines=lines)


def judged(claims: Sequence[Claim]) -> Claim:
    """The mean lead, with half of its 95% interval by Student's t. One seed has no spread, and so settles nothing."""
    leads = [claim.lead for claim in claims]
    noise = None
    if len(leads) > 1:
        over_seeds = float(stdtrit(len(leads) - 1, 0.975)) * statistics.stdev(leads) / math.sqrt(len(leads))
        noise = max(over_seeds, *(claim.noise or 0 for claim in claims))
    return dataclasses.replace(claims[0], lead=statistics.fmean(leads), noise=noise, leads=leads)


def over_seeds(results: Sequence[Reproduction]) -> Reproduction:
    return dataclasses.replace(
        results[0],
        tables=[_mean_table(each) for each in zip(*(result.tables for result in results), strict=True)],
        charts=[_mean_chart(each) for each in zip(*(result.charts for result in results), strict=True)],
        claims=[judged(each) for each in zip(*(result.claims for result in results), strict=True)],
    )
