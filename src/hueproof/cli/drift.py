import shlex
from pathlib import Path

from hueproof.cli.options import Json
from hueproof.cli.output import say, say_json
from hueproof.cli.reading import NO_READING, Reading


def drift(
    source: str,
    target: str,
    /,
    *,
    out: Path = Path("hueproof-drift"),
    json: Json = False,
    reading: Reading = NO_READING,
) -> None:
    """Say how the pictures of a new camera, light or scanner differ. It needs no model and no labels.

    Args:
        source: Pictures from the old camera: a folder, or any other data set.
        target: Pictures from the new one. Twenty are enough.
        out: The folder for report.html and drift.json.
    """
    import hueproof

    result = hueproof.drift(reading.open_pictures(source), reading.open_target(target), out=out)
    if json:
        say_json(result.to_json())
        return
    say(*result.findings, "", f"Report: {out / 'report.html'}")
    if result.evidence.cause == "chance":
        return
    source, target = (f"./{name}" if name.startswith("-") else name for name in (source, target))
    towards = ["--to", target] if result.evidence.cause == "camera" else []
    say("Next: " + shlex.join(["hueproof", "audit", "MODEL", source, *towards, *reading.arguments()]))
