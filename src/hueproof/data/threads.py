"""Decoding pictures on threads, in order and a little ahead of their use."""

import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import torch

from hueproof.errors import InputError

_CHUNK = 16  # pictures that a thread decodes at a time
_MOST_NAMED = 20  # broken pictures


def map_ahead[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], threads: int, ahead: int
) -> Iterator[Result]:
    """The results in order. While one is in use, the threads work on the next `ahead`."""
    pool = ThreadPoolExecutor(threads)
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def map_on_threads[Item, Result](
    function: Callable[[Item], Result], items: Iterator[Item], count: int
) -> Iterator[Result]:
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
    for results in map_ahead(work, chunks, threads, ahead=2 * threads):
        for result in results:
            if isinstance(result, InputError):
                broken.append(str(result))
            elif not broken:
                yield result
        if len(broken) >= _MOST_NAMED:
            break
    if broken:
        raise InputError(broken[0] if len(broken) == 1 else "these pictures cannot be read:\n  " + "\n  ".join(broken))
