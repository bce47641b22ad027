"""Which probes a model and its pictures allow, and running those that are no shifts."""

from hueproof.auditing import colour_cues
from hueproof.auditing.probes import Probes
from hueproof.auditing.results import AuditResult
from hueproof.auditing.selectivity import selectivity, watched_layers
from hueproof.errors import InputError
from hueproof.tasks import Exam


def obstacles(probes: Probes, exam: Exam, *, has_masks: bool) -> dict[str, str]:
    """Why each probe that cannot run cannot. It is an error if one of them was asked for by name."""
    pictures = exam.pictures
    task = exam.setup
    reasons = {}
    if not has_masks:
        reasons["silhouettes"] = "it needs --masks or --segmenter"
    if pictures.textures is None or task.metric != "accuracy":
        reasons["texture"] = "it needs matched classes and a texture_label column"
    if not colour_cues.has_classes_to_learn(pictures):
        reasons["shortcuts"] = "it needs a class for each picture, with several pictures in a class"
    if len(pictures) <= colour_cues.NEIGHBOURS:
        reasons["embeddings"] = "there are too few pictures"
    if not watched_layers(exam.model):
        reasons["selectivity"] = "the model's layers cannot be seen"
    if task.locates:
        reasons |= dict.fromkeys(["flips", "rotations"], "it would move things away from their boxes or masks")
        reasons["embeddings"] = "the model does not give one vector for each picture"
    reasons = {probe: reason for probe, reason in reasons.items() if probe in probes.names}
    if refused := [probe for probe in reasons if probe in probes.demanded]:
        raise InputError(f"the probe {refused[0]} cannot run: {reasons[refused[0]]}")
    return reasons


def add_studies(result: AuditResult, probes: Probes, exam: Exam) -> None:
    if "texture" in probes.names:
        result.shape = colour_cues.shape_bias(exam)
    if "shortcuts" in probes.names:
        result.shortcuts = colour_cues.shortcuts(exam)
    if "selectivity" in probes.names:
        result.selectivity = selectivity(exam)
    if "embeddings" in probes.names:
        result.embeddings = colour_cues.embedding_bias(exam)
        if not exam.model.can_embed:
            result.notes.append("The model hides its features, so its outputs stand in for embeddings.")
