"""What to do after an audit, in words and as a command that runs as it is printed."""

import itertools
from pathlib import Path

from hueproof.auditing.doubts import Doubt
from hueproof.auditing.request import Request
from hueproof.auditing.results import AuditResult
from hueproof.auditing.verdicts import deciding_case
from hueproof.color import ACTIONS, CAMERA, FAMILIES, STAIN
from hueproof.tasks import AGREEMENT

_FEWEST_TO_HARDEN = 8
_FEWEST_OF_A_TARGET = 4
_MORE_PICTURES = 4  # times as many halve an interval
_HARDENED_AGAINST = {
    **dict.fromkeys([STAIN.name, *STAIN.ranges], STAIN.name),
    **dict.fromkeys([CAMERA.name, *CAMERA.ranges, "temperature", "val", "jitter"], CAMERA.name),
    **dict.fromkeys(["hue", "iso-hue", "lab-hue", "rgb-hue", "hue-sat"], "hue"),
    **dict.fromkeys(["sat", "sat-gain", "sat-power"], "sat"),
}


def advise(result: AuditResult, doubt: Doubt | None, request: Request) -> tuple[str, list[str]]:
    """A sentence, and the commands that go with it."""
    if doubt is not None and result.verdict != "harm":
        return doubt.advice, []
    if result.verdict == "no harm":
        return "Nothing needs to be done.", []
    if result.verdict == "harm":
        return _against_harm(result, request)
    if result.worst_case is None and result.target is None:
        return "Audit it with the default probes.", [request.audit_again(probes=None)]
    if result.target is not None:
        how_many = "some" if result.target.measured is None else "more"
        return f"Label {how_many} of the target's pictures, and audit again.", []
    if result.pictures < result.available or result.searched:
        return "Audit more pictures.", [_larger_audit(result, request)]
    if result.metric == AGREEMENT:
        return "Audit it on more pictures, or on labelled ones.", []
    return "Audit it on more pictures.", []


def _larger_audit(result: AuditResult, request: Request) -> str:
    if result.pictures < result.available:
        return request.audit_again(limit=min(result.available, _MORE_PICTURES * result.pictures))
    # Probes that are named are not searched, so each condition meets every picture.
    family = STAIN.name if STAIN.name in result.variants else CAMERA.name
    names = dict.fromkeys([family, *request.options.probes.ranges])
    return request.audit_again(probes=",".join(names), limit=result.available)


def _against_harm(result: AuditResult, request: Request) -> tuple[str, list[str]]:
    if request.is_hardened:
        return "It is hardened already, so harden its original against this shift too, or retrain it.", []
    if result.target is not None and result.target.drift.evidence.cause != "camera":
        return "No change of camera explains that, so train on labelled pictures of the target.", []
    options: dict[str, str | None] = {}
    if result.target is None:
        against = _remedy(result)
        if against is None:
            return "Hardening does not undo that change, so train with it if the model will meet it.", []
        if against != CAMERA.name:
            options["against"] = against
        options["ranges"] = request.ranges_of(FAMILIES[against].ranges if against in FAMILIES else ())
    if result.available < _FEWEST_TO_HARDEN or (result.target and result.target.pictures < _FEWEST_OF_A_TARGET):
        return "Gather more pictures, and harden the model.", []
    return "Harden the model.", [request.harden(**options, out=_new_folder("hardened"))]


def _remedy(result: AuditResult) -> str | None:
    """What to harden against, if anything undoes the worst condition."""
    worst = deciding_case(result)
    assert worst is not None
    only_stain_was_tried = STAIN.name in result.variants and CAMERA.name not in result.variants
    if only_stain_was_tried and worst.probe in STAIN.ranges:
        return STAIN.name
    is_reversible = worst.probe in ACTIONS and ACTIONS[worst.probe].reversible
    return _HARDENED_AGAINST.get(worst.probe, worst.probe if is_reversible else None)


def _new_folder(name: str) -> str:
    """A model is never written over, so a folder that exists would be refused."""
    names = itertools.chain([name], (f"{name}-{number}" for number in itertools.count(2)))
    return next(each for each in names if not Path(each).exists())
