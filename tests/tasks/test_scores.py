"""Each task's score against an independent implementation."""

import numpy as np
import pytest
import torch
from faster_coco_eval import COCO, COCOeval_faster
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from hueproof.data.annotations import Boxes
from hueproof.tasks import TASKS, Marks, Table
from hueproof.tasks.average_precision import Detections
from hueproof.tasks.box_changes import compare_boxes
from hueproof.tasks.table import object_column

CLASSES = ("a", "b", "c", "d")
seeds = st.integers(0, 2**16)


def marked(name, outputs, truth, size=(1, 1)):
    task = TASKS[name].of_own_classes(CLASSES)
    answers = task.decode(outputs, size)
    return answers, Marks(task, Table(task.mark(answers, truth), position=np.arange(len(outputs))))


@given(seeds)
def test_classification_agrees_with_scikit_learn(seed):
    random = np.random.default_rng(seed)
    labels = np.concatenate([np.arange(4), random.choice(4, 60, p=[0.7, 0.1, 0.1, 0.1])])
    logits = torch.tensor(random.normal(size=(64, 4)) + np.eye(4)[labels]).float()
    answers, marks = marked("classification", logits, Table(truth=labels))
    summary = marks.task.summary(answers, marks.table)
    assert marks.score == pytest.approx(metrics.accuracy_score(labels, logits.argmax(1)))
    assert marks.balanced().score == pytest.approx(metrics.balanced_accuracy_score(labels, logits.argmax(1)))
    assert summary["balanced accuracy"] == pytest.approx(marks.balanced().score)
    assert summary["AUC"] == pytest.approx(metrics.roc_auc_score(labels, logits.softmax(1), multi_class="ovr"))


@given(seeds)
def test_several_labels_agree_with_scikit_learn(seed):
    random = np.random.default_rng(seed)
    present = random.random((40, 4)) < 0.4
    logits = torch.tensor(random.normal(size=(40, 4)) + 2 * present - 1)
    _, marks = marked("multilabel", logits, Table(present=present))
    assert marks.score == pytest.approx(metrics.f1_score(present, logits > 0, average="macro"))


@given(seeds)
def test_miou_agrees_with_scikit_learn(seed):
    logits = torch.randn(3, 4, 5, 7, generator=torch.Generator().manual_seed(seed))
    masks = np.random.default_rng(seed).integers(-1, 3, (3, 20, 26))
    _, marks = marked("segmentation", logits, Table(mask=object_column(masks)), size=(20, 26))
    said = torch.nn.functional.interpolate(logits, (20, 26), mode="bilinear").argmax(1).numpy()
    assert marks.score == pytest.approx(metrics.jaccard_score(masks[masks >= 0], said[masks >= 0], average="macro"))


def random_scenes(seed, count):
    random = np.random.default_rng(seed)
    truths, outputs = [], []
    for objects in [3, *random.integers(0, 6, count - 1)]:
        corners = random.uniform(0, 60, (objects, 2))
        corners = np.hstack([corners, corners + random.uniform(15, 50, (objects, 2))])
        labels = random.integers(0, 3, objects)
        truths.append(Boxes(corners, labels, (random.random(objects) < 0.15) & (np.arange(objects) > 0)))
        found = np.tile(corners, (3, 1)) + random.normal(0, 2, (3 * objects, 4))
        said = np.where(random.random(3 * objects) < 0.8, np.tile(labels, 3), random.integers(0, 4, 3 * objects))
        scores = random.random(3 * objects)
        outputs.append({"boxes": torch.tensor(found), "labels": torch.tensor(said), "scores": torch.tensor(scores)})
    return truths, outputs


def library_map(truths, outputs):
    def entry(picture, corners, label, **more):
        box = [*map(float, corners[:2]), *map(float, corners[2:] - corners[:2])]
        return {"image_id": picture, "category_id": int(label), "bbox": box, "area": box[2] * box[3], **more}

    objects = [
        entry(picture, corners, label, iscrowd=int(crowd))
        for picture, boxes in enumerate(truths)
        for corners, label, crowd in zip(boxes.corners, boxes.labels, boxes.crowds, strict=True)
    ]
    found = [
        entry(picture, corners, label, score=float(score))
        for picture, output in enumerate(outputs)
        for corners, label, score in zip(*output.values(), strict=True)
    ]
    truth = COCO(
        {
            "images": [{"id": picture} for picture in range(len(truths))],
            "categories": [{"id": label} for label in range(len(CLASSES))],
            "annotations": [each | {"id": number} for number, each in enumerate(objects, 1)],
        }
    )
    evaluator = COCOeval_faster(truth, truth.loadRes(found), "bbox")
    evaluator.run()
    return evaluator.stats[0]


@given(seeds)
def test_map_agrees_with_a_second_coco_evaluator_also_for_weighted_pictures(seed):
    truths, outputs = random_scenes(seed, 8)
    _, marks = marked("detection", outputs, Table(boxes=object_column(truths)))
    assert marks.score == pytest.approx(library_map(truths, outputs), abs=1e-6)
    twice = marks.task.scores(marks.table, np.array([[2.0] + [1] * 7]))[0]
    assert twice == pytest.approx(library_map([*truths, truths[0]], [*outputs, outputs[0]]), abs=1e-6)


def test_boxes_that_vanish_appear_or_change_class_are_told_apart():
    def boxes(*rows):
        lefts, labels = np.transpose(rows)
        return Detections(np.stack([lefts, 0 * lefts, lefts + 10, 0 * lefts + 10], 1), labels, np.ones(len(rows)))

    changes = compare_boxes(boxes((0, 1), (20, 1), (40, 1)), boxes((1, 1), (21, 2), (70, 1), (90, 1)))
    assert changes.counts == {"kept": 1, "vanished": 1, "new": 2, "changed": 1}
    assert changes.vanished.corners[0, 0] == 40


def overlap_marks(random, pictures, skill):
    extent = random.uniform(50, 150, (pictures, 4))
    shared = extent * random.beta(8 * skill, 8 * (1 - skill), (pictures, 1))
    return Marks(
        TASKS["segmentation"].of_own_classes(CLASSES), Table(shared=shared, extent=extent, position=np.arange(pictures))
    )


@pytest.mark.parametrize("pictures", [3, 10, 60])
def test_resampled_intervals_hold_the_true_drop_nineteen_times_in_twenty(pictures):
    random = np.random.default_rng(0)
    intervals = [
        overlap_marks(random, pictures, 0.5).drop_interval(overlap_marks(random, pictures, 0.6)) for _ in range(300)
    ]
    assert np.mean([low <= 0.1 <= high for low, high in intervals]) >= 0.92
    assert pictures < 60 or np.mean([high - low for low, high in intervals]) < 0.15


def test_a_few_unchanged_pictures_do_not_prove_that_nothing_changes():
    marks = overlap_marks(np.random.default_rng(0), 5, 0.6)
    assert marks.drop_interval(marks)[1] > 0.1
