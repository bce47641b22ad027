"""How much work an audit does when it is not told. That depends on the models and their device, never on a clock."""

from collections.abc import Sequence
from dataclasses import dataclass

from hueproof.auditing.probes import COARSE, FINE, SPARSE, Probes

# Work is counted in multiply-adds of a CPU. A call is one picture through every model.
_DEFAULT_AUDIT = 2.4e13  # the most that it spends: up to about four minutes of two cores
_NAMED_PROBES = 1.2e13
_NEGLIGIBLE = 2e12  # so little that a search would save no time worth having
_SHARE_BESIDE_A_TARGET = 0.4  # the forecast needs the rest

_FEWEST_PICTURES = 50
_FEWEST_SEARCHED = 4
_MOST_PICTURES = 2000  # in a default audit
_UNSHIFTED_SHARE = 0.4  # of the calls, when they are scarce
_WHOLE_SET_SHARE = 0.8  # a score on the whole set can be compared with published ones, which is worth more
_SEARCH_SHARE = 0.65  # of the calls that are left
_SEARCH_CALLS = 1400
_FEWEST_SPARE_CALLS = 70
_FEWEST_THOROUGH_PICTURES = 200
_MOST_EXAMPLES = 12
_CALLS_FOR_AN_EXAMPLE = 80


@dataclass(frozen=True)
class Search:
    """What a search may spend.

    Attributes:
        calls: For picking the worst condition.
        fresh_pictures: For measuring it.
        thorough_pictures: For every condition, if no clear harm was found. It is 0 if too few are affordable.
    """

    calls: int
    fresh_pictures: int
    thorough_pictures: int


@dataclass(frozen=True)
class Effort:
    """Without a `search`, every condition is run on every picture. `examples` are drawn in the report."""

    pictures: int
    detail: int = FINE
    search: Search | None = None
    examples: int = _MOST_EXAMPLES


def choose_effort(
    probes: Probes, costs: Sequence[float], available: int, limit: int | None, *, has_target: bool = False
) -> Effort:
    """The effort for models of these costs, with `available` pictures to draw from."""
    share = _SHARE_BESIDE_A_TARGET if has_target else 1
    price = sum(costs)
    if not probes.by_default:
        affordable = int(share * _NAMED_PROBES / price / (1 + len(probes.plan().conditions))) // 10 * 10
        return Effort(min(available, limit or max(_FEWEST_PICTURES, affordable)))

    calls = int(share * _DEFAULT_AUDIT / price)
    usual = max(_FEWEST_PICTURES, min(_MOST_PICTURES, int(_UNSHIFTED_SHARE * calls)))
    if available <= min(_MOST_PICTURES, _WHOLE_SET_SHARE * calls):
        usual = available
    pictures = min(available, limit or usual)
    spare = max(_FEWEST_SPARE_CALLS, calls - min(pictures, usual))
    examples = min(_MOST_EXAMPLES, max(2, calls // _CALLS_FOR_AN_EXAMPLE))
    negligible = int(_NEGLIGIBLE / price)
    search_calls = min(max(_SEARCH_CALLS, negligible), int(_SEARCH_SHARE * spare))

    if pictures * len(probes.plan(FINE).conditions) <= negligible:
        return Effort(pictures, FINE)
    detail = COARSE if search_calls >= _SEARCH_CALLS // 2 else SPARSE
    plan = probes.plan(detail)
    complete_calls = pictures * len(plan.conditions)
    if pictures < _FEWEST_SEARCHED or complete_calls <= min(spare, search_calls + pictures):
        return Effort(pictures, detail, examples=examples)
    # A limit beyond the usual number of pictures asks for a closer measurement, whatever the budget.
    fresh_pictures = pictures if pictures > usual else spare - search_calls
    thorough_pictures = min(pictures, max(0, spare - search_calls - pictures) // max(1, len(plan.judged)))
    if has_target or thorough_pictures < min(pictures, _FEWEST_THOROUGH_PICTURES):
        thorough_pictures = 0
    return Effort(pictures, detail, Search(search_calls, fresh_pictures, thorough_pictures), examples)
