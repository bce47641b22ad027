"""Detection: `boxes`, `labels` and `scores` for each picture, marked by COCO's mAP."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from torch import Tensor

from hueproof.data import Pictures
from hueproof.data.annotations import Boxes
from hueproof.errors import InputError, some
from hueproof.tasks.average_precision import Detections, Matches, average_precisions, match
from hueproof.tasks.box_changes import BoxChanges, compare_boxes, draw_boxes
from hueproof.tasks.class_matching import ClassMap, Matching, possible_matchings
from hueproof.tasks.table import Table, object_column
from hueproof.tasks.task import ClassResult, Task

SURE = 0.5  # the score from which a box counts as an answer
_MOST_UNNAMED_CLASSES = 10_000


@dataclass(frozen=True)
class Detection(Task):
    name = "detection"
    locates = True
    labelled_metric = "mAP"
    unlabelled_meaning = "mAP against the model's own sure boxes on the unshifted pictures"

    sure_from: float = SURE

    @classmethod
    def candidates(
        cls, names: Sequence[str] | None, outputs: Any, pictures: Pictures, class_map: ClassMap | None, restrict: bool
    ) -> list[Self]:
        """A detector without names does not tell how many classes it has, so each usual numbering is a candidate."""
        if names is not None:
            return super().candidates(names, outputs, pictures, class_map, restrict)
        numbers = [f"class {number}" for number in range(_MOST_UNNAMED_CLASSES)]
        present = cls.classes_present(pictures)
        if present is None or class_map is not None:
            return super().candidates(numbers, outputs, pictures, class_map, restrict)
        matchings = []
        for first in (1, 0):
            note = f"The detector does not name its classes, so they are taken in the data's order, from {first}."
            outputs = {label: [label + first] for label in range(len(pictures.classes))}
            matchings.append(Matching(outputs, notes=[note]))
        coco = _coco_names()
        by_coco = possible_matchings(pictures.classes, present, coco, len(coco), given=None, restrict=False)[0]
        if by_coco.outputs:
            note = "The detector does not name its classes, so they are taken as COCO's category numbers."
            matchings.append(replace(by_coco, notes=[note]))
        return [cls(pictures.classes, numbers, matching) for matching in matchings]

    @staticmethod
    def classes_present(pictures: Pictures) -> list[int] | None:
        if pictures.boxes is None:
            return None
        labels = np.concatenate([pictures.boxes_in(position).labels for position in range(len(pictures))])
        return np.unique(labels).tolist() if len(labels) else None

    def knowing(self, unshifted: Table, pictures: Pictures) -> Self:
        """Some detectors give low scores throughout. For those, sure means as sure as in a usual picture's best box."""
        best = [found.scores.max() for found in unshifted["found"] if len(found.scores)]
        if not best and not self.labelled:
            raise InputError("the detector finds nothing in these pictures, and they have no boxes to score it by")
        return replace(self, sure_from=min(SURE, float(np.median(best)))) if best else self

    def decode(self, outputs: Sequence[Mapping[str, Tensor]], size: tuple[int, int]) -> Table:
        classes = self.matching.class_of_each_output(len(self.output_names), len(self.classes))
        decoded = []
        for output in outputs:
            labels = output["labels"].long().cpu().numpy()
            if len(labels) and not 0 <= labels.min() <= labels.max() < len(classes):
                raise InputError(f"the detector gives labels up to {labels.max()}, but has {len(classes)} class names")
            corners = output["boxes"].float().cpu().numpy().reshape(-1, 4)
            decoded.append(Detections(corners, classes[labels], output["scores"].float().cpu().numpy()))
        return Table(found=object_column(decoded))

    def truth(self, pictures: Pictures, positions: np.ndarray) -> Table:
        truths = []
        for position in positions:
            boxes = pictures.boxes_in(position)
            kept = ~np.isin(boxes.labels, self.matching.skipped)
            truths.append(Boxes(boxes.corners[kept], boxes.labels[kept], boxes.crowds[kept]))
        return Table(boxes=object_column(truths))

    def sure(self, found: Detections) -> Detections:
        return found.take(found.scores >= self.sure_from)

    def as_truth(self, answers: Table, positions: np.ndarray) -> Table:
        sure = map(self.sure, answers["found"])
        truths = (Boxes(found.corners, found.labels, np.zeros(len(found.labels), bool)) for found in sure)
        return Table(boxes=object_column(truths))

    def mark(self, answers: Table, truth: Table) -> Table:
        matches = [match(found, boxes) for found, boxes in zip(answers["found"], truth["boxes"], strict=True)]
        return Table(
            matches=object_column(matches),
            quality=np.array([self._f1(each) for each in matches]),
            belief=np.array([each.scores @ each.right.mean(1) / max(1, len(each.wanted)) for each in matches]),
        )

    def _f1(self, matches: Matches) -> float:
        """Of one picture's sure boxes, at the loosest overlap."""
        sure = matches.scores >= self.sure_from
        right = int(matches.right[sure, 0].sum())
        total = right + int(matches.wrong[sure, 0].sum()) + len(matches.wanted)
        return 2 * right / total if total else 1.0

    def scores(self, marks: Table, weights: np.ndarray) -> np.ndarray:
        by_class = list(average_precisions(marks["matches"], weights).values())
        return np.mean(by_class, (0, 2)) if by_class else np.zeros(len(weights))

    def _precisions(self, marks: Table) -> dict[int, np.ndarray]:
        return average_precisions(marks["matches"], np.ones((1, len(marks["matches"]))))

    def class_results(self, marks: Table) -> list[ClassResult]:
        pictures = Counter(label for matches in marks["matches"] for label in set(matches.wanted.tolist()))
        names = self.names
        return [
            ClassResult(names[label], pictures[label], float(precisions.mean()))
            for label, precisions in self._precisions(marks).items()
        ]

    def summary(self, answers: Table, marks: Table) -> dict[str, float]:
        loosest = [precisions[0, 0] for precisions in self._precisions(marks).values()]
        return {"mAP at IoU 0.5": float(np.mean(loosest))} if self.labelled and loosest else {}

    def _changes(self, answer: Table, before: Table | None) -> BoxChanges:
        return compare_boxes(
            self.sure((answer if before is None else before)["found"][0]), self.sure(answer["found"][0])
        )

    def describe(self, answer: Table, before: Table | None = None) -> str:
        changes = self._changes(answer, before)
        if before is not None:
            return ", ".join(f"{count} {fate}" for fate, count in changes.counts.items() if count) or "nothing"
        names = self.names
        counts = Counter(names[label] for label in changes.kept.labels).most_common()
        return some((f"{count} × {name}" for name, count in counts), most=3) or "nothing"

    def draw(self, pixels: np.ndarray, answer: Table, before: Table | None = None) -> np.ndarray:
        return draw_boxes(pixels, self._changes(answer, before), self.names)


def _coco_names() -> list[str]:
    """By category number, with gaps where COCO has none."""
    from torchvision.models.detection import FasterRCNN_ResNet50_FPN_Weights

    return FasterRCNN_ResNet50_FPN_Weights.COCO_V1.meta["categories"]
