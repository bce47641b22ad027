"""Camelyon17 as WILDS publishes it: `metadata.csv` beside a folder of `patches`."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from hueproof.data.pictures import LeftOut, Pictures
from hueproof.data.reading import leave_out
from hueproof.data.sources import Files
from hueproof.data.tables import read_table
from hueproof.errors import InputError

_COLUMNS = "patient", "node", "xcoord", "ycoord", "tumor", "center", "split"
_HELD_OUT = {1: "validation", 2: "test"}  # by hospital


def is_camelyon(folder: Path) -> bool:
    return (folder / "metadata.csv").is_file() and any(folder.glob("patches/patient_*_node_*"))


def _pictures(rows: list[tuple[Path, int, dict[str, str]]]) -> Pictures:
    paths, labels, groups = zip(*rows, strict=True)
    columns = {name: np.array([row[name] for row in groups], object) for name in groups[0]}
    return replace(Pictures.numbered(Files(paths), labels, ("normal", "tumour")), columns=columns)


def read_camelyon(folder: Path, left_out: LeftOut) -> dict[str, Pictures]:
    """Three hospitals train, a fourth validates and a fifth tests, so that each split has other stains."""
    table = folder / "metadata.csv"
    splits: dict[str, list[tuple[Path, int, dict[str, str]]]] = {}
    for line, row in read_table(table, {name: [name] for name in _COLUMNS}, _COLUMNS):
        if not all(cell.isdecimal() for cell in row.values()):
            raise InputError(f"{table}, line {line}: every column must hold a whole number")
        patient, node, x, y, tumour, hospital, held = (int(row[name]) for name in _COLUMNS)
        slide = f"patient_{patient:03}_node_{node}"
        path = folder / "patches" / slide / f"patch_{slide}_x_{x}_y_{y}.png"
        if held and hospital not in _HELD_OUT:
            leave_out(left_out, "patches that WILDS holds back from the training hospitals", [path.name])
        else:
            splits.setdefault(_HELD_OUT.get(hospital, "train"), []).append(
                (path, tumour, {"center": str(hospital), "patient": str(patient), "slide": slide})
            )
    return {name: _pictures(rows) for name, rows in splits.items()}
