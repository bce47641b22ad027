"""A model together with what it takes to use it: its task, its framing and its class names."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, get_args

import torch
from torch import Tensor, nn

from hueproof.color import check_images
from hueproof.errors import InputError, unknown
from hueproof.framing import Framing
from hueproof.models.origins import Origin, as_origin
from hueproof.models.outputs import (
    Activation,
    Detections,
    TaskName,
    are_class_numbers,
    as_logits,
    checked_detections,
    checked_scores,
    logits_of_numbers,
)

if TYPE_CHECKING:
    from hueproof.data import Pictures

__all__ = ["Classifier", "Detections", "Model", "TaskName", "make_model"]

DENSE_TASKS = ("segmentation", "detection")


class Model(nn.Module):
    """A network with all that it takes to use it. It reads sRGB pictures (B, 3, H, W) in [0, 1], of any size.

    A picture passes through `front`, the framing, `corrections` and the network, in that order.

    Attributes:
        network: Reads framed sRGB pictures. It has `embed` if its embeddings can be had.
        framing: How pictures are brought to the network's size. A segmenter's or detector's may only squash.
        task: What the outputs are. Classification and multilabel give logits (B, K), and embedding (B, D).
            Segmentation gives logits (B, K, h, w) that cover the whole picture. Detection gives a dictionary of
            `boxes`, `labels` and `scores` for each picture, with corners in px of the picture as it was given.
        activation: What a foreign network has already done to its logits, which `checked` undoes. With None, that is
            judged from the scores themselves.
        front: Hardening layers that see the whole picture, because resizing and their shifts do not commute.
        corrections: Hardening layers that see the framed picture, where they cost least.
        tuned: The keys of `network.state_dict()` that hardening changed. A run stores them even for a user's module.
        classes: The outputs' names, if they are known.
        origin: How to build the network again, as it is stored in a run.
        assumptions: What had to be assumed about the model, for results to repeat.
        takes_any_size: Whether pictures from files stay whole even though the model has no framing.
        spec: The `MODEL` argument that it was loaded from, if any.
        load_options: The other arguments that `load` was given. From the command line they are the text as typed.
        report: Before and after, on a model that `harden` has just returned.

    >>> model = Model(nn.Conv2d(3, 5, 1), framing=None, task="segmentation")
    >>> model.checked(torch.rand(2, 3, 8, 12)).shape
    torch.Size([2, 5, 8, 12])
    """

    _FIELDS = (
        "network",
        "framing",
        "classes",
        "task",
        "activation",
        "name",
        "origin",
        "front",
        "corrections",
        "tuned",
        "assumptions",
        "takes_any_size",
    )

    def __init__(
        self,
        network: nn.Module,
        framing: Framing | None,
        classes: Sequence[str] | None = None,
        *,
        task: TaskName = "classification",
        activation: Activation | None = None,
        name: str = "model",
        origin: Origin | Mapping[str, Any] | None = None,
        front: Sequence[nn.Module] = (),
        corrections: Sequence[nn.Module] = (),
        tuned: Sequence[str] = (),
        assumptions: Sequence[str] = (),
        takes_any_size: bool = False,
    ) -> None:
        super().__init__()
        if task not in get_args(TaskName):
            raise unknown("task", task, get_args(TaskName))
        if task in DENSE_TASKS and framing is not None and not framing.keeps_everything:
            raise InputError(f"{name} must see the whole picture for {task}, so its framing may squash but not crop")
        self.front = nn.Sequential(*front)
        self.corrections = nn.Sequential(*corrections)
        self.network = network
        self.framing = framing
        self.classes = None if classes is None else tuple(classes)
        self.task = task
        self.activation = activation
        self.name = name
        self.origin = as_origin(origin)
        self.tuned = tuple(tuned)
        self.assumptions = tuple(assumptions)
        self.takes_any_size = takes_any_size
        self.training = self.front.training = self.corrections.training = network.training
        self.spec: str | None = None
        self.load_options: Mapping[str, Any] = {}
        self.report: Any = None

    def replace(self, **changes: Any) -> Model:
        """Another model with some fields changed. It shares the rest with this one."""
        return make_model(**{name: getattr(self, name) for name in self._FIELDS} | changes)

    @property
    def device(self) -> torch.device | None:
        """Where the network's weights are. An ONNX file and a plain function have none."""
        return device_of(self.network)

    @property
    def is_hardened(self) -> bool:
        return bool(len(self.front) or len(self.corrections) or self.tuned)

    @property
    def is_tunable(self) -> bool:
        """Whether the network has PyTorch weights that can be copied, tuned and stored."""
        return any(weight.is_floating_point() for weight in self.network.parameters())

    @property
    def can_embed(self) -> bool:
        return self.task == "embedding" or hasattr(self.network, "embed")

    @property
    def reads_text(self) -> bool:
        """Whether `named_after` can make a classifier of it."""
        return getattr(self.network, "zero_shot", None) is not None and not self.is_hardened

    def framing_for(self, pictures: Pictures) -> Framing | None:
        """How to frame pictures as they are read, so that the outputs are those of calling the model on them.

        None means that they must stay whole. Only a classifier that states no size gets one from the pictures.
        """
        if self.task in DENSE_TASKS or len(self.front):
            return None
        if self.framing is None and not (self.takes_any_size or self.is_hardened):
            return pictures.natural_framing()
        return self.framing

    def sized_for(self, pictures: Pictures) -> Model:
        """This model with the size that `framing_for` gives it as its own, so that a hardened copy keeps that size."""
        default = self.framing_for(pictures)
        if self.framing is not None or default is None:
            return self
        few = pictures.sample(25)
        if all(size == default.size for size in few.map(lambda _, image: (image.height, image.width))):
            return self  # they are fed whole as it is, and the model should go on taking other sizes
        return self.replace(framing=default)

    def named_after(self, pictures: Pictures) -> Model:
        """A model that reads text and was given no classes, such as CLIP, as a classifier of these pictures' classes.

        Any other model, and any model with unlabelled pictures, stays as it is.
        """
        if not self.reads_text or pictures.labels is None:
            return self
        network: Any = self.network
        classifier = network.zero_shot(pictures.classes)
        classifier.spec = self.spec
        classifier.load_options = self.load_options
        return classifier

    def prepare(self, images: Tensor) -> Tensor:
        """The pictures as the network gets them."""
        check_images(images)
        if images.ndim != 4:
            raise InputError(f"a model takes a batch (B, 3, H, W), not {tuple(images.shape)}; try images[None]")
        images = self.front(images)
        return self.corrections(images if self.framing is None else self.framing.tensor(images))

    def _apply_to(self, function: Callable[[Tensor], Any], images: Tensor) -> Any:
        """A front may make several views of each picture, whose outputs are averaged."""
        prepared = self.prepare(images)
        views = math.prod(getattr(layer, "views", 1) for layer in self.front)
        if views == 1:
            return function(prepared)
        if self.task == "detection":
            raise InputError(f"{self.name} gives boxes, which cannot be averaged over an orbit")
        return torch.stack([function(view) for view in prepared.unflatten(0, (views, -1)).unbind()]).mean(0)

    def forward(self, images: Tensor | Sequence[Tensor]) -> Any:
        if self.task != "detection":
            return self._apply_to(self.network, images)  # type: ignore[arg-type]
        if not isinstance(images, list | tuple):
            return self._detect(images)  # type: ignore[arg-type]
        # As torchvision's detectors do, take a list of pictures of different sizes.
        return [found for image in images for found in self._detect(image[None])]

    def _detect(self, images: Tensor) -> list[Detections]:
        detections = self._apply_to(self.network, images)
        if self.framing is None:
            return detections
        height, width = self.framing.size
        stretch = corner_scale(images) / images.new_tensor([width, height, width, height])
        return [{**found, "boxes": found["boxes"] * stretch} for found in detections]

    def embed(self, images: Tensor) -> Tensor:
        """The features that the head reads, shaped (B, D). For a network that hides them, its outputs."""
        return self._apply_to(getattr(self.network, "embed", self.network), images)

    def checked(self, images: Tensor) -> Any:
        """The outputs in float32 and in just the form that `task` states, or a clear error.

        Probabilities become logits, and a single yes-or-no score becomes two. Gradients pass through.
        """
        try:
            outputs = self(images)
        except InputError:
            raise
        except (RuntimeError, TypeError, ValueError, LookupError, AttributeError, AssertionError) as error:
            raise InputError(f"{self.name} failed on pictures shaped {tuple(images.shape)}: {error}") from error
        try:
            return self._in_form(outputs, len(images))
        except InputError as error:
            raise InputError(f"{self.name} {error}") from None

    def _in_form(self, outputs: Any, pictures: int) -> Tensor | list[Detections]:
        if self.task == "detection":
            return checked_detections(outputs, pictures, self.classes)
        if self.task != "embedding" and are_class_numbers(outputs):
            return checked_scores(logits_of_numbers(outputs, self.classes), pictures, self.task)
        scores = checked_scores(outputs, pictures, self.task)
        if self.task == "embedding":
            return scores
        logits = as_logits(scores, self.task, self.activation)
        if self.classes is not None and logits.shape[1] != len(self.classes):
            outputs = "one output, for two classes," if logits.shape != scores.shape else f"{logits.shape[1]} outputs"
            raise InputError(f"has {outputs} but {len(self.classes)} class names")
        return logits


