"""Decoding pictures on threads, in order and a little ahead of their use."""

import itertools
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import torch

from hueproof.errors import InputError

Item = TypeVar("Item")
Result = TypeVar("Result")

_CHUNK = 16  # pictures that a thread decodes at a time
_MOST_NAMED = 20  # broken pictures


def map_on_threads(function: Callable[[Item], Result], items: Iterator[Item], count: int) -> Iterator[Result]:
    """The results for `count` items, on as many threads as PyTorch uses.

    At the first `InputError` the results stop. The other items are still tried, so that one error can name several.
    """

    def work(chunk: list[Item]) -> list[Result | InputError]:
        results: list[Result | InputError] = []
        for item in chunk:
            try:
                results.append(function(item))
            except InputError as error:
                results.append(error)
        return results

    threads = torch.get_num_threads()
    size = max(1, min(_CHUNK, count // (4 * threads)))
    chunks = iter(lambda: list(itertools.islice(items, size)), [])
    broken: list[str] = []
    with ThreadPoolExecutor(threads) as pool:
        pending: deque[Future[list[Result | InputError]]] = deque()
        while len(broken) < _MOST_NAMED:
            pending.extend(pool.submit(work, chunk) for chunk in itertools.islice(chunks, 2 * threads - len(pending)))
            if not pending:
                break
            for result in pending.popleft().result():
                if isinstance(result, InputError):
                    broken.append(str(result))
                elif not broken:
                    yield result
    if broken:
        raise InputError(broken[0] if len(broken) == 1 else "these pictures cannot be read:\n  " + "\n  ".join(broken))
