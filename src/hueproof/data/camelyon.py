"""Camelyon17 as WILDS publishes it: `metadata.csv` beside a folder of `patches`."""

from pathlib import Path

from hueproof.data.pictures import LeftOut, Pictures
from hueproof.data.reading import leave_out
from hueproof.data.sources import Files
from hueproof.data.tables import read_table
from hueproof.errors import InputError

_COLUMNS = "patient", "node", "xcoord", "ycoord", "tumor", "center", "split"
_HELD_OUT = {1: "validation", 2: "test"}  # by hospital


def is_camelyon(folder: Path) -> bool:
    return (folder / "metadata.csv").is_file() and any(folder.glob("patches/patient_*_node_*"))


def read_camelyon(folder: Path, left_out: LeftOut) -> dict[str, Pictures]:
    """Three hospitals train, a fourth validates and a fifth tests, so that each split has other stains."""
    table, splits = folder / "metadata.csv", dict[str, list[tuple[Path, int]]]()
    for line, row in read_table(table, {name: [name] for name in _COLUMNS}, _COLUMNS):
        if not all(cell.isdecimal() for cell in row.values()):
            raise InputError(f"{table}, line {line}: every column must hold a whole number")
        patient, node, x, y, tumour, hospital, held = (int(row[name]) for name in _COLUMNS)
        slide = f"patient_{patient:03}_node_{node}"
        path = folder / "patches" / slide / f"patch_{slide}_x_{x}_y_{y}.png"
        if held and hospital not in _HELD_OUT:
            leave_out(left_out, "patches that WILDS holds back from the training hospitals", [path.name])
        else:
            splits.setdefault(_HELD_OUT.get(hospital, "train"), []).append((path, tumour))
    return {
        name: Pictures.numbered(Files([path for path, _ in rows]), [label for _, label in rows], ("normal", "tumour"))
        for name, rows in splits.items()
    }
