"""Hugging Face models: by name, from a folder, or as modules. Code that a repository brings is never run."""

import contextlib
import functools
import json
import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from hueproof.errors import InputError, some
from hueproof.extras import import_extra
from hueproof.framing import Framing
from hueproof.models.adapters import processors, zero_shot
from hueproof.models.adapters.base import first_line, real_names
from hueproof.models.adapters.transformers_networks import (
    NETWORKS,
    Embedder,
    TransformersNetwork,
    reads_text,
    without_text_tower,
)
from hueproof.models.model import DENSE_TASKS, Model, make_model
from hueproof.models.options import Options, Prompts
from hueproof.models.origins import ALL_GUESSED, CodeOrigin, Guess, Head, TransformersOrigin
from hueproof.models.outputs import TaskName
from hueproof.models.preprocessing import PixelFormat, Resize

# What the name of a model's class holds, for each family.
_HEADS: dict[str, Head] = {
    "ForImageClassification": "classification",
    "ForSemanticSegmentation": "segmentation",
    "FormerForUniversalSegmentation": "mask-classification",
    "FormerForInstanceSegmentation": "mask-classification",
    "ForObjectDetection": "detection",
}
_WHOLE_ENCODERS = ("WithProjection", "Backbone")  # whose last layers belong to the embedding
_ENCODER_ENDINGS = (*_WHOLE_ENCODERS, "Model", "ForPreTraining", "ForMaskedImageModeling")
_TASKS: dict[Head, TaskName] = {
    "embedding": "embedding",
    "classification": "classification",
    "zero-shot": "classification",
    "segmentation": "segmentation",
    "mask-classification": "segmentation",
    "detection": "detection",
}


def _library() -> Any:
    return import_extra("transformers", "hf")


@contextlib.contextmanager
def _fetching(what: str) -> Iterator[None]:
    """The library's own report on the weights is kept quiet, since `_check_loading` judges them."""
    logger = logging.getLogger("transformers")
    _library()  # which sets that logger's level
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # the hub's client raises its own kinds, and those of its HTTP library
        raise InputError(f"cannot get {what}: {first_line(error)}") from error
    finally:
        logger.setLevel(level)


def read_config(source: str) -> Any:
    with _fetching(f"hf:{source} as an image model"):
        return _library().AutoConfig.from_pretrained(source, trust_remote_code=False)


def read_processor(source: str | Path) -> Any:
    with _fetching(f"the image processor of {source}"):
        return _library().AutoImageProcessor.from_pretrained(source, trust_remote_code=False)


def _head_of(architecture: str, name: str, task: TaskName | None) -> Head:
    """A head that we cannot read is refused, since the rest of the model would pass for an embedder."""
    if task == "embedding" or not architecture or architecture.endswith(_ENCODER_ENDINGS):
        return "embedding"
    for part, head in _HEADS.items():
        if part in architecture and not architecture.startswith(("OneFormer", "Owl", "GroundingDino", "MMGrounding")):
            return head
    raise InputError(
        f"{name} is a {architecture}, which is no classifier, segmenter or detector of pictures alone. "
        "For the embeddings of its encoder, pass --task embedding"
    )


def _model_class(config: Any, head: Head) -> Any:
    """The class that the weights were saved from, or for embeddings the encoder inside it."""
    transformers = _library()
    architecture = (config.architectures or [""])[0]
    if head in ("embedding", "zero-shot") and not architecture.endswith(_WHOLE_ENCODERS):
        return transformers.MODEL_MAPPING[type(config)]
    return _library_class(architecture, "model", transformers.PreTrainedModel)


def _library_class(name: str, what: str, family: type) -> Any:
    """A name from a file may stand only for one of the library's own classes of this family."""
    found = getattr(_library(), name, None)
    if not (isinstance(found, type) and issubclass(found, family)):
        raise InputError(f"transformers has no {what} {name!r}")
    return found


