import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from hueproof.cli.options import Data, Device, Json, Typed, typed
from hueproof.cli.output import percent, say, say_json, say_table
from hueproof.cli.reading import NO_READING, Reading
from hueproof.settings import Method, Settings

if TYPE_CHECKING:
    from hueproof.training import Run

Out = Annotated[Path, Parameter(help="The run's folder, which must be new or empty.")]
To = Annotated[str | None, Parameter(help="Unlabelled pictures from where the model will be used, to train towards.")]
Resume = Annotated[bool, Parameter(help="Go on with an interrupted run, with its stored settings.", show_default=False)]
Config = Annotated[Path | None, Parameter(help="A TOML file of settings. Options override it.")]

_BALANCED = "balanced accuracy"
_MOST_TRAINING_GROUPS = 10


@Parameter(name="*", group="Settings", negative=None)
@dataclasses.dataclass(frozen=True, kw_only=True)
class _Settings(Settings, Typed):
    __doc__ = Settings.__doc__


def _say_groups(run: Run) -> None:
    """The training groups, which may be hundreds, are left to the report."""
    rows = [
        [split, name, str(figures["pictures"]), percent(figures["score"])]
        + [percent(figures.get(_BALANCED))] * bool(run.accuracy)
        for split, groups in run.group_scores.items()
        for name, figures in groups.items()
        if split != "train" or len(groups) <= _MOST_TRAINING_GROUPS
    ]
    if rows:
        header = ["split", str(run.settings.by), "pictures", run.metric] + [_BALANCED] * bool(run.accuracy)
        say_table(header, rows, left=2)


def say_run(run: Run, json: bool) -> None:
    if json:
        fields = {name: value for name, value in run.to_json().items() if name != "confusions"}
        say_json({"run": str(run.folder), **fields})
        return
    for warning in run.warnings:
        say(warning)
    lines = {"Accuracy" if run.accuracy else run.metric: run.scores}
    for name in (_BALANCED, "majority baseline"):
        lines[name.capitalize()] = {split: figures[name] for split, figures in run.figures.items() if name in figures}
    lines["Nearest neighbours"] = run.knn_accuracy
    for title, scores in lines.items():
        if scores:
            say(f"{title}: " + ", ".join(f"{split} {percent(score)}" for split, score in scores.items()))
    _say_groups(run)
    say(f"Model: {run.folder}", f"Report: {run.folder / 'report.html'}")


def train(
    data: Data,
    /,
    *,
    out: Out,
    to: To = None,
    resume: Resume = False,
    config: Config = None,
    device: Device = None,
    json: Json = False,
    settings: _Settings | None = None,
    reading: Reading = NO_READING,
) -> None:
    """Train a classifier, or a segmenter if the data has masks."""
    import hueproof

    target = None if to is None else reading.open_target(to)
    run = hueproof.train(
        reading.open(data), out, to=target, resume=resume, config=config, device=device, **typed(settings)
    )
    say_run(run, json)


def pretrain(
    data: Data,
    /,
    *,
    method: Annotated[Method, Parameter(help="The contrastive objective.")],
    out: Out,
    to: To = None,
    resume: Resume = False,
    config: Config = None,
    device: Device = None,
    json: Json = False,
    settings: _Settings | None = None,
    reading: Reading = NO_READING,
) -> None:
    """Learn embeddings without labels."""
    import hueproof

    target = None if to is None else reading.open_target(to)
    run = hueproof.pretrain(
        reading.open(data), out, method, to=target, resume=resume, config=config, device=device, **typed(settings)
    )
    say_run(run, json)
