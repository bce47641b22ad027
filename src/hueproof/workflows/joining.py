"""Adding a step from a higher layer to a function of a lower one."""

import functools
from collections.abc import Callable


def then[**P, A, B](work: Callable[P, A], finish: Callable[[A], B]) -> Callable[P, B]:
    """`finish(work(...))`, with the arguments and the documentation of `work`."""

    @functools.wraps(work)
    def joined(*args: P.args, **kwargs: P.kwargs) -> B:
        return finish(work(*args, **kwargs))

    return joined