def _check_loading(name: str, model: Any, report: Mapping[str, Any]) -> bool:
    """Refuse weights that are missing, or layers that the configuration leaves out. Tell whether there is a pooler."""
    missing = set(report["missing_keys"])
    of_pooler = {key for key in missing if key.startswith("pooler.")}
    if missing := {key for key in missing - of_pooler if not key.endswith("mask_token")}:
        raise InputError(f"{name} lacks weights, which would be left random: {some(sorted(missing), 3)}")
    patterns = {re.sub(r"\d+", "N", key) for key in model.state_dict()}
    if further := [key for key in report["unexpected_keys"] if re.sub(r"\d+", "N", key) in patterns]:
        raise InputError(f"{name} has weights for more layers than its configuration: {some(sorted(further), 3)}")
    return not of_pooler


def open_repository(source: str, config: Any, options: Options) -> Model:
    name = f"hf:{source}"
    head = _head_of((config.architectures or [""])[0], name, options.task)
    config._attn_implementation = None  # a configuration can name a kernel on the hub, which is code
    if config.model_type == "vit_mae":  # which hides three quarters of each picture, even in evaluation
        config.mask_ratio = 0.0
    processor = read_processor(source)
    with _fetching(f"{name} as an image model"):
        model, report = _model_class(config, head).from_pretrained(
            source, config=config, trust_remote_code=False, dtype="float32", output_loading_info=True
        )
    if not (has_pooler := _check_loading(name, model, report)):
        model.pooler = None
    return _adapt(model, processor, head, name, options, has_pooler=has_pooler)


def adapt_module(module: Any, name: str, options: Options) -> Model:
    """The processor is the one beside its weights, or else the default for its kind."""
    head = _head_of(type(module).__name__, name, options.task)
    if getattr(module.config, "mask_ratio", 0) and module.config.model_type == "vit_mae":
        raise InputError(f"{name} hides a part of each picture at random; set its config.mask_ratio to 0")
    assumptions = []
    try:
        processor = read_processor(module.name_or_path) if module.name_or_path else None
    except InputError:
        processor = None
    is_default = processor is None
    if is_default:
        processor = _default_processor(module.config, name)
        assumptions.append(
            f"{name} was given pictures normalised as by {type(processor).__name__} (see --mean and --std)."
        )
    is_wrapped_encoder = head == "embedding" and not type(module).__name__.endswith(_WHOLE_ENCODERS)
    model = _adapt(module.base_model if is_wrapped_encoder else module, processor, head, name, options, is_code=True)
    side = getattr(getattr(module.config, "vision_config", module.config), "image_size", None)
    framing = model.framing
    if is_default and framing is not None and isinstance(side, int) and framing.size != (side, side):
        framing = Framing.squash(side, side, framing.interpolation)
    return model.replace(framing=framing, assumptions=[*assumptions, *model.assumptions])


def _default_processor(config: Any, name: str) -> Any:
    with _fetching(f"an image processor for {name}"):
        found = _library().IMAGE_PROCESSOR_MAPPING[type(config)]
        choices = found.values() if isinstance(found, Mapping) else reversed(found)  # one for each backend
        return next(filter(None, choices))()


def _imitation(processor: Any, head: Head, name: str) -> tuple[processors.Imitation | None, list[str]]:
    """How to prepare pictures, with None for the processor itself, and what that assumes."""
    imitation = processors.imitate(processor)
    keeps_everything = imitation is not None and (imitation.framing is None or imitation.framing.keeps_everything)
    if head == "detection" and imitation is not None and imitation.framing is not None and keeps_everything:
        # The adapter squashes, and no framing before it, so that the processor can be given the picture itself.
        squash = Resize(squash=imitation.framing.size, interpolation=imitation.framing.interpolation)
        return processors.Imitation(imitation.pixels, resize=squash), []
    if keeps_everything or _TASKS[head] not in DENSE_TASKS:
        return imitation, []
    if head == "detection" and imitation is None:
        return None, []
    if head == "detection" or (whole := processors.imitate_without_cropping(processor)) is None:
        raise InputError(f"{name} has a processor that cuts pictures, so its answers would not cover them")
    return whole, [f"The processor of {name} crops or pads pictures. They were squashed instead, to keep them whole."]


