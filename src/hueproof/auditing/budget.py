"""How many pictures and steps an audit takes when it is not told. The choice depends on the model, never on a clock."""

from collections.abc import Sequence

import torch

from hueproof.auditing.probes import Plan, make_plan
from hueproof.color import ColorAction
from hueproof.errors import InputError
from hueproof.framing import Framing
from hueproof.models import Model, cost

_MULTIPLY_ADDS = 1.2e13  # about three minutes of two CPU cores
_ACCELERATOR_FACTOR = 30
_FEWEST_PICTURES = 50
_ENOUGH_PICTURES = 300  # with fewer, the default hue sweep gives up steps to gain pictures


def pass_cost(model: Model, framing: Framing) -> float:
    """Multiply-adds for one picture, with an allowance for handling it. An opaque model is taken for a ResNet-18."""
    pixels = framing.size[0] * framing.size[1]
    counted = cost(model, framing.size).multiply_adds if next(model.network.parameters(), None) is not None else 0
    return (counted or 36_000 * pixels) + 1000 * pixels + 2e6


def plan_within_budget(
    probes: Sequence[str], by_default: bool, steps: int | None, available: int, price: float, device: torch.device
) -> tuple[Plan, int]:
    """The plan, and how many pictures it can afford at `price` for each pass."""
    if steps is not None and not 2 <= steps <= 1000:
        raise InputError(f"steps must be from 2 to 1000, not {steps}")
    budget = _MULTIPLY_ADDS * (1 if device.type == "cpu" else _ACCELERATOR_FACTOR)

    def planned(coarse: bool) -> tuple[Plan, int]:
        def steps_for(action: ColorAction) -> int:
            if steps or not by_default:
                return steps or action.steps
            if action.name == "hue":
                return 13 if coarse else action.steps
            return 3 if coarse and not action.periodic else 5

        plan = make_plan(probes, steps_for)
        return plan, max(_FEWEST_PICTURES, int(budget / price / len(plan.conditions)) // 10 * 10)

    plan, affordable = planned(coarse=False)
    return (plan, affordable) if affordable >= min(available, _ENOUGH_PICTURES) else planned(coarse=True)
