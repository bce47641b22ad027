import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from hueproof.cli.options import Data, Json, Typed, typed
from hueproof.cli.output import percent, say, say_json
from hueproof.settings import Method, Settings

if TYPE_CHECKING:
    from hueproof.training import Run

Out = Annotated[Path, Parameter(help="The run's folder, which must be new or empty.")]
Resume = Annotated[bool, Parameter(help="Go on with an interrupted run, with its stored settings.", show_default=False)]
Config = Annotated[Path | None, Parameter(help="A TOML file of settings. Options override it.")]


@Parameter(name="*", group="Settings", negative=None)
@dataclasses.dataclass(frozen=True, kw_only=True)
class _Settings(Settings, Typed):
    __doc__ = Settings.__doc__


def say_run(run: "Run", json: bool) -> None:
    if json:
        say_json({"run": str(run.folder), **{key: x for key, x in run.to_json().items() if key != "confusions"}})
        return
    for title, scores in (("Accuracy", run.accuracy), ("Nearest neighbours", run.knn_accuracy)):
        if scores:
            say(f"{title}: " + ", ".join(f"{split} {percent(score)}" for split, score in scores.items()))
    say(f"Model: {run.folder}", f"Report: {run.folder / 'report.html'}")


def train(
    data: Data,
    /,
    *,
    out: Out,
    resume: Resume = False,
    config: Config = None,
    json: Json = False,
    settings: _Settings | None = None,
) -> None:
    """Train a classifier, with any colour symmetry."""
    import hueproof

    say_run(hueproof.train(data, out, resume=resume, config=config, **typed(settings)), json)


def pretrain(
    data: Data,
    /,
    *,
    method: Annotated[Method, Parameter(help="The contrastive objective.")],
    out: Out,
    resume: Resume = False,
    config: Config = None,
    json: Json = False,
    settings: _Settings | None = None,
) -> None:
    """Learn embeddings without labels."""
    import hueproof

    say_run(hueproof.pretrain(data, out, method, resume=resume, config=config, **typed(settings)), json)
