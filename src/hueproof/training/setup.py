"""From settings and data to the network and the framing of a run."""

import contextlib
from typing import Any

import numpy as np
import torch

from hueproof import processes
from hueproof.data import Pictures, to_float
from hueproof.errors import InputError
from hueproof.framing import Framing
from hueproof.models import Model, Network, create_model, load
from hueproof.models.slots import slots_from_names
from hueproof.nn.check import evaluating
from hueproof.nn.invariant import canonical_layers, group_and_forms
from hueproof.nn.light import LIGHT_LAYERS
from hueproof.settings import Settings
from hueproof.tasks import Task

LAYER_OPTIONS = ("separable", "width", "stages", "norm", "stem", "head")

_CROPPED_FROM = 48  # px; smaller pictures are used whole
_KEPT_SHARE = 0.875  # of the shorter side, in a classifier's centre crop


def network_of(start: Model) -> Network:
    if not isinstance(start.network, Network) or start.is_hardened:
        raise InputError("start must be a run of train or pretrain; for a timm model, give it as the model")
    return start.network


def load_start(settings: Settings) -> Model | None:
    return None if settings.start is None else load(settings.start)


def has_published_weights(settings: Settings) -> bool:
    """Whether the model is one of timm's, named with a tag."""
    return settings.model.startswith("timm:") and "." in settings.model


def timm_config_of(settings: Settings) -> dict[str, Any]:
    """timm's description of the model, which is empty for our own architectures."""
    if not settings.model.startswith("timm:"):
        return {}
    from hueproof.models.timm_models import timm_config

    return timm_config(settings.model.removeprefix("timm:"))


def framing_for(side: int, crop: float | None = None) -> Framing:
    """A classifier's, which keeps the central share `crop` of the shorter side."""
    crop = crop or (_KEPT_SHARE if side >= _CROPPED_FROM else 1)
    return Framing((side, side), round(side / crop))


def choose_framing(settings: Settings, train: Pictures) -> Framing:
    """A segmenter sees whole pictures, at the usual shape of the training pictures."""
    assert settings.size is not None
    if train.masks is None:
        return framing_for(settings.size, settings.crop)
    if settings.crop is not None:
        raise InputError("a segmenter sees whole pictures; leave crop out")
    if timm_config_of(settings).get("fixed_input_size"):
        return Framing.squash(settings.size, settings.size)
    few = train.sample(25)
    aspect = float(np.median([width / height for width, height in map(few.size_of, range(len(few)))]))
    return Framing.squash(round(settings.size * max(1, 1 / aspect)), round(settings.size * max(1, aspect)))


def _statistics(train: Pictures, settings: Settings, side: int) -> dict[str, list[float]]:
    symmetry = group_and_forms(settings.symmetry)
    few = train.sample(512, proportional=True)
    images = to_float(np.concatenate(list(few.batches(Framing.square(min(side, 64)), 64, draft=True))))
    if settings.symmetry in LIGHT_LAYERS:
        images = canonical_layers(settings.symmetry)(images)
    if symmetry.group is not None:  # what the filters read: every shifted copy
        images = symmetry.group.shift_images(images[:: symmetry.group.order]).flatten(0, 1)
    std, mean = torch.std_mean(images.double(), (0, 2, 3))
    return {"mean": mean.round(decimals=5).tolist(), "std": std.clamp_min(0.01).round(decimals=5).tolist()}


def _take_weights(network: Network, classes: tuple[str, ...], start: Model, settings: Settings) -> None:
    keeps_head = start.classes == classes and network_of(start).task == network.task
    weights = start.network.state_dict()
    kept = {key: tensor for key, tensor in weights.items() if keeps_head or not key.startswith("head.")}
    try:
        network.load_state_dict(kept, strict=False)
    except RuntimeError:
        raise InputError(f"the weights of {settings.start} do not fit {network.task} at {settings.size} px") from None


def build_network(settings: Settings, train: Pictures, task: Task | None, start: Model | None) -> Network:
    """The network with its first weights, which depend only on the seed and the architecture.

    Without a task it has no head.
    """
    assert settings.size is not None
    symmetry = group_and_forms(settings.symmetry)
    classes = train.classes if task else ()
    options = {name: getattr(settings, name) for name in LAYER_OPTIONS}
    if task:
        options["task"] = task.name
    if settings.model.startswith("timm:"):
        options["size"] = settings.size
    if start is not None:
        architecture = network_of(start).architecture
        options |= {"mean": architecture.mean, "std": architecture.std}
    elif settings.standardize == "data":
        options |= _statistics(train, settings, settings.size)
    if settings.head == "permute" and symmetry.group and classes:
        options["slots"] = slots_from_names(classes, symmetry.group)
    torch.manual_seed(settings.seed)
    pretrained = start is None and has_published_weights(settings)
    network = create_model(settings.model, len(classes), settings.symmetry, pretrained=pretrained, **options)
    if start is not None:
        _take_weights(network, classes, start, settings)
    elif pretrained and isinstance(network.head, torch.nn.Linear):
        network.head.reset_parameters()  # the published head's classes are in another order, even if as many
    return network


def describe_blind_spots(settings: Settings) -> list[str]:
    """Invariance ruins a task where colour is the label, and a crop one whose label lies outside it, so a run tells."""
    symmetry = group_and_forms(settings.symmetry)
    ignored = [form for form in symmetry.forms if not (form == "hue" and symmetry.keeps_angle)]
    notes = [f"The model cannot tell pictures apart by {form} shifts alone." for form in ignored]
    if (settings.crop or 1) < _KEPT_SHARE:
        notes.append(
            f"The model sees the central {settings.crop:.0%} of each side. If the label depends on more, use --crop 1."
        )
    if settings.symmetry in LIGHT_LAYERS:
        notes.append(
            f"With the symmetry {settings.symmetry}, the model cannot tell pictures apart by their overall "
            "brightness or cast. If that is the label, use --symmetry none."
        )
    if symmetry.group and settings.head in (None, "max", "mean"):
        notes.append(
            f"The model pools over {symmetry.group.name}. If colour is the label, use the head flatten or permute."
        )
    return notes


def check_precision(settings: Settings, network: Network, framing: Framing) -> None:
    """On a CPU, PyTorch 2.14 gives a strided convolution of a 1 x 1 map wrong gradients in bfloat16."""
    if settings.precision != "bfloat16" or processes.start().type != "cpu":
        return

    def refuse_one_place(layer: torch.nn.Module, inputs: tuple[torch.Tensor, ...]) -> None:
        if inputs[0].shape[-2:] == (1, 1):
            raise InputError(
                f"{settings.model} cannot train in bfloat16 on a CPU at only {settings.size} px; "
                "use the precision float32, or a larger size"
            )

    strided = (x for x in network.modules() if isinstance(x, torch.nn.Conv2d) and max(x.stride) > 1)
    with contextlib.ExitStack() as hooks, evaluating(network):
        for layer in strided:
            hooks.enter_context(layer.register_forward_pre_hook(refuse_one_place))
        network(torch.zeros(1, 3, *framing.size))
