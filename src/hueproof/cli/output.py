"""Results on standard output; progress, notes and errors on standard error. Users' text is never taken as markup."""

import contextlib
import json
import logging
import os
import sys
import time
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any, TextIO

from hueproof import progress

_SECONDS_BETWEEN_LINES = 10  # when standard error is a file
_results: ContextVar[TextIO] = ContextVar("results")


def _is_main() -> bool:
    return os.environ.get("RANK", "0") == "0"


def _printable(text: str) -> str:
    return "".join(
        character if character.isprintable() or character == "\n" else repr(character)[1:-1] for character in text
    )


def say(*lines: str) -> None:
    if _is_main():
        print(_printable("\n".join(lines)), file=_results.get())


def note(text: str) -> None:
    if _is_main():
        print(_printable(text), file=sys.stderr)


def complain(text: str) -> None:
    print(f"hueproof: {_printable(text)}", file=sys.stderr)


def say_json(document: Any) -> None:
    say(json.dumps(document, indent=2, allow_nan=False))


def say_table(header: Sequence[str], rows: Iterable[Sequence[str]], left: int = 1) -> None:
    """The first `left` columns are text, and the others numbers."""
    table = [header, *rows]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for row in table:
        cells = [
            cell.ljust(width) if n < left else cell.rjust(width)
            for n, (cell, width) in enumerate(zip(row, widths, strict=True))
        ]
        say("  ".join(cells).rstrip())


def percent(fraction: float | None) -> str:
    return "-" if fraction is None else f"{fraction:.1%}"


@contextlib.contextmanager
def _bar(title: str, total: int) -> Iterator[progress.Advance]:
    from rich import progress as bars
    from rich.console import Console

    name, status_text = (
        bars.TextColumn(text, markup=False) for text in ("{task.description}", "{task.fields[status]}")
    )
    columns = name, bars.BarColumn(20), bars.TaskProgressColumn(), bars.TimeRemainingColumn(), status_text
    with bars.Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=2) as shown:
        identity = shown.add_task(_printable(title), total=total, status="")
        yield lambda steps=1, status=None: shown.update(
            identity, advance=steps, **({"status": status} if status else {})
        )


@contextlib.contextmanager
def _lines(title: str, total: int) -> Iterator[progress.Advance]:
    done, last, latest = 0, time.monotonic(), ""

    def advance(steps: int = 1, status: str | None = None) -> None:
        nonlocal done, last, latest
        done, latest = done + steps, f" ({status})" if status else latest
        if time.monotonic() - last > _SECONDS_BETWEEN_LINES or (status and done == total):
            last = time.monotonic()
            note(f"{title}: {done / total:.0%}{latest}")

    yield advance


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        note(record.getMessage())


@contextlib.contextmanager
def showing_progress() -> Iterator[None]:
    """Whatever a model or a library prints goes to standard error too, so that standard output holds only results."""
    showing = progress.display.set(_bar if sys.stderr.isatty() and _is_main() else _lines)
    diverting, handler = _results.set(sys.stdout), _Notes()
    progress.log.setLevel(logging.INFO)
    progress.log.addHandler(handler)
    try:
        with warnings.catch_warnings(), contextlib.redirect_stdout(sys.stderr):
            warnings.filterwarnings("ignore", "Image size .* exceeds limit")  # our own limit is checked instead
            yield
    finally:
        progress.log.removeHandler(handler)
        progress.display.reset(showing)
        _results.reset(diverting)
