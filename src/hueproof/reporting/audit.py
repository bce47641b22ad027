"""An audit as a page and as JSON."""

from collections.abc import Sequence
from pathlib import Path

from hueproof.auditing.results import AuditResult
from hueproof.files import PathLike, write_json, write_text
from hueproof.reporting import audit_figures
from hueproof.reporting.drift import drift_values
from hueproof.reporting.page import drawing, render_page

PAGE = "report.html"
DOCUMENT = "audit.json"


def _is_partial(result: AuditResult) -> bool:
    return any(outcome.pictures < result.pictures for outcome in result.worst_of_each_probe().values())


def audit_page(result: AuditResult, title: str | None = None, lead: Sequence[str] | None = None) -> str:
    """One page that needs no other file. `lead` replaces the verdict and the findings."""
    results = [result, *result.beside]
    with drawing():
        return render_page(
            "audit.html",
            title=title or (f"Colour audit of {result.model}" if len(results) == 1 else "Colour audit"),
            lead=lead,
            results=results,
            figures=audit_figures,
            drift_values=drift_values,
            is_partial=_is_partial,
            notes=list(dict.fromkeys(note for each in results for note in each.notes)),
        )


def write_audit(
    result: AuditResult, folder: PathLike, title: str | None = None, lead: Sequence[str] | None = None
) -> Path:
    """Write the page and the JSON into a folder that the caller has claimed, and return the page's path."""
    page = Path(folder) / PAGE
    write_text(page, audit_page(result, title, lead))
    write_json(page.with_name(DOCUMENT), result.to_json())
    return page
