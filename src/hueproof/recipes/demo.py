"""The demo: a model meets a new camera, and four networks that learned digits in one hue meet all others."""

import tempfile
from pathlib import Path
from typing import Any

from hueproof.data import coloured_digits
from hueproof.files import PathLike
from hueproof.outputs import output_folder
from hueproof.recipes.demo_camera import tell_camera_story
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


class Demo(Audit):
    """The audit of the four networks. `story` says what became of the model that met a new camera."""

    story: list[str]


def _compare_symmetries(folder: Path, scratch: Path) -> Audit:
    digits = coloured_digits()
    models = [
        train(digits, scratch / str(number), **_SHARED, **settings).model.replace(name=name)
        for number, (name, settings) in enumerate(_NETWORKS.items())
    ]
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


def demo(out: PathLike = "hueproof-demo") -> Demo:
    """Show `drift`, `audit` and `harden` on a new camera, and compare four networks under hue turns.

    It needs no download. The folder gets `camera.html` with the pictures and the model of the first part, and
    `report.html` and `audit.json` for the second.
    """
    with output_folder(out, "demo") as stage, tempfile.TemporaryDirectory() as scratch:
        story = tell_camera_story(stage, Path(scratch))
        result = Demo(**vars(_compare_symmetries(stage, Path(scratch))))
    result.story = story
    return result
