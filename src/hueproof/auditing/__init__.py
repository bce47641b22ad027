"""Measuring how much a model leans on colour, and whether the shifts that it will meet harm it."""

from hueproof.auditing.audit import audit
from hueproof.auditing.results import AuditResult

__all__ = ["AuditResult", "audit"]
