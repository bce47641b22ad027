"""Making a frozen model invariant to colour shifts, from unlabelled pictures."""

from hueproof.hardening.finetune import finetune
from hueproof.hardening.fit import actions_undone, fit_front, parse_targets

__all__ = ["actions_undone", "finetune", "fit_front", "parse_targets"]
