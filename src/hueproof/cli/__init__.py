"""The command line. Commands import the library only when they run, so that help is quick."""

import contextlib
import io
import os
import sys
from collections.abc import Callable, Sequence
from typing import Any

from cyclopts import App, CycloptsError, Parameter

from hueproof import __version__
from hueproof.cli import (
    audit,
    boundaries,
    colors,
    compare,
    demo,
    drift,
    export,
    harden,
    models,
    predict,
    reproduce,
    train,
)
from hueproof.cli.output import complain, showing_progress
from hueproof.errors import InputError

BAD_INPUT = 2
INTERRUPTED = 130
PIPE_CLOSED = 141

app = App(
    name="hueproof",
    help="See how much a vision model leans on colour, and make models that keep working when colour shifts.",
    version=__version__,
    help_format="plaintext",
    default_parameter=Parameter(negative=()),
)
_COMMANDS: list[Callable[..., Any]] = [
    demo.demo, drift.drift, audit.audit, harden.harden, train.train, train.pretrain, predict.predict, compare.compare,
    export.export, reproduce.reproduce, models.models,
]  # fmt: skip
for _place, _command in enumerate(_COMMANDS):
    app.command(_command, sort_key=_place)
app.command(colors.app)
app.command(boundaries.app)


def main(arguments: Sequence[str] | None = None) -> None:
    # PyTorch then asks Linux for huge pages. A large model otherwise spends a third of its time on page faults.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        command, given, _ = app.parse_args(arguments, exit_on_error=False, print_error=False)
        with showing_progress() if command.__module__.startswith(__name__) else contextlib.nullcontext():
            status = command(*given.args, **given.kwargs)
    except BrokenPipeError:  # the reader, such as `head`, has what it wants
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = PIPE_CLOSED
    except (CycloptsError, InputError, OSError) as error:
        complain(str(error))
        status = BAD_INPUT
    except KeyboardInterrupt:
        complain("interrupted")
        status = INTERRUPTED
    if status:
        sys.exit(status)
