"""Whether to ship a hardened model, from pictures that it was neither fitted nor chosen on."""

from dataclasses import dataclass
from typing import Literal

from hueproof.tasks import AGREEMENT, Interval, Marks

Decision = Literal["ship", "do not ship", "cannot tell"]

_CLEAR_COST = 0.03  # a loss on unshifted pictures that is surely larger than this hurts,
_LARGE_COST = 0.10  # and one this large hurts however few the pictures are
_TOLERATED_COST = 0.06  # to ship, the loss must surely be smaller
_FEWEST_KEPT = 0.80  # of the original's answers, without labels
_SAFELY_KEPT = 0.88


@dataclass(frozen=True)
class Comparison:
    """The original and the hardened model on the same pictures."""

    title: str
    metric: str
    pictures: int
    before: float
    after: float
    gain_interval: Interval

    @classmethod
    def of(cls, title: str, before: Marks, after: Marks) -> Comparison:
        low, high = after.drop_interval(before)
        metric = f"balanced {before.task.metric}" if before.is_balanced else before.task.metric
        return cls(title, metric, len(after), before.score, after.score, (-high, -low))

    @property
    def gain(self) -> float:
        return self.after - self.before

    @property
    def is_clear_gain(self) -> bool:
        return self.gain_interval[0] > 0

    @property
    def is_clear_loss(self) -> bool:
        return self.gain_interval[1] < 0

    def __str__(self) -> str:
        low, high = (f"{100 * end:+.1f}".replace("-", "−") for end in self.gain_interval)
        return f"{self.title}, {self.metric} goes from {self.before:.1%} to {self.after:.1%} ({low} to {high} points)"


def hurts(unshifted: Comparison, kept: float) -> bool:
    """Without labels, `kept` decides: the share of the original's unshifted answers that the hardened model repeats."""
    if unshifted.metric == AGREEMENT:
        return kept < _FEWEST_KEPT
    return -unshifted.gain >= _LARGE_COST or -unshifted.gain_interval[1] > _CLEAR_COST


def is_affordable(unshifted: Comparison, kept: float) -> bool:
    if unshifted.metric == AGREEMENT:
        return kept - 1 / unshifted.pictures >= _SAFELY_KEPT
    return -unshifted.gain_interval[0] < _TOLERATED_COST or (unshifted.gain >= 0 and kept >= _SAFELY_KEPT)


def decide(shifted: Comparison, unshifted: Comparison | None, kept: float) -> tuple[Decision, str]:
    """The decision and its reason. `unshifted` is None if the source need not keep working."""
    if unshifted is not None and hurts(unshifted, kept):
        return "do not ship", f"it hurts: {unshifted}"
    if shifted.is_clear_loss:
        return "do not ship", str(shifted)
    if not shifted.is_clear_gain:
        return "cannot tell", f"{shifted}, which {shifted.pictures:,} pictures cannot tell from chance"
    if unshifted is not None and not is_affordable(unshifted, kept):
        return "cannot tell", f"{shifted}, but that may cost too much: {unshifted}"
    return "ship", str(shifted)