def _adapt(
    module: Any, processor: Any, head: Head, name: str, options: Options, has_pooler: bool = True, is_code: bool = False
) -> Model:
    is_text_model = head == "embedding" and reads_text(module)
    options.allow_only(*(["prompts"] if is_text_model and options.task != "embedding" else []), model=name)
    imitation, assumptions = _imitation(processor, head, name)
    has_class_token = any(re.search("cls_token|class_embedding", key) for key, _ in module.named_parameters())
    origin = TransformersOrigin(
        config=json.loads(module.config.to_json_string(use_diff=False)),
        head=head,
        processor=json.loads(processor.to_json_string()) if imitation is None or head == "detection" else None,
        runs_processor=imitation is None,
        pooling="first" if has_class_token else "mean",
        has_pooler=has_pooler,
        pixels=PixelFormat() if imitation is None else imitation.pixels,
        resize=None if imitation is None else imitation.resize,
    )
    task = _TASKS[head]
    if task == "classification" and module.config.problem_type == "multi_label_classification":
        task = "multilabel"
    names = None if task == "embedding" else _class_names(module.config)
    network = NETWORKS[head](without_text_tower(module) if is_text_model else module, origin, processor)
    guessed: tuple[Guess, ...] = ("classes",) if imitation is None else ALL_GUESSED
    model = make_model(
        network,
        None if imitation is None else imitation.framing,
        real_names(names),
        task=task,
        activation="none",
        name=name,
        origin=CodeOrigin(pixels=origin.pixels, resize=origin.resize, guessed=guessed) if is_code else origin,
        assumptions=assumptions,
        takes_any_size=True,
    )
    if not is_text_model or options.task == "embedding":
        return model
    assert isinstance(network, Embedder)
    classify = functools.partial(_zero_shot, model, module, origin, options.prompts)
    classes = options.classes or (list(options.prompts) if isinstance(options.prompts, Mapping) else None)
    if classes is not None:
        return classify(classes)
    network.zero_shot = lambda classes: classify(classes)  # a deep copy would copy a partial, text tower and all
    return model


def _class_names(config: Any) -> list[str]:
    """Some detectors skip numbers, which then stand for themselves."""
    return [config.id2label.get(index, str(index)) for index in range(max(config.id2label) + 1)]


def _zero_shot(
    embedder: Model, module: Any, origin: TransformersOrigin, prompts: Prompts | None, classes: Sequence[str]
) -> Model:
    texts = zero_shot.prompts_for(classes, prompts)
    with _fetching(f"the tokenizer of {embedder.name}"):
        tokenizer = _library().AutoTokenizer.from_pretrained(module.name_or_path, trust_remote_code=False)
    embeddings = zero_shot.embed_prompts(module, tokenizer, texts)
    origin = origin.model_copy(update={"head": "zero-shot", "prompted_classes": tuple(embeddings.shape)})
    network = NETWORKS["zero-shot"](embedder.network.model, origin, embedder.network.processor)
    network.text_embeddings = embeddings
    assumption = f"{embedder.name} chooses among prompts such as {texts[0][0]!r} (see --prompts)."
    return embedder.replace(
        network=network,
        classes=classes,
        task="classification",
        origin=origin,
        assumptions=[*embedder.assumptions, *([assumption] if prompts is None else [])],
    )


def _without_code(part: dict[str, Any]) -> dict[str, Any]:
    """A configuration can name code on the hub, as its classes or as an attention kernel, and weights to download."""
    kept = {key: value for key, value in part.items() if key != "auto_map" and "implementation" not in key}
    return kept | ({"use_pretrained_backbone": False} if "use_pretrained_backbone" in kept else {})


def _rebuild_processor(settings: dict[str, Any]) -> Any:
    name = str(settings.get("image_processor_type"))
    return _library_class(name, "image processor", _library().BaseImageProcessor).from_dict(_without_code(settings))


def rebuild(origin: TransformersOrigin) -> TransformersNetwork:
    config = _library().AutoConfig.for_model(**json.loads(json.dumps(origin.config), object_hook=_without_code))
    model = _model_class(config, origin.head)(config).float()
    if not origin.has_pooler:
        model.pooler = None
    if reads_text(model):
        model = without_text_tower(model)
    processor = None if origin.processor is None else _rebuild_processor(origin.processor)
    return NETWORKS[origin.head](model, origin, processor)
