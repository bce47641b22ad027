"""Measuring how much a model leans on colour."""

from hueproof.auditing.audit import audit
from hueproof.auditing.results import AuditResult

__all__ = ["AuditResult", "audit"]
