"""The recipes by name. This module imports no PyTorch, so that listing them is quick."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from hueproof.errors import unknown

Scale = Literal["quick", "thorough", "paper", "smoke"]

_EQUIVARIANCE = "Abbring et al., Beyond RGB"
_CHANNELS = "On the ability of CNNs to extract color-invariant intensity-based features"
_CONTRASTIVE = "Zhuang, The Influences of Color and Shape Features in Visual Contrastive Learning"
_CARS = "Lapin, Determining the color of cars using neural networks"
_COURSE = "A computer vision course's homework on pb-lite and CIFAR-10"


class Entry(NamedTuple):
    """The recipe is the function of `module` that has its name, with underscores for hyphens."""

    module: str
    source: str
    summary: str


_MODULES = {
    ("color_mnist", _EQUIVARIANCE): {
        "long-tail": "Long-tailed ColorMNIST: plain against equivariant",
        "long-tail-controls": "Long-tailed ColorMNIST with a plain network of width 70 and our permuting head",
        "biased": "Biased ColorMNIST: hue tells less and less of the digit",
    },
    ("hue", _EQUIVARIANCE): {
        "stages": "Colour selectivity, and hybrid networks on Flowers-102 and STL-10",
        "hue-sweep": "Three hues against a plain network, with and without jitter",
        "rotations": "1, 5 and 10 rotations",
        "jitter-strength": "How much hue jitter each network needs",
        "hsv-hue": "Hue in HSV, by shifting the kernel and the image",
        "lab": "Hue in Lab, under both kinds of turn",
        "color-spaces": "All colour spaces together, and our every-angle model",
    },
    ("saturation", _EQUIVARIANCE): {
        "hsv-saturation": "Saturation by shifting the kernel and the image",
        "hsv-value": "Value by shifting the kernel and the image",
        "hsv-hue-saturation": "Hue and saturation together",
        "saturation-settings": "The number of saturation shifts, and the bounds of jitter",
        "camelyon17": "Saturation on tumour patches, from your own copy",
        "mitoses": "The same comparison on mitotic figures from five scanners",
    },
    ("channels", _CHANNELS): {
        "channels": "Train on one set of channels and test on the others, with our symmetries too",
        "channel-norms": "Batch, layer and instance norm",
        "channel-architectures": "Standard architectures",
        "channel-confidence": "Confidence and results by class",
    },
    ("contrastive", _CONTRASTIVE): {
        "contrastive-linear": "Linear evaluation of MoCo, SimCLR and SimSiam",
        "contrastive-gap": "The gap set, its 4 nearest neighbours, and their distance in hue",
        "contrastive-silhouettes": "Accuracy on silhouettes",
        "contrastive-distortions": "Accuracy under jitter, mirroring and grey",
    },
    ("cars", _CARS): {
        "car-averages": "Mean against median, and the baselines without a network",
        "car-palettes": "8 cubes, 810 bins and 81 bins, with softmax and sigmoid",
        "car-weights": "The loss weightings a to e and the triple Gaussian",
        "car-soft-labels": "The ladder from plain labels to weights to soft labels",
    },
    ("course", _COURSE): {
        "pb-lite": "pb-lite against Sobel and Canny, and our learned detector",
        "cifar-networks": "A first network, its improvement, ResNet, ResNeXt and DenseNet",
    },
}
RECIPES = {
    name: Entry(module, source, summary)
    for (module, source), summaries in _MODULES.items()
    for name, summary in summaries.items()
}


def check_recipes(names: Iterable[str]) -> None:
    if wrong := [name for name in names if name not in RECIPES]:
        raise unknown("recipe", wrong[0], RECIPES)
