import numpy as np
import pytest
import torch
from timm.data import ImageNetInfo

from hueproof import load, load_data
from hueproof.data import Pictures
from hueproof.data.annotations import Boxes
from hueproof.data.sources import InMemory
from hueproof.models import Model
from hueproof.tasks import Exam, unchanged
from hueproof.tasks.class_matching import possible_matchings, read_class_map


def swap_red_and_green(images, positions):
    return images[:, [1, 0, 2]]


def test_a_classifier_is_marked_against_labels_or_its_own_answers(colour_reader, by_colour):
    exam = Exam.of(load(colour_reader), load_data(by_colour).pick(None)[1])
    for each, metric in ((exam, "accuracy"), (exam.without_labels(), "agreement")):
        same, swapped = each.run([unchanged, swap_red_and_green])
        assert (each.task.metric, each.unshifted.score, same.score) == (metric, 1, 1)
        assert swapped.drop_from(each.unshifted) == pytest.approx(2 / 3)
        assert swapped["agreement"].mean() == pytest.approx(1 / 3)
    shown = exam.illustrate(47, swap_red_and_green)
    assert (shown.answer_before, shown.answer_after) == ("red", "green")


def test_an_embedder_is_marked_by_its_neighbours(by_colour):
    model = Model(torch.nn.Sequential(torch.nn.AdaptiveAvgPool2d(1), torch.nn.Flatten()), None, task="embedding")
    exam = Exam.of(model, load_data(by_colour).pick(None)[1])
    assert exam.unshifted.score == 1
    assert exam.run([swap_red_and_green], np.arange(8, 40))[0].score == 0.25
    assert exam.without_labels().unshifted.score == 1


@pytest.mark.parametrize("order", [list, lambda numbers: sorted(numbers, key=str)], ids=["numeric", "text"])
def test_numbered_classes_are_taken_in_the_order_that_the_model_learned(order):
    levels = torch.tensor(order(range(12))) / 12
    images = (torch.arange(12) / 12).view(12, 1, 1, 1).expand(12, 3, 4, 4)
    model = load(lambda batch: -(batch.mean((1, 2, 3))[:, None] - levels).abs())
    assert Exam.of(model, load_data((images, torch.arange(12))).pick(None)[1]).unshifted.score == 1


@pytest.mark.parametrize("form", ["synset", "background", "unnamed background"])
def test_wordnet_folders_match_every_usual_list_of_imagenet_classes(form):
    numbers, words = ImageNetInfo().label_names(), ImageNetInfo().label_descriptions()
    names = {"synset": [f"{a} {b}" for a, b in zip(numbers, words, strict=True)], "background": ["background", *words]}
    first = int(form != "synset")
    (matching,) = possible_matchings([numbers[5], numbers[517]], [0, 1], names.get(form), 1000 + first, None, False)
    assert matching.outputs == {0: [5 + first], 1: [517 + first]}


class SquareFinder(torch.nn.Module):
    """Finds the bright square, and numbers it by its strongest channel."""

    def __init__(self, first):
        super().__init__()
        self.first = first

    def forward(self, images):
        found = []
        for image in images:
            places = (image.amax(0) > 0.5).nonzero().flip(1).float()
            box = torch.cat([places.amin(0), places.amax(0) + 1])
            found.append(
                {"boxes": box[None], "labels": image.sum((1, 2)).argmax()[None] + self.first, "scores": torch.ones(1)}
            )
        return found


@pytest.mark.parametrize("first", [0, 1])
def test_a_detector_without_names_is_matched_whether_or_not_it_counts_the_background(first):
    images, boxes = [], []
    for number in range(6):
        images.append(torch.zeros(3, 40 + number, 50))
        images[-1][number % 3, 5:25, number : number + 20] = 1
        boxes.append(Boxes(np.array([[number, 5.0, number + 20, 25]]), np.array([number % 3]), np.zeros(1, bool)))
    pictures = Pictures(InMemory(images), np.arange(6), classes=("red", "green", "blue"), boxes=boxes)
    exam = Exam.of(Model(SquareFinder(first), None, task="detection"), pictures)
    assert (exam.task.metric, exam.unshifted.score) == ("mAP", 1)
    assert exam.run([swap_red_and_green])[0].score == pytest.approx(1 / 3)
    assert exam.illustrate(0, swap_red_and_green).answer_after == "1 changed"


def test_a_class_map_with_a_name_in_two_unicode_forms_keeps_both_targets():
    assert read_class_map({"caf\u00e9": 1, "cafe\u0301": 2}) == {"caf\u00e9": [1, 2]}
