"""torchvision's classifiers, segmenters and detectors: by name, with one's own weights, or as modules."""

from typing import Any

from torch import nn
from torchvision import models

from hueproof.errors import InputError, unknown
from hueproof.framing import Framing
from hueproof.models.adapters.base import activation_of, count_outputs, first_line
from hueproof.models.adapters.checkpoints import Checkpoint
from hueproof.models.adapters.python import PythonNetwork
from hueproof.models.model import Model, make_model
from hueproof.models.origins import ALL_GUESSED, CodeOrigin, TorchvisionOrigin
from hueproof.models.outputs import TaskName
from hueproof.models.preprocessing import IMAGENET_PIXELS, PixelFormat, Resize

_FAMILIES: dict[TaskName, Any] = {
    "classification": models,
    "segmentation": models.segmentation,
    "detection": models.detection,
}
# The weights whose classes a module is taken to have, if it has as many.
_USUAL_WEIGHTS: dict[TaskName, Any] = {
    "classification": models.ResNet18_Weights.IMAGENET1K_V1,
    "segmentation": models.segmentation.FCN_ResNet50_Weights.COCO_WITH_VOC_LABELS_V1,
    "detection": models.detection.FasterRCNN_ResNet50_FPN_Weights.COCO_V1,
}


def _task_of(name: str) -> TaskName:
    names = {each: task for task, family in _FAMILIES.items() for each in models.list_models(family)}
    if name not in names:
        raise unknown("torchvision model", name, names)
    return names[name]


def _network(module: nn.Module, origin: TorchvisionOrigin | CodeOrigin, task: TaskName) -> PythonNetwork:
    return PythonNetwork(module, origin, takes_list=task == "detection")


def _framing(preset: Any) -> Framing:
    side = preset.crop_size[0]
    return Framing((side, side), preset.resize_size[0], preset.interpolation.value)


def _create(name: str, weights: str | None, arguments: dict[Any, Any]) -> nn.Module:
    if weights is None and _task_of(name) != "classification":
        arguments = {**arguments, "weights_backbone": None}
    if weights is None and name in ("googlenet", "inception_v3"):
        arguments = {**arguments, "init_weights": False}  # their own initialisation takes long, and warns
    try:
        return models.get_model(name, weights=weights, **arguments)
    except (OSError, RuntimeError, TypeError, ValueError, KeyError) as error:
        raise InputError(f"cannot get torchvision:{name}: {first_line(error)}") from error


def open_published(spec: str) -> Model:
    """`spec` is a name such as `resnet50`, or `resnet50.IMAGENET1K_V1` for other weights than the best."""
    name, _, tag = spec.partition(".")
    task = _task_of(name)
    choices = models.get_model_weights(name).__members__
    if (tag.upper() or "DEFAULT") not in choices:
        raise unknown(f"weights of {name}", tag, choices)
    weights = choices[tag.upper() or "DEFAULT"]
    preset = weights.transforms()
    origin = TorchvisionOrigin(
        name=name,
        weights=weights.name,
        pixels=PixelFormat() if task == "detection" else PixelFormat.of(preset.mean, preset.std),
        resize=Resize(shorter=preset.resize_size[0]) if task == "segmentation" else None,
    )
    return make_model(
        _network(_create(name, weights.name, {}), origin, task),
        _framing(preset) if task == "classification" else None,
        weights.meta["categories"],
        task=task,
        activation="none",
        name=f"torchvision:{spec}",
        origin=origin,
    )


def open_checkpoint(checkpoint: Checkpoint, name: str) -> Model:
    task = _task_of(name)
    arguments: dict[Any, Any] = {}
    if task == "segmentation" and any(key.startswith("aux_classifier.") for key in checkpoint.weights):
        arguments["aux_loss"] = True
    if name in ("googlenet", "inception_v3"):
        arguments["aux_logits"] = any(key.lower().startswith("aux") for key in checkpoint.weights)
    arguments["num_classes"] = _count_stored_classes(checkpoint, name, arguments)
    module = _create(name, None, arguments)
    checkpoint.load_into(module, f"torchvision:{name}")
    origin = TorchvisionOrigin(name=name, arguments=arguments, pixels=_usual_pixels(task), guessed=ALL_GUESSED)
    preset = models.get_model_weights(name).DEFAULT.transforms()
    framing = _framing(preset) if task == "classification" else None
    return _guessed_model(module, origin, task, framing, checkpoint.path.name)


