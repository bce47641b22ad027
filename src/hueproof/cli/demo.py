from pathlib import Path

from hueproof.cli.audit import say_scores
from hueproof.cli.options import Json
from hueproof.cli.output import say, say_json


def demo(*, out: Path = Path("hueproof-demo"), json: Json = False) -> None:
    """Mend a model for a new camera, and compare plain and equivariant networks. It needs no download.

    Args:
        out: The folder for the reports.
    """
    import hueproof

    result = hueproof.demo(out)
    if json:
        say_json({**result.to_json(), "story": result.story})
    else:
        say(*result.story, f"Report: {out / 'camera.html'}", "", "Four networks learned digits in one hue:")
        say_scores([result, *result.beside])
        say("", f"Report: {out / 'report.html'}")
