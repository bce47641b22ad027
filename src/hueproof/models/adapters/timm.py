"""timm's models: published ones by name, and one's own as a folder, a repository, a checkpoint or a module."""

from typing import Any

import timm
import torch
from timm.data import ImageNetInfo, infer_imagenet_subset
from timm.models import load_model_config_from_hf
from timm.models._hub import load_model_config_from_path
from torch import Tensor

from hueproof.errors import InputError
from hueproof.models.adapters.base import Adapter, activation_of, count_outputs, first_line, real_names
from hueproof.models.adapters.checkpoints import Checkpoint
from hueproof.models.model import Model, make_model
from hueproof.models.options import Options
from hueproof.models.origins import ALL_GUESSED, CodeOrigin, TimmOrigin
from hueproof.models.preprocessing import PixelFormat
from hueproof.models.timm_models import timm_config, timm_framing
from hueproof.ops.layout import channels_last

REPOSITORIES = ("hf-hub:", "hf_hub:", "local-dir:")

# These would make timm read other files, which neither a run nor a checkpoint may ask for.
_LOADING_ARGUMENTS = ("pretrained", "checkpoint_path", "cache_dir")
_DATA_SETTINGS = ("input_size", "mean", "std", "crop_pct", "crop_mode", "interpolation")


class TimmNetwork(Adapter):
    def forward(self, images: Tensor) -> Tensor:
        return self.model(channels_last(self.encode(images)))

    def embed(self, images: Tensor) -> Tensor:
        features = self.model.forward_features(channels_last(self.encode(images)))
        return self.model.forward_head(features, pre_logits=True)


def pixels_of(config: dict[str, Any]) -> PixelFormat:
    channels = config["input_size"][0]
    if channels not in (1, 3):
        raise InputError(f"{config.get('architecture')} reads {channels} channels, and pictures have three")
    return PixelFormat.of(config["mean"], config["std"], "grey" if channels == 1 else "rgb")


def _model(module: Any, config: dict[str, Any], origin: TimmOrigin | CodeOrigin, name: str, outputs: int) -> Model:
    """The names in `config` count only if there is one for each output: a new head keeps the old configuration."""
    classes = real_names(config.get("label_names"))
    if classes is not None and len(classes) != max(outputs, 2):
        classes = None
    if classes is None and (subset := infer_imagenet_subset({"num_classes": outputs})):
        classes = ImageNetInfo(subset).label_descriptions()
    return make_model(
        TimmNetwork(module, origin),
        timm_framing(config),
        classes if outputs else None,
        task="classification" if outputs else "embedding",
        activation="none",
        name=name,
        origin=origin,
    )


def _create(name: str, arguments: dict[str, Any], pretrained: bool = False) -> Any:
    if forbidden := [key for key in arguments if key.startswith(_LOADING_ARGUMENTS)]:
        raise InputError(f"{forbidden[0]} is not an argument of timm's {name}")
    try:
        return timm.create_model(name, pretrained=pretrained, **arguments).to(memory_format=torch.channels_last)
    except Exception as error:  # the hub's client raises its own kinds, and those of its HTTP library
        raise InputError(f"cannot get timm:{name}: {first_line(error)}") from error


def open_published(name: str, pretrained: bool = True) -> Model:
    timm_config(name)  # which explains a wrong name
    module = _create(name, {}, pretrained)
    config = module.pretrained_cfg
    tagged = f"{config['architecture']}.{config['tag']}" if config.get("tag") else name
    return _model(module, config, TimmOrigin(name=tagged, pixels=pixels_of(config)), f"timm:{name}", module.num_classes)


def open_repository(source: str, name: str) -> Model:
    """`source` is `hf-hub:OWNER/NAME` or `local-dir:FOLDER`. timm reads their weights without running code."""
    module = _create(source, {}, pretrained=True)
    kind, _, place = source.partition(":")
    read_config = load_model_config_from_path if kind == "local-dir" else load_model_config_from_hf
    stated, architecture, arguments = read_config(place)
    config = timm.models.PretrainedCfg().to_dict() | stated | module.pretrained_cfg
    arguments = {**arguments, "num_classes": module.num_classes, "in_chans": config["input_size"][0]}
    if config.get("fixed_input_size"):
        arguments["img_size"] = list(config["input_size"][1:])
    origin = TimmOrigin(name=architecture, arguments=arguments, pixels=pixels_of(config))
    return _model(module, config, origin, name, module.num_classes)


def open_checkpoint(checkpoint: Checkpoint, architecture: str | None, options: Options) -> Model:
    """Preprocessing is that of the training script's arguments, and otherwise that of the published weights."""
    architecture = architecture or checkpoint.architecture
    if architecture is None:
        raise InputError(
            f"{checkpoint.path} does not name its architecture; "
            f"give the model as timm:NAME or torchvision:NAME, with --weights {checkpoint.path}"
        )
    settings = checkpoint.settings
    config = timm_config(architecture)
    config |= {key: settings[key] for key in _DATA_SETTINGS if settings.get(key)}
    side = options.size or settings.get("img_size")
    sides = (side, side) if side else config["input_size"][1:]
    channels = _weight_side(checkpoint, config["first_conv"], axis=1)
    config["input_size"] = (1 if channels == 1 else 3, *sides)
    config["label_names"] = None

    arguments = dict(settings.get("model_kwargs") or {})
    arguments["num_classes"] = _weight_side(checkpoint, config["classifier"], axis=0)
    arguments["in_chans"] = config["input_size"][0]
    if settings.get("gp"):
        arguments["global_pool"] = settings["gp"]
    if config["fixed_input_size"]:
        arguments["img_size"] = list(sides)
    module = _create(architecture, arguments)
    checkpoint.load_into(module, f"timm:{architecture}")

    name = checkpoint.path.name
    origin = TimmOrigin(name=architecture, arguments=arguments, pixels=pixels_of(config), guessed=ALL_GUESSED)
    model = _model(module, config, origin, name, module.num_classes)
    return model if settings else model.replace(assumptions=_assumptions(name, config))


def _weight_side(checkpoint: Checkpoint, layers: str | tuple[str, ...] | None, axis: int) -> int:
    """A side of the first layer's weight, or 0 if the checkpoint has no such layer."""
    layer = layers[0] if isinstance(layers, tuple | list) else layers
    weight = checkpoint.weights.get(f"{layer}.weight")
    return 0 if weight is None or weight.ndim <= axis else weight.shape[axis]


def _assumptions(name: str, config: dict[str, Any]) -> list[str]:
    return [
        f"{name} was given pictures of {config['input_size'][1]} px, as timm's published weights are (see --size).",
        f"{name} was given pictures normalised as for timm's published weights (see --mean and --std).",
    ]


def adapt_module(module: Any, name: str) -> Model:
    """A model that the user made with `timm.create_model`, and may have trained since."""
    config = timm.models.PretrainedCfg().to_dict() | module.pretrained_cfg
    sides = getattr(getattr(module, "patch_embed", None), "img_size", None) or config["input_size"][1:]
    config["input_size"] = (getattr(module, "in_chans", config["input_size"][0]), *sides)
    origin = CodeOrigin(pixels=pixels_of(config), guessed=ALL_GUESSED)
    head = module.get_classifier()
    head = head[0] if isinstance(head, tuple) else head  # a distilled model has two
    model = _model(module, config, origin, name, count_outputs(head))
    return model.replace(activation=activation_of(head), assumptions=_assumptions(name, config))


def rebuild(origin: TimmOrigin) -> TimmNetwork:
    timm_config(origin.name)  # which refuses the name of a repository
    return TimmNetwork(_create(origin.name, origin.arguments), origin)
