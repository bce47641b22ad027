"""The life cycle that every training command shares: claim a folder, begin or resume a run, and finish it.

with claim_run(out, "colors", resume=resume, inputs=[data]) as claim:
    claim.check_settings(given)
    if claim.finished:
        return claim.finished
    run = claim.begin(Run(claim.folder, "colors", ...))
    run.history = Loop(objective, pictures, run.settings, claim.folder, score).run().history
    return claim.finish(run, lambda folder: write_model(model, folder))
"""

import contextlib
import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hueproof import outputs, processes
from hueproof.errors import InputError
from hueproof.files import PathLike, write_json
from hueproof.models.store import CHECKPOINT
from hueproof.progress import log
from hueproof.training.randomness import own_generators
from hueproof.training.run import RECORD, Run

_KIND = "train"  # in the folder's mark


@dataclass(frozen=True)
class Claim:
    """A locked folder, and the run that it held when it was claimed."""

    folder: Path
    earlier: Run | None

    @property
    def finished(self) -> Run | None:
        """The earlier run, if nothing is left to do."""
        return self.earlier if self.earlier and self.earlier.finished else None

    def check_settings(self, given: Mapping[str, Any], stored: Mapping[str, Any] | None = None) -> None:
        """Refuse settings that contradict the earlier run's, or those in `stored` if the command keeps its own."""
        if self.earlier is None:
            return
        stored = stored or dataclasses.asdict(self.earlier.settings)
        for name, value in given.items():
            if value is not None and value != stored[name]:
                raise InputError(
                    f"{self.folder} was started with {name}={stored[name]}, so it cannot resume with {value}"
                )

    def begin(self, run: Run) -> Run:
        """Record that the run is under way. From here on, it can be resumed. Call it once the input is checked."""
        earlier = self.earlier
        if earlier and (run.checksum, run.classes) != (earlier.checksum, earlier.classes):
            raise InputError(
                f"{self.folder} was started on other pictures or labels ({earlier.data}), so it cannot resume"
            )
        processes.on_main(lambda: self._record(run))
        return run

    def finish(self, run: Run, write_model: Callable[[Path], object]) -> Run:
        """Write the model and then the record, and only then remove the checkpoint."""
        run.finished = True

        def write() -> None:
            write_model(self.folder)
            self._record(run)
            (self.folder / CHECKPOINT).unlink(missing_ok=True)

        processes.on_main(write)
        return run

    def _record(self, run: Run) -> None:
        outputs.mark_folder(self.folder, _KIND, [RECORD], finished=run.finished)
        write_json(self.folder / RECORD, run.to_json())


def _earlier_run(folder: Path, method: str, resume: bool, inputs: Iterable[object]) -> Run | None:
    if not (folder / RECORD).exists():
        outputs.check_folder(folder, _KIND, inputs, replace=False)
        if any(not entry.name.startswith(".") for entry in folder.iterdir()):
            raise InputError(f"{folder} is not empty, and a run is never written over; choose another folder")
        return None
    if not resume:
        raise InputError(f"{folder} holds a run already; continue it with --resume, or choose another folder")
    earlier = Run.open(folder)
    if earlier.method != method:
        raise InputError(f"{folder} was started with method={earlier.method}, so it cannot resume with {method}")
    if earlier.finished:
        log.info(f"{folder} had finished already.")
    return earlier


@contextlib.contextmanager
def claim_run(out: PathLike, method: str, *, resume: bool, inputs: Iterable[object] = ()) -> Iterator[Claim]:
    """Lock a new or empty folder, or with `resume` one that holds a run of this method.

    Within the block, seeding does not touch the caller's generators. A new folder that stays empty is removed.
    """
    with contextlib.ExitStack() as held, own_generators():

        def claim() -> Claim:
            folder = held.enter_context(outputs.locked_folder(out))
            return Claim(folder, _earlier_run(folder, method, resume, inputs))

        processes.start()
        yield processes.on_main(claim)
