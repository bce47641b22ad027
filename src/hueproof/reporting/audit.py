"""An audit as a page and as JSON."""

from collections.abc import Sequence
from pathlib import Path

from hueproof.auditing.results import AuditResult
from hueproof.files import PathLike, prepare_folder, write_json
from hueproof.reporting import audit_figures
from hueproof.reporting.page import drawing, write_page

PAGE, DOCUMENT = "report.html", "audit.json"


def write_audit(
    result: AuditResult, out: PathLike, title: str | None = None, lead: Sequence[str] | None = None
) -> Path:
    """Returns the page's path. `lead` replaces the opening sentences."""
    folder, results = prepare_folder(out), [result, *result.beside]
    write_json(folder / DOCUMENT, result.to_json())
    with drawing():
        return write_page(
            folder / PAGE,
            "audit.html",
            title=title or (f"Colour audit of {result.model}" if len(results) == 1 else "Colour audit"),
            lead=lead,
            results=results,
            sweeps={name: audit_figures.sweep_figure(results, name) for name in result.sweeps},
            figures=audit_figures,
            notes=list(dict.fromkeys(note for each in results for note in each.notes)),
        )
