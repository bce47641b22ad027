"""Progress and notes. The library only announces them; the command line shows them."""

import contextlib
import logging
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Protocol

log = logging.getLogger("hueproof")


class Advance(Protocol):
    def __call__(self, steps: int = 1, status: str | None = None) -> None: ...


@contextlib.contextmanager
def _silent(title: str, total: int) -> Iterator[Advance]:
    yield lambda steps=1, status=None: None


Display = Callable[[str, int], contextlib.AbstractContextManager[Advance]]
display: ContextVar[Display] = ContextVar("display", default=_silent)


def task(title: str, total: int) -> contextlib.AbstractContextManager[Advance]:
    """A stretch of work of `total` steps: `with task("Decoding", 100) as advance: ... advance()`."""
    return display.get()(title, total)
