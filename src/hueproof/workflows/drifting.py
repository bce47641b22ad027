"""`hueproof.drift`."""

import contextlib
from dataclasses import dataclass

from hueproof import processes
from hueproof.data import DataLike, load_target
from hueproof.drifting import Drift, measure_drift
from hueproof.files import PathLike
from hueproof.outputs import output_folder
from hueproof.progress import log


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ShownDrift(Drift):
    """A drift that shows its report in a notebook."""

    def _repr_html_(self) -> str:
        from hueproof.reporting.drift import drift_page
        from hueproof.reporting.page import notebook_frame

        return notebook_frame(drift_page(self), "What changed")


def drift(source: DataLike, target: DataLike, *, out: PathLike | None = None) -> Drift:
    """Measure how the target's pictures differ from the source's. It needs neither a model nor labels.

    The result is a colour action: calling it makes source pictures look like the target, and its `inverse` undoes that.
    Its `description` and `findings` say what changed.

    Args:
        source: Pictures from the old camera, as anything that `load_data` opens. All splits are used.
        target: Pictures from the new one. Twenty are enough.
        out: A folder for `report.html` and `drift.json`.

    >>> pictures = torch.rand(40, 3, 32, 32)
    >>> shift = drift(pictures[:20], pictures[20:] * 0.3)
    >>> shift.evidence.cause, shift.inverse(pictures * 0.3).shape
    ('camera', torch.Size([40, 3, 32, 32]))
    """
    old = load_target(source)
    new = load_target(target)
    for note in (*old.notes(), *new.notes()):
        log.info(note)
    inputs = [*old.paths, *new.paths]
    with contextlib.nullcontext() if out is None else output_folder(out, "drift", inputs) as stage:
        result = ShownDrift(**vars(measure_drift(old.whole(), new.whole())))
        if stage is not None:
            from hueproof.reporting.drift import write_drift  # Matplotlib takes longer to import than a drift takes

            processes.on_main(lambda: write_drift(result, stage))
    return result
