"""Detectors in the ONNX form that Ultralytics exports: a letterbox before, and non-maximum suppression after."""

import torch
from torch import Tensor
from torch.nn import functional as F
from torchvision.ops import box_convert, nms

from hueproof.framing import Framing
from hueproof.models.adapters.base import Adapter
from hueproof.models.adapters.onnx_session import Session
from hueproof.models.model import corner_scale
from hueproof.models.origins import OnnxOrigin, YoloLayout
from hueproof.models.outputs import Detections, is_bounded

# Ultralytics' own settings for validation.
_GREY = (114, 114, 114)
_LEAST_SCORE = 0.001
_MOST_OVERLAP = 0.7
_MOST_BOXES = 300


def find_layout(outputs: Tensor, classes: int | None) -> tuple[YoloLayout, int | None] | None:
    """The layout of an example of a model's outputs and its number of classes, or None if it is no such detector.

    `classes-first` is (B, 4 + K, N), as from YOLOv8 on. `objectness` is YOLOv5's (B, N, 5 + K). `final` is (B, N, 6),
    from a model that needs no suppression or holds it. Masks and key points follow the classes, and are passed over.
    """
    if outputs.ndim != 3:
        return None
    if count := _count_scores(outputs.mT, classes):
        return "classes-first", count
    columns = outputs.shape[2]
    if columns >= 6 and is_bounded(outputs[..., 4]) and _are_labels(outputs[..., 5]) and (columns == 6 or classes):
        return "final", classes
    count = _count_scores(outputs, classes and classes + 1)
    return ("objectness", count - 1) if count > 1 else None


def _count_scores(rows: Tensor, expected: int | None) -> int:
    """How many scores follow the box in rows (B, N, 4 + scores + others), or 0 if they are not laid out so."""
    count = expected or rows.shape[2] - 4
    boxes = rows[..., :4]
    scores = rows[..., 4 : 4 + count]
    others = rows[..., 4 + count :]
    are_more_scores = others.numel() > 0 and is_bounded(others)
    fits = 0 < count == scores.shape[2] and is_bounded(scores) and not is_bounded(boxes) and not are_more_scores
    return count if fits else 0


def _are_labels(values: Tensor) -> bool:
    return bool(((values >= 0) & (values == values.round())).all())


class YoloNetwork(Adapter):
    def __init__(self, model: Session, origin: OnnxOrigin) -> None:
        super().__init__(model, origin)
        assert origin.letterbox is not None
        self.output = origin.outputs[0]
        self.layout = origin.yolo
        self.classes = origin.yolo_classes or 0
        self.letterbox = Framing(origin.letterbox, origin.letterbox, fit="inside", fill=_GREY)

    def forward(self, images: Tensor) -> list[Detections]:
        # OpenCV's bilinear resize, which these models were trained with, does not smooth first.
        resized = F.interpolate(images, self.letterbox.resized(*images.shape[-2:]), mode="bilinear")
        boxed = self.letterbox.crop(resized)
        outputs = self.model.run(self.encode(boxed), self.output)

        whole = corner_scale(images)
        margins = ((corner_scale(boxed) - corner_scale(resized)) / 2).floor()
        stretch = whole / corner_scale(resized)
        detections = [self._decode(rows) for rows in outputs.unbind()]
        for found in detections:
            found["boxes"] = ((found["boxes"] - margins) * stretch).clamp_min(0).minimum(whole)
        return detections

    def _decode(self, rows: Tensor) -> Detections:
        """One picture's boxes, in px of the letterbox."""
        if self.layout == "final":
            rows = rows[rows[:, 4] > _LEAST_SCORE]
            return {"boxes": rows[:, :4], "labels": rows[:, 5].long(), "scores": rows[:, 4]}
        if self.layout == "classes-first":
            rows = rows.T
            by_class = rows[:, 4 : 4 + self.classes]
        else:
            by_class = rows[:, 5 : 5 + self.classes] * rows[:, 4:5]
        scores, labels = by_class.max(1)
        boxes = box_convert(rows[:, :4], "cxcywh", "xyxy")
        likely = torch.nonzero(scores > _LEAST_SCORE)[:, 0]
        # Boxes of different classes are moved apart, so that they do not suppress each other.
        apart = boxes + labels[:, None] * 3 * max(self.letterbox.size)
        kept = likely[nms(apart[likely], scores[likely], _MOST_OVERLAP)[:_MOST_BOXES]]
        return {"boxes": boxes[kept], "labels": labels[kept], "scores": scores[kept]}
