"""What counts as harm. A verdict rests on an interval, so that none is given without evidence."""

from typing import Literal

from hueproof.tasks import AGREEMENT, Interval

Verdict = Literal["harm", "no harm", "cannot tell"]

_MATTERS = 0.02  # a smaller loss is no harm, however certain
TOLERATED = 0.05  # "no harm" needs a loss that is surely smaller than this,
_TOLERATED_SHARE = 0.1  # and than this share of the score


def is_harm(drop: float, drop_interval: Interval, metric: str) -> bool:
    """Agreement can only fall, and some answers that change were wrong before. So more of it must be lost."""
    return drop >= _MATTERS and drop_interval[0] > (TOLERATED if metric == AGREEMENT else 0)


def judge(drop: float, drop_interval: Interval, unshifted: float, metric: str) -> Verdict:
    """The verdict on a loss from the `unshifted` score.

    >>> judge(0.01, (-0.02, 0.04), unshifted=0.8, metric="accuracy")
    'no harm'
    >>> judge(0.03, (-0.02, 0.08), unshifted=0.8, metric="accuracy")
    'cannot tell'
    """
    if is_harm(drop, drop_interval, metric):
        return "harm"
    tolerated = max(_MATTERS, min(TOLERATED, _TOLERATED_SHARE * unshifted))
    return "no harm" if drop_interval[1] < tolerated else "cannot tell"
