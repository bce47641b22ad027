"""A hardened model's report as a page and as JSON."""

from pathlib import Path
from typing import Any

from hueproof.auditing.results import to_json
from hueproof.files import write_json, write_text
from hueproof.hardening import HardeningReport
from hueproof.reporting import audit_figures
from hueproof.reporting.drift import drift_values
from hueproof.reporting.page import drawing, render_page

PAGE = "report.html"
DOCUMENT = "hardening.json"


def hardening_json(report: HardeningReport) -> dict[str, Any]:
    return {**to_json(report), "drift": report.drift and report.drift.to_json()}


def hardening_page(report: HardeningReport, title: str) -> str:
    with drawing():
        swept = report.before.sweeps if report.before else ()
        return render_page(
            "hardening.html",
            title=title,
            report=report,
            sweeps=[audit_figures.sweep_figure([report.before, report.after], name) for name in swept],
            shown=report.drift and drift_values(report.drift),
        )


def write_hardening(report: HardeningReport, folder: Path, title: str) -> None:
    write_text(folder / PAGE, hardening_page(report, title))
    write_json(folder / DOCUMENT, hardening_json(report))
