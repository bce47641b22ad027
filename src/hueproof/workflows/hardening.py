"""`hueproof.harden`: fit on some pictures, and report on the others."""

import dataclasses
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from hueproof import auditing, hardening
from hueproof.auditing.results import AuditResult, paired_interval
from hueproof.color import ACTIONS
from hueproof.data import Data, DataLike, Decoded, Pictures, load_data
from hueproof.data.pictures import WHOLE
from hueproof.errors import InputError
from hueproof.files import PathLike, write_json
from hueproof.framing import Framing
from hueproof.hardening.finetune import check_tunable
from hueproof.models import Model, ModelLike, load
from hueproof.models.store import new_run_folder, write_model
from hueproof.progress import log
from hueproof.reporting.audit import write_audit
from hueproof.tasks.class_matching import ClassMap

_FEWEST_PICTURES = 8
_MOST_FITTED = 4000
_HARMFUL_LOSS = 0.12  # as a share of the unshifted score


@dataclass
class HardeningReport:
    """The original and the hardened model on pictures that were not fitted on.

    Without labels, each model is scored against its own answers, and `kept` is what shows the price of hardening.
    """

    against: list[str]
    fitted_on: int
    before: AuditResult
    after: AuditResult
    kept: float  # the share of the original's unshifted answers that the hardened model repeats
    hurts: bool
    verdict: list[str]

    def to_json(self) -> dict[str, Any]:
        return auditing.results.to_json(dataclasses.replace(self, before=dataclasses.replace(self.before, beside=[])))


def _divide(dataset: Data) -> tuple[Pictures, Pictures]:
    """Pictures to fit on, and others to report on."""
    name, fitted = dataset.pick(None, ("train", WHOLE, "validation"))
    if others := [split for split in ("validation", "test") if split in dataset.splits and split != name]:
        held = dataset.splits[others[0]]
    else:
        fitted, held = fitted.hold_out(round(0.4 * len(fitted)), keep_classes=False)
    if len(fitted) + len(held) < _FEWEST_PICTURES or len(fitted) < 4:
        raise InputError(f"hardening needs at least {_FEWEST_PICTURES} pictures, and does best with several hundred")
    return fitted.sample(_MOST_FITTED), held


def _judge(targets: list[str], fitted: int, before: AuditResult, after: AuditResult) -> HardeningReport:
    kept = float(np.mean(np.equal(before.answers, after.answers)))
    verdict = [f"Fitted on {fitted:,} pictures, and measured on {before.pictures:,} others."]
    for name, sweep in before.sweeps.items():
        change = f"from {sweep.worst:.1%} to {after.sweeps[name].worst:.1%}"
        verdict.append(f"The worst {before.metric} under {sweep.title} goes {change}.")
    if before.accuracy is None or after.accuracy is None:
        verdict.append(f"On unshifted pictures, {kept:.1%} of the answers stay as they were.")
        hurts = kept < 1 - 2.5 * _HARMFUL_LOSS  # some of the answers that change were wrong anyway
    else:
        verdict.append(f"Unshifted accuracy goes from {before.accuracy:.1%} to {after.accuracy:.1%}.")
        lost = before.accuracy - after.accuracy
        hurts = lost > _HARMFUL_LOSS * before.accuracy and paired_interval(before.hits, after.hits)[0] > 0
    if hurts:
        verdict.append(
            "Hardening hurts here: colour is the label, or much of it, and this removes it. "
            "Keep the original model unless colour really shifts where it is used."
        )
    return HardeningReport(targets, fitted, before, after, kept, bool(hurts), verdict)


def harden(
    model: ModelLike,
    data: DataLike,
    *,
    against: str | Iterable[str] = "hue",
    out: PathLike | None = None,
    orbit: int | None = None,
    finetune: int = 0,
    limit: int | None = None,
    class_map: ClassMap | None = None,
) -> Model:
    """Make a model invariant to colour shifts without retraining it. The result's `report` gives before and after.

    Args:
        model: Anything that `load` opens. The result shares its weights, and puts it in evaluation mode.
        data: Pictures in their natural colours. Labels are used only in the report.
        against: `hue`, `exposure`, `wb`, `sat` or any colour action; several may be joined by commas.
        out: A new run folder for the hardened model and its report.
        orbit: Average the outputs over this many shifted copies instead. It costs that many passes.
        finetune: Epochs in which a copy of the network learns to give the original's answers again.
        limit: How many pictures to report on. By default, as many as take a few minutes.
        class_map: As in `audit`.
    """
    targets, dataset = hardening.parse_targets(against), load_data(data)
    fitted, held = _divide(dataset)
    held.sample(limit)  # refuses a bad limit before the work
    original = load(model)
    if len(original.front):
        raise InputError(f"{original.name} is hardened already; harden its original against all the shifts at once")
    if finetune < 0:
        raise InputError(f"finetune must be a number of epochs, not {finetune}")
    if finetune:
        check_tunable(original)
    folder = None if out is None else new_run_folder(out)
    side = min((original.framing or fitted.natural_framing()).size)
    pictures = Decoded(fitted, Framing.square(side), folder, draft=True)
    front = [layer.to(original.device) for layer in hardening.fit_front(targets, pictures, orbit)]
    hardened = original.replace(front=front, name=f"{original.name}, hardened").eval()
    if finetune:
        hardened = hardening.finetune(hardened, original, pictures, side, finetune)
    actions = hardening.actions_undone(targets)
    steps = 13 if all(ACTIONS[name].periodic for name in actions) else 7
    held_out = Data(dataset.name, {"held out": held}, dataset.left_out)
    before = auditing.audit(
        original, held_out, probes=actions, steps=steps, limit=limit, class_map=class_map, beside=[hardened]
    )
    hardened.report = report = _judge(targets, len(fitted), before, before.beside[0])
    if report.hurts:
        log.warning(report.verdict[-1])
    if folder is not None:
        write_model(hardened, folder)
        write_json(folder / "hardening.json", report.to_json())
        write_audit(before, folder, f"{original.name}, hardened against {' and '.join(targets)}", report.verdict)
    return hardened