class Classifier(Model):
    """A `Model` that gives logits or, with `embeds_only`, embeddings."""

    def __init__(
        self,
        network: nn.Module,
        framing: Framing | None,
        classes: Sequence[str] | None = None,
        *,
        embeds_only: bool = False,
        **options: Any,
    ) -> None:
        options.setdefault("task", "embedding" if embeds_only else "classification")
        super().__init__(network, framing, classes, **options)

    @property
    def embeds_only(self) -> bool:
        return self.task == "embedding"

    @embeds_only.setter
    def embeds_only(self, is_embedder: bool) -> None:
        self.task = "embedding" if is_embedder else "classification"


def make_model(
    network: nn.Module,
    framing: Framing | None,
    classes: Sequence[str] | None = None,
    *,
    task: TaskName,
    **options: Any,
) -> Model:
    """A `Classifier` if the task gives one row for each picture, and otherwise a plain `Model`."""
    return (Model if task in DENSE_TASKS else Classifier)(network, framing, classes, task=task, **options)


def device_of(module: nn.Module) -> torch.device | None:
    return next((tensor.device for tensor in itertools.chain(module.parameters(), module.buffers())), None)


def default_framing(side: int, task: TaskName) -> Framing:
    """What a size means for a model that states nothing more: the central square, unless it must see everything."""
    return Framing.squash(side, side) if task in DENSE_TASKS else Framing.square(side)


def corner_scale(images: Tensor) -> Tensor:
    """Width, height, width and height of a batch, in a way that an exported graph follows for any size."""
    height = torch.ones_like(images[0, 0, :, 0], dtype=torch.float32).sum()
    width = torch.ones_like(images[0, 0, 0, :], dtype=torch.float32).sum()
    return torch.stack([width, height, width, height])
