"""`hueproof.audit`."""

from pathlib import Path

from hueproof import auditing, processes
from hueproof.errors import InputError
from hueproof.files import PathLike, prepare_folder
from hueproof.reporting.audit import write_audit
from hueproof.training.run import holds_run
from hueproof.workflows.joining import then


def report_folder(out: PathLike) -> Path:
    if holds_run(Path(out)):
        raise InputError(f"{out} is a run, and has a report of its own; choose another folder")
    return prepare_folder(out)


class Audit(auditing.AuditResult):
    """An audit's result, which can write its report."""

    def save(self, out: PathLike) -> Path:
        """Write `report.html` and `audit.json` into a folder, and return the page's path."""
        return processes.on_main(lambda: write_audit(self, report_folder(out)))


audit = then(auditing.audit, lambda result: Audit(**vars(result)))
