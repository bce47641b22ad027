"""Making a frozen model keep working when colour shifts, from unlabelled pictures."""

from hueproof.hardening.harden import harden
from hueproof.hardening.plan import Plan
from hueproof.hardening.report import HardeningReport

__all__ = ["HardeningReport", "Plan", "harden"]
