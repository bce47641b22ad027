"""`hueproof.harden`."""

import contextlib
import dataclasses
from collections.abc import Iterable
from pathlib import Path

import torch

from hueproof import auditing, hardening, processes
from hueproof.color import ACTIONS
from hueproof.color.ranges import Ranges
from hueproof.data import Data, DataLike, Pictures, load_data, load_target
from hueproof.files import PathLike
from hueproof.hardening.choice import Method
from hueproof.hardening.plan import Plan, actions_of
from hueproof.models import Model, ModelLike, load
from hueproof.models.store import write_model
from hueproof.outputs import output_folder
from hueproof.progress import log
from hueproof.reporting import page
from hueproof.reporting.hardening import hardening_json, hardening_page, write_hardening
from hueproof.tasks.class_matching import ClassMap


class Report(hardening.HardeningReport):
    """A hardened model's report, which shows itself in a notebook."""

    def to_json(self) -> dict[str, object]:
        return hardening_json(self)

    def _repr_html_(self) -> str:
        return page.notebook_frame(hardening_page(self, "Hardening"), "Hardening")


def _add_sweeps(
    hardened: Model, original: Model, data: Data, pictures: Pictures, plan: Plan, **options: object
) -> None:
    """An invariance should hold at every amount, so both models are swept."""
    actions = actions_of(plan.against)
    before = auditing.audit(
        original,
        Data(data.name, {"held out": pictures}),
        probes=actions,
        steps=13 if all(ACTIONS[name].periodic for name in actions) else 7,
        beside=[hardened],
        **options,  # type: ignore[arg-type]
    )
    hardened.report.after = before.beside[0]
    hardened.report.before = dataclasses.replace(before, beside=[])


def _write(hardened: Model, folder: Path) -> None:
    write_model(hardened, folder)
    write_hardening(hardened.report, folder, title=hardened.name)


def harden(
    model: ModelLike,
    data: DataLike,
    *,
    to: DataLike | None = None,
    against: str | Iterable[str] | None = None,
    out: PathLike | None = None,
    keep_source: bool = False,
    method: Method = "auto",
    ranges: Ranges | None = None,
    orbit: int | None = None,
    finetune: int = 0,
    limit: int | None = None,
    class_map: ClassMap | None = None,
    restrict: bool = False,
    seed: int = 0,
    device: str | torch.device | None = None,
) -> Model:
    """Make a model keep working under another camera, light or scanner, without labels.

    The result is a module with the same inputs, outputs and `classes`. Its `report` says whether to ship it. If no fix
    helps, it gives the original's answers.

    Args:
        model: Anything that `load` opens. It is not changed.
        data: Pictures of the kind that the model knows. A few hundred are best.
        to: Pictures from the new camera. Twenty are enough, and their labels never choose the fix.
        against: Without a target: `camera` (the default) or `stain`; or `hue`, `exposure`, `wb`, `sat` or any colour
            action, which are undone at every amount. Several may be joined by commas.
        out: A new run folder for the hardened model and its report.
        keep_source: With a target, keep the model working on the source too.
        method: Try only `color-map`, `norms`, `balance` or `distil`. By default, all that apply are tried.
        ranges: Other ranges for the parts of `camera` or `stain`, such as `exposure=-2..1`.
        orbit: Average the outputs over this many shifted copies. It costs that many passes, and implies `hue`.
        finetune: Epochs in which a copy of the network learns to give the original's answers again. It implies `hue`.
        limit: How many pictures to report on. By default, as many as take under a minute.
        class_map: As in `audit`.
        restrict: As in `audit`.
        seed: Fixes the samples and the random shifts.
        device: Such as `cpu` or `cuda:1`. By default a GPU, if there is one.
    """
    plan = Plan.of(
        has_target=to is not None,
        against=against,
        ranges=ranges,
        method=method,
        keep_source=keep_source,
        orbit=orbit,
        finetune=finetune,
        seed=seed,
    )
    source = load_data(data)
    target = None if to is None else load_target(to)
    inputs = [getattr(model, "spec", model), class_map, *source.paths, *(target.paths if target else ())]
    with processes.on_device(device):
        processes.start()
        with contextlib.nullcontext() if out is None else output_folder(out, "harden", inputs, replace=False) as stage:
            original = load(model)
            pictures = None if target is None else target.whole()
            hardened, reported = hardening.harden(
                original, source, pictures, plan, limit=limit, class_map=class_map, restrict=restrict
            )
            hardened.report = report = Report(**vars(hardened.report))
            report.notes += target.notes() if target else []
            if plan.is_invariance:
                _add_sweeps(
                    hardened, original, source, reported, plan, limit=limit, class_map=class_map, restrict=restrict
                )
            if report.hurts:
                log.warning(report.verdict[-1])
            if stage is not None:
                processes.on_main(lambda: _write(hardened, stage))
    return hardened
