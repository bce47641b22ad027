"""Models made elsewhere, as networks that read sRGB: timm's, Hugging Face's, ONNX files and plain callables."""

import importlib
import inspect
import json
import math
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from hueproof.errors import InputError
from hueproof.extras import import_extra
from hueproof.framing import Framing
from hueproof.models.model import DENSE_TASKS, Classifier, Model, make_model
from hueproof.models.probing import USUAL_SIZES, Findings, probe
from hueproof.nn import Standardize

ONNX_METADATA = "hueproof"


def _first_line(error: Exception) -> str:
    return (str(error).strip().splitlines() or [type(error).__name__])[0]


class _Timm(nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.standardize, self.model = Standardize(model.pretrained_cfg["mean"], model.pretrained_cfg["std"]), model

    def forward(self, images: Tensor) -> Tensor:
        return self.model(self.standardize(images))

    def embed(self, images: Tensor) -> Tensor:
        return self.model.forward_head(self.model.forward_features(self.standardize(images)), pre_logits=True)


def from_timm(name: str, pretrained: bool = True) -> Model:
    from timm.data import ImageNetInfo, infer_imagenet_subset

    from hueproof.models.timm_models import create_timm, timm_framing

    model = create_timm(name, pretrained).to(memory_format=torch.channels_last)
    config = model.pretrained_cfg
    classes = config.get("label_names")
    if classes is None and (subset := infer_imagenet_subset(model)):
        classes = ImageNetInfo(subset).label_descriptions()
    origin = {"kind": "timm", "name": f"{config['architecture']}.{config['tag']}" if config.get("tag") else name}
    return Classifier(
        _Timm(model),
        timm_framing(config),
        classes,
        name=f"timm:{name}",
        origin=origin,
        embeds_only=not model.num_classes,
    )


class _Transformers(nn.Module):
    def __init__(self, model: Any, mean: Sequence[float], std: Sequence[float]) -> None:
        super().__init__()
        self.standardize, self.model = Standardize(mean, std), model

    def forward(self, images: Tensor) -> Tensor:
        if self.model.base_model is self.model:
            return self.embed(images)
        return self.model(pixel_values=self.standardize(images)).logits

    def embed(self, images: Tensor) -> Tensor:
        output = self.model.base_model(pixel_values=self.standardize(images))
        pooled = getattr(output, "pooler_output", None)
        return output.last_hidden_state[:, 0] if pooled is None else pooled.flatten(1)


def _processor_framing(name: str, processor: dict[str, Any]) -> Framing:
    method: Any = {0: "nearest", 1: "lanczos", 3: "bicubic"}.get(int(processor.get("resample", 2)), "bilinear")
    size, crop = dict(processor.get("size") or {}), processor.get("do_center_crop") and dict(processor["crop_size"])
    if side := size.get("shortest_edge"):
        if processor.get("crop_pct") and not crop:  # ConvNeXt's rule, which squashes from 384 px
            return Framing((side, side), (side, side) if side >= 384 else int(side / processor["crop_pct"]), method)
        return Framing((crop["height"], crop["width"]) if crop else (side, side), side, method)
    if not size.get("height"):
        raise InputError(f"hf:{name} does not state its input size")
    sides = size["height"], size["width"]
    return Framing((crop["height"], crop["width"]) if crop else sides, sides, method)


def _transformers_class(config: Any) -> Any:
    transformers = import_extra("transformers", "hf")
    classifies = any("ForImageClassification" in name for name in config.architectures or ())
    return transformers.AutoModelForImageClassification if classifies else transformers.AutoModel


def rebuild_transformers(origin: dict[str, Any]) -> nn.Module:
    def without_code(part: dict[str, Any]) -> dict[str, Any]:
        """A config can name code on the hub, as its classes or as an attention kernel."""
        return {key: value for key, value in part.items() if key != "auto_map" and "implementation" not in key}

    stored = json.loads(json.dumps(origin["config"]), object_hook=without_code)
    config = import_extra("transformers", "hf").AutoConfig.for_model(**stored)
    model = _transformers_class(config).from_config(config, trust_remote_code=False)
    return _Transformers(model.float(), origin["mean"], origin["std"])


def from_transformers(name: str) -> Model:
    transformers = import_extra("transformers", "hf")
    try:
        config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
        processor = transformers.AutoImageProcessor.from_pretrained(name, trust_remote_code=False).to_dict()
        model = _transformers_class(config).from_pretrained(name, trust_remote_code=False, dtype=torch.float32)
    except Exception as error:  # the hub's client raises its own kinds, and those of its HTTP library
        raise InputError(f"cannot get hf:{name} as an image model: {_first_line(error)}") from error
    unusual = [key for key in ("do_flip_channel_order", "rescale_offset", "include_top") if processor.get(key)]
    if unusual or not math.isclose(processor.get("rescale_factor", 1 / 255), 1 / 255):
        raise InputError(f"hf:{name} has unusual preprocessing; wrap it in a function that reads sRGB in [0, 1]")
    normalises = processor.get("do_normalize", True)
    mean, std = (list(processor["image_mean"]), list(processor["image_std"])) if normalises else ([0.0] * 3, [1.0] * 3)
    embeds_only = model.base_model is model
    return Classifier(
        _Transformers(model, mean, std),
        _processor_framing(name, processor),
        None if embeds_only else [config.id2label[index] for index in range(config.num_labels)],
        name=f"hf:{name}",
        origin={
            "kind": "transformers",
            "config": json.loads(config.to_json_string(use_diff=False)),
            "mean": mean,
            "std": std,
        },
        embeds_only=embeds_only,
    )


class Onnx(nn.Module):
    """An ONNX file, run on the CPU. A fixed batch size is met by padding."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        runtime = import_extra("onnxruntime", "onnx")
        options = runtime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        options.add_session_config_entry("session.force_spinning_stop", "1")  # PyTorch needs the cores between calls
        try:
            self.session = runtime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        except Exception as error:  # ONNX Runtime's errors share no narrower base
            raise InputError(f"{path} is not a usable ONNX model: {_first_line(error)}") from None
        self.path, inputs = path, self.session.get_inputs()
        if len(inputs) != 1 or len(inputs[0].shape) != 4 or inputs[0].type != "tensor(float)":
            raise InputError(f"{path} must have one float32 input shaped (B, 3, H, W) or (B, H, W, 3)")
        shape = [side if isinstance(side, int) and side > 0 else None for side in inputs[0].shape]
        self.input_name, self.batch, self.channels_last = inputs[0].name, shape[0], shape[3] == 3 and shape[1] != 3
        self.sides = shape[1:3] if self.channels_last else shape[2:]

    def forward(self, images: Tensor) -> Tensor:
        pixels = (images.movedim(1, -1) if self.channels_last else images).detach().float().contiguous().cpu().numpy()
        step = self.batch or len(pixels)
        pixels = np.pad(pixels, [(0, -len(pixels) % step), (0, 0), (0, 0), (0, 0)]) if len(pixels) % step else pixels
        outputs = [self.session.run(None, {self.input_name: part})[0] for part in np.split(pixels, len(pixels) // step)]
        return torch.from_numpy(np.concatenate(outputs)[: len(images)]).to(images.device)


def from_onnx(path: Path) -> Model:
    network, origin = Onnx(path), {"kind": "onnx"}
    if stored := network.session.get_modelmeta().custom_metadata_map.get(ONNX_METADATA):
        known = json.loads(stored)
        framing = Framing.from_json(known["framing"])
        return Classifier(
            network, framing, known["classes"], name=path.name, origin=origin, embeds_only=known["embeds_only"]
        )
    height, width = network.sides
    fixed = Framing((height, width), min(height, width)) if height and width else None
    assumption = (
        f"{path.name} does not say how to normalise pictures; it was given sRGB in [0, 1] (see --mean and --std)."
    )
    return Classifier(network, fixed, name=path.name, origin=origin, assumptions=[assumption])


class _Callable(nn.Module):
    def __init__(self, function: Callable[[Tensor], Any]) -> None:
        super().__init__()
        self.function = function
        self.training = getattr(function, "training", False)
        self.takes_list = False

    def forward(self, images: Tensor) -> Any:
        output = self.function(list(images) if self.takes_list else images)
        if isinstance(output, list) and output and isinstance(output[0], dict):
            return [{key: torch.as_tensor(value) for key, value in found.items()} for found in output]
        output = output["out"] if isinstance(output, dict) and "out" in output else output
        return torch.as_tensor(getattr(output, "logits", output), device=images.device)


def from_callable(function: Callable[[Tensor], Any], name: str | None = None) -> Model:
    """A callable may say more about itself through the attributes `classes`, `input_size` and `embeds_only`."""
    if hasattr(function, "pretrained_cfg") and hasattr(function, "forward_head"):
        raise InputError(
            "a bare timm model expects normalised pictures, and would be given sRGB. Use hueproof.load('timm:NAME'), "
            "or put hueproof.nn.Standardize(mean, std) before it in a Sequential"
        )
    side = getattr(function, "input_size", None)
    framing = Framing.square(side) if isinstance(side, int) else None
    name = name or getattr(function, "__name__", type(function).__name__)
    classes, embeds_only = getattr(function, "classes", None), getattr(function, "embeds_only", False)
    network, sizes = _Callable(function), USUAL_SIZES if framing is None else [framing.size]
    if (found := probe(network, sizes)) is None:
        network.takes_list = True
        found = probe(network, sizes[:1])
        network.takes_list = found is not None
    found = found or Findings("classification")
    task = getattr(function, "task", "embedding" if embeds_only else found.task)
    if framing is not None and task in DENSE_TASKS:
        framing = Framing.squash(*framing.size)
    return make_model(network, framing, classes, name=name, task=task, activation=found.activation)


def import_callable(spec: str) -> Callable[[Tensor], Any]:
    """`package.module:name` is a model, or something that returns one when it is called without arguments."""
    module, _, attribute = spec.partition(":")
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        target: Any = importlib.import_module(module)
        for part in attribute.split("."):
            target = getattr(target, part)
        if callable(target) and not isinstance(target, nn.Module):
            parameters = list(inspect.signature(target).parameters.values())
            spreads = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
            if all(p.default is not p.empty or p.kind in spreads for p in parameters):
                target = target()
    except Exception as error:  # the user's own code
        raise InputError(f"cannot load {spec}: {type(error).__name__}: {_first_line(error)}") from error
    if not callable(target):
        raise InputError(f"{spec} gives a {type(target).__name__}, which is not a model")
    return target
