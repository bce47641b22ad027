from pathlib import Path

from hueproof.cli.audit import say_scores
from hueproof.cli.options import Json
from hueproof.cli.output import say, say_json


def demo(*, out: Path = Path("hueproof-demo"), json: Json = False) -> None:
    """Train plain and equivariant networks on coloured digits, and audit them. It needs no download.

    Args:
        out: The folder for the report.
    """
    import hueproof

    result = hueproof.demo(out)
    if json:
        say_json(result.to_json())
    else:
        say_scores([result, *result.beside])
        say("", f"Report: {out / 'report.html'}")
