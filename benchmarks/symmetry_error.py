"""How exact each symmetry is on real pictures, and what it costs. The networks are ResNet-18s with random weights.

With the argument `forms`, it measures how exact canonical forms are behind each other.
With the arguments RUN DATA, it measures how well that run's answers survive arbitrary hue turns instead.
"""

import statistics
import sys

import torch
from speed import inference, pictures
from timing import race

import hueproof
from hueproof import nn
from hueproof.color import ACTIONS, shift_hue
from hueproof.models import cost

# Each canonical form is tried with a shift that loses nothing, and then with one that clips.
SYMMETRIES = {
    "none": [("hue", 120)],
    "hue3": [],
    "hue5": [],
    "hue3:hsv": [],
    "rgb-hue3": [],
    "rgb-hue5": [],
    "lab-hue3": [],
    "hue3:hsv:filters": [],
    "sat5": [],
    "val5": [],
    "sat-fold4": [],
    "hue3+sat3": [],
    "hue": [("hue", 77)],
    "sat": [("sat-gain", -1), ("sat", 0.2)],
    "sat-gain": [("sat-gain", -1), ("sat-gain", 1)],
    "sat-power": [("sat-power", 0.5)],
    "exposure": [("exposure", -1), ("exposure", 1)],
    "wb": [("exposure", -1), ("temperature", 1)],
}


def settled(symmetry, images):
    torch.manual_seed(0)
    model = hueproof.create_model("resnet18", 100, symmetry)
    for layer in model.modules():
        if isinstance(layer, nn.GroupBatchNorm):
            layer.momentum = 1.0
    with torch.no_grad():
        model(images)
    return model.eval()


def table():
    images = pictures(16, 64)
    plain = settled("none", images)
    for symmetry, shifts in SYMMETRIES.items():
        model = settled(symmetry, images)
        errors = [nn.invariance_error(model.features, action, images, [amount]) for action, amount in shifts]
        errors = errors or [nn.equivariance_error(model.features, symmetry, images)]
        ours, theirs = race(inference(model, images), inference(plain, images))
        ratio = cost(model, 64).multiply_adds / cost(plain, 64).multiply_adds
        listed = ", ".join(f"{error:.0e}" for error in errors)
        print(f"{symmetry:18} error {listed:14} multiply-adds {ratio:.1f}×  time {ours / theirs:.2f}×")


def forms():
    """The mean relative change of the canonical picture. Pictures are dimmed before a cast, so that little clips."""
    images = pictures(64, 64)
    shifts = [("hue", 77, images), ("exposure", -1, images), ("temperature", 1, ACTIONS["exposure"](images, -1))]
    for names in ("sat+hue", "exposure+hue", "exposure+sat+hue", "wb+hue", "hue+wb", "wb+sat+hue"):
        front = torch.nn.Sequential(*map(nn.Canonical, names.split("+")))
        errors = {
            action: statistics.mean(nn.invariance_error(front, action, image, [amount]) for image in originals)
            for action, amount, originals in shifts
        }
        print(f"{names:18}", *(f"{action} {error:.0e}" for action, error in errors.items()), sep="   ")


@torch.no_grad()
def agreement(run, data):
    """Of a trained run's answers on turned pictures with those on the originals."""
    model = hueproof.load(run)
    test = hueproof.load_data(data).pick(None)[1]
    counts = torch.zeros(2)
    for pixels in test.batches(model.framing, 256):
        images = hueproof.data.to_float(pixels)
        turned = shift_hue(images, 360 * torch.rand(len(images)))
        answers = model(images).argmax(1)
        counts += torch.stack([(model(x).argmax(1) == answers).sum() for x in (turned, (turned * 255).round() / 255)])
    print(
        "Agreement on {} pictures: {:.2%}, and {:.2%} after rounding to 8 bits".format(len(test), *counts / len(test))
    )


if __name__ == "__main__":
    match sys.argv[1:]:
        case []:
            table()
        case ["forms"]:
            forms()
        case [run, data]:
            agreement(run, data)
        case _:
            sys.exit(__doc__)
