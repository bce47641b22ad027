"""Objects that a detector finds."""

from collections.abc import Mapping

from torch import Tensor

from hueproof.data import Pictures
from hueproof.errors import InputError
from hueproof.models import Model
from hueproof.models.running import running
from hueproof.object_colors.objects import Object, Objects, whole_pixels
from hueproof.progress import task
from hueproof.tasks.feeding import feed

DETECT_ABOVE = 0.5


def _sure_objects(found: Mapping[str, Tensor], size: tuple[int, int], detector: Model, lowest: float) -> list[Object]:
    """One picture's detections, the surest first. Those with no pixel in the picture are dropped."""
    width, height = size
    names = dict(enumerate(detector.classes or ()))
    sure = found["scores"] >= lowest
    rows = zip(*(found[key][sure].tolist() for key in ("scores", "labels", "boxes")), strict=True)
    objects = []
    for score, label, (left, top, right, bottom) in sorted(rows, reverse=True):
        if min(right, width) > max(left, 0) and min(bottom, height) > max(top, 0):
            box = whole_pixels((left, top, right, bottom), size)
            objects.append(Object(box, label=names.get(label, str(label)), score=round(score, 4)))
    return objects


def detect_objects(detector: Model, pictures: Pictures, lowest_score: float) -> Objects:
    """The objects that a detector is sure of. Pictures in which it finds none are left out."""
    inside: list[list[Object]] = []
    with running(detector) as device, task("Finding objects", len(pictures)) as advance:
        for images in feed(pictures, None, device):
            outputs = detector.checked(images)
            if isinstance(outputs, Tensor):
                raise InputError(f"{detector.name} is not a detector: it gives scores, and no boxes")
            height, width = images.shape[-2:]
            inside += [_sure_objects(found, (width, height), detector, lowest_score) for found in outputs]
            advance(len(images))
    return Objects.where_found(pictures, inside)
