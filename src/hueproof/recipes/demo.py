"""The demo: four small networks learn digits in one set of colours, and meet them in all others."""

import tempfile
from pathlib import Path
from typing import Any

from hueproof.data import coloured_digits
from hueproof.files import PathLike
from hueproof.files import prepare_folder as report_folder
from hueproof.reporting.audit import write_audit
from hueproof.training import train
from hueproof.workflows.auditing import Audit, audit

_SHARED: dict[str, Any] = {"model": "cnn4", "epochs": 6, "batch_size": 32, "learning_rate": 0.005, "score_every": 6}
_NETWORKS: dict[str, dict[str, Any]] = {
    "plain": {"width": 16},
    "plain + hue jitter": {"width": 16, "hue_jitter": 180},
    "equivariant to 3 hues": {"width": 14, "symmetry": "hue3"},
    "invariant to every hue": {"width": 16, "symmetry": "hue"},
}


def demo(out: PathLike = "hueproof-demo") -> Audit:
    """Train and audit the four networks, and write `report.html` and `audit.json` into `out`. It needs no download."""
    folder, digits, models = report_folder(out), coloured_digits(), []
    with tempfile.TemporaryDirectory() as runs:
        for number, (name, settings) in enumerate(_NETWORKS.items()):
            models.append(train(digits, Path(runs, str(number)), **_SHARED, **settings).model.replace(name=name))
    result = audit(models[0], digits, probes="hue", beside=models[1:])
    lead = [
        "Four small networks learned handwritten digits in red ink on blue paper. "
        "Then the hue of the test pictures was turned."
    ]
    for each in (result, *result.beside):
        hue = each.sweeps["hue"]
        lead.append(
            f"{each.model.capitalize()}: {each.accuracy:.0%} right as trained, "
            f"{hue.mean:.0%} over all turns, {hue.worst:.0%} at the worst."
        )
    write_audit(result, folder, "What a change of hue does to a network", lead)
    return result