def _count_stored_classes(checkpoint: Checkpoint, name: str, arguments: dict[Any, Any]) -> int:
    """The head is whatever grows with the classes, and its length in the checkpoint tells their number."""
    two, three = (_create(name, None, {**arguments, "num_classes": count}).state_dict() for count in (2, 3))
    for key, weight in checkpoint.weights.items():
        if key in two and two[key].shape != three[key].shape and weight.ndim:
            return len(weight) // (len(three[key]) - len(two[key]))
    raise InputError(f"{checkpoint.path} does not hold the weights of torchvision:{name}: it lacks the head's")


def _module_task(module: nn.Module, home: str) -> TaskName | None:
    """From the Python module that defines its `forward`. A part of a model, such as a backbone, has no task."""
    if home.startswith("torchvision.models.detection."):
        return "detection" if hasattr(module, "transform") else None
    if home.startswith("torchvision.models.segmentation."):
        return "segmentation" if hasattr(module, "backbone") else None
    is_classifier = home.count(".") == 2 and not home.endswith(("._utils", ".feature_extraction"))
    return "classification" if is_classifier else None


def adapt_module(module: nn.Module, home: str, name: str) -> Model | None:
    """A module does not say how it was trained, so torchvision's own habits are assumed."""
    if (task := _module_task(module, home)) is None:
        return None
    origin = CodeOrigin(pixels=_usual_pixels(task), guessed=ALL_GUESSED)
    framing = None
    if isinstance(module, models.VisionTransformer):
        framing = Framing((module.image_size, module.image_size), module.image_size * 256 // 224)
    elif isinstance(module, models.Inception3):
        framing = _framing(models.Inception_V3_Weights.DEFAULT.transforms())
    elif task == "classification" and _usual_classes(module, task):
        framing = _framing(_USUAL_WEIGHTS[task].transforms())
    return _guessed_model(module, origin, task, framing, name)


def _usual_pixels(task: TaskName) -> PixelFormat:
    return PixelFormat() if task == "detection" else IMAGENET_PIXELS  # detectors normalise by themselves


def _count_classes(module: Any, task: TaskName) -> int | None:
    if task != "detection":
        return count_outputs(module if task == "classification" else module.classifier)
    if hasattr(module, "roi_heads"):
        return getattr(getattr(module.roi_heads.box_predictor, "cls_score", None), "out_features", None)
    head = getattr(module.head, "classification_head", None)
    return getattr(head, "num_classes", getattr(head, "num_columns", None))


def _usual_classes(module: nn.Module, task: TaskName) -> list[str] | None:
    names = _USUAL_WEIGHTS[task].meta["categories"]
    return names if _count_classes(module, task) == len(names) else None


def _guessed_model(
    module: nn.Module, origin: TorchvisionOrigin | CodeOrigin, task: TaskName, framing: Framing | None, name: str
) -> Model:
    classes = _usual_classes(module, task)
    assumptions = []
    if framing is not None:
        assumptions.append(f"{name} was given pictures of {framing.size[0]} px, as is usual for it (see --size).")
    if task != "detection":
        assumptions.append(f"{name} was given pictures normalised as for ImageNet (see --mean and --std).")
    if classes is not None:
        assumptions.append(f"{name} was taken to have the classes of torchvision's weights (see --classes).")
    return make_model(
        _network(module, origin, task),
        framing,
        classes,
        task=task,
        activation=activation_of(module),
        name=name,
        origin=origin,
        assumptions=assumptions,
    )


def rebuild(origin: TorchvisionOrigin) -> PythonNetwork:
    return _network(_create(origin.name, origin.weights, origin.arguments), origin, _task_of(origin.name))
