"""`hueproof.audit`."""

from pathlib import Path

from hueproof import auditing, processes
from hueproof.files import PathLike
from hueproof.outputs import output_folder
from hueproof.reporting.audit import audit_page, write_audit
from hueproof.reporting.page import notebook_frame
from hueproof.workflows.joining import then

KIND = "audit"


class Audit(auditing.AuditResult):
    """An audit's result, which can write its report, and shows it in a notebook."""

    def save(self, out: PathLike) -> Path:
        """Write `report.html` and `audit.json` into a folder that is new, empty or an audit's. Returns the page."""
        with output_folder(out, KIND, self.inputs) as stage:
            page = processes.on_main(lambda: write_audit(self, stage))
        return stage.parent / page.name

    def _repr_html_(self) -> str:
        return notebook_frame(audit_page(self), "Colour audit")


audit = then(auditing.audit, lambda result: Audit(**vars(result)))
