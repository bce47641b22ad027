"""`hueproof.audit`."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from hueproof import auditing, processes
from hueproof.auditing.matching import ClassMap
from hueproof.data import DataLike
from hueproof.errors import InputError
from hueproof.files import PathLike, prepare_folder
from hueproof.models import ModelLike
from hueproof.models.store import DESCRIPTION
from hueproof.reporting.audit import write_audit
from hueproof.training.run import RECORD


def report_folder(out: PathLike) -> Path:
    if Path(out, DESCRIPTION).exists() or Path(out, RECORD).exists():
        raise InputError(f"{out} is a run, and has a report of its own; choose another folder")
    return prepare_folder(out)


class Audit(auditing.AuditResult):
    """An audit's result, which can write its report."""

    def save(self, out: PathLike) -> Path:
        """Write `report.html` and `audit.json` into a folder, and return the page's path."""
        return processes.on_main(lambda: write_audit(self, report_folder(out)))


def audit(
    model: ModelLike,
    data: DataLike,
    *,
    probes: str | Iterable[str] | None = None,
    limit: int | None = None,
    steps: int | None = None,
    split: str | None = None,
    seed: int = 0,
    class_map: ClassMap | None = None,
    restrict: bool = False,
    masks: PathLike | None = None,
    segmenter: str | None = None,
    beside: Sequence[ModelLike] = (),
    reference: ModelLike | None = None,
) -> Audit:
    """Measure how a model's answers change when colour shifts.

    Args:
        model: Anything that `load` opens, or a callable from sRGB (B, 3, H, W) in [0, 1] to scores.
        data: Anything that `load_data` opens. Without matching labels, the scores are agreement with the model itself.
        probes: Names, or `"all"`. By default, those that matter most.
        limit: How many pictures to draw. By default, as many as take a few minutes.
        steps: Points in each sweep.
        split: By default test, or else validation.
        seed: Picks the sample.
        class_map: From the data's class names to the model's names or numbers: a mapping, or a JSON or CSV file.
        restrict: Let only the matched outputs compete.
        masks: A folder of object masks, for the silhouette probe.
        segmenter: A Hugging Face segmentation model to make the masks.
        beside: More models to audit on the same pictures.
        reference: One more model, and the gap set: pictures that it gets right and all others get wrong alike.
    """
    sampling = {"limit": limit, "steps": steps, "split": split, "seed": seed}
    matching = {"class_map": class_map, "restrict": restrict, "masks": masks, "segmenter": segmenter}
    result = auditing.audit(model, data, probes=probes, beside=beside, reference=reference, **sampling, **matching)  # type: ignore[arg-type]
    return Audit(**vars(result))
