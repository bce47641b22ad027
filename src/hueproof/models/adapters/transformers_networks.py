"""A network for each family of Hugging Face's vision models."""

import inspect
from annotationlib import Format
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional as F

from hueproof.models.adapters.base import Adapter
from hueproof.models.model import corner_scale
from hueproof.models.origins import Head, TransformersOrigin
from hueproof.models.outputs import Detections
from hueproof.models.running import is_running
from hueproof.ops.layout import channels_last

if TYPE_CHECKING:
    from hueproof.models.model import Model

_LEAST_PROBABILITY = 1e-30


def reads_text(model: Any) -> bool:
    """Whether it is a pair of towers, such as CLIP, that puts pictures and texts into one space."""
    return hasattr(model, "get_image_features") and hasattr(model, "get_text_features")


class TransformersNetwork(Adapter):
    def __init__(self, model: Any, origin: TransformersOrigin, processor: Any) -> None:
        super().__init__(model, origin)
        self.processor = processor
        self.runs_processor = origin.runs_processor
        self.pooling = origin.pooling

    def wants_processor(self, images: Tensor) -> bool:
        return self.runs_processor

    def inputs(self, images: Tensor, function: Callable[..., Any]) -> dict[str, Tensor]:
        """The keyword arguments for `function`, which is the model or a part of it."""
        forward = getattr(function, "forward", function)
        accepted = inspect.signature(forward, annotation_format=Format.FORWARDREF).parameters
        if self.wants_processor(images):
            pixels = images.detach().clamp(0, 1).mul(255).round().byte().permute(0, 2, 3, 1).cpu().numpy()
            made = dict(self.processor(images=[Image.fromarray(each) for each in pixels], return_tensors="pt"))
        else:
            made = {"pixel_values": channels_last(self.encode(images))}
        if "pixel_values" in made and "pixel_values" not in accepted and "inputs" in accepted:  # as Perceiver names it
            made["inputs"] = made.pop("pixel_values")
        return {key: value.to(images.device) for key, value in made.items() if key in accepted}

    def run(self, function: Callable[..., Any], images: Tensor) -> Any:
        return function(**self.inputs(images, function))

    def pooled(self, encoder: Any, images: Tensor) -> Tensor:
        """An encoder's embeddings (B, D)."""
        if reads_text(encoder):
            features = self.run(encoder.get_image_features, images)
            return features if isinstance(features, Tensor) else features.pooler_output
        inputs = self.inputs(images, encoder)
        if encoder.config.model_type == "vit_mae":  # which would shuffle the patches at random
            patches = encoder.embeddings.patch_embeddings.num_patches
            inputs["noise"] = torch.arange(patches, device=images.device).float().expand(images.shape[0], -1)
        outputs = encoder(**inputs)
        for name in ("image_embeds", "pooler_output"):
            if getattr(outputs, name, None) is not None:
                return getattr(outputs, name).flatten(1)
        states = outputs.feature_maps[-1] if hasattr(outputs, "feature_maps") else outputs.last_hidden_state
        if states.ndim == 4:
            return states.mean((2, 3))
        return states[:, 0] if self.pooling == "first" else states.mean(1)


class Embedder(TransformersNetwork):
    """`zero_shot` makes a classifier for given class names, if the model reads text."""

    zero_shot: Callable[[Sequence[str]], Model] | None = None

    def forward(self, images: Tensor) -> Tensor:
        return self.pooled(self.model, images)


class ImageClassifier(TransformersNetwork):
    def forward(self, images: Tensor) -> Tensor:
        return self.run(self.model, images).logits

    def embed(self, images: Tensor) -> Tensor:
        encoder = getattr(self.model, "vision_model", self.model.base_model)
        is_separate = encoder is not self.model and self.model.config.model_type != "perceiver"
        return self.pooled(encoder, images) if is_separate else self(images)


class ZeroShot(TransformersNetwork):
    """Compares a picture's embedding with those of the classes' prompts. The text tower is no longer needed."""

    text_embeddings: Tensor

    def __init__(self, model: Any, origin: TransformersOrigin, processor: Any) -> None:
        super().__init__(model, origin, processor)
        assert origin.prompted_classes is not None
        self.register_buffer("text_embeddings", torch.zeros(origin.prompted_classes))

    def embed(self, images: Tensor) -> Tensor:
        return self.pooled(self.model, images)

    def forward(self, images: Tensor) -> Tensor:
        cosines = F.normalize(self.embed(images), dim=1) @ self.text_embeddings.T
        if hasattr(self.model, "temperature"):  # as ALIGN has it
            return cosines / self.model.temperature
        return cosines * self.model.logit_scale.exp() + getattr(self.model, "logit_bias", 0)


class Segmenter(TransformersNetwork):
    def forward(self, images: Tensor) -> Tensor:
        return self.run(self.model, images).logits


class MaskClassifier(TransformersNetwork):
    """MaskFormer's kind, which gives masks and a class for each. A pixel's score for a class sums over the masks."""

    def forward(self, images: Tensor) -> Tensor:
        outputs = self.run(self.model, images)
        classes = outputs.class_queries_logits.softmax(-1)[..., :-1]  # the last one means no object
        scores = torch.einsum("bqk,bqhw->bkhw", classes, outputs.masks_queries_logits.sigmoid())
        return scores.clamp_min(_LEAST_PROBABILITY).log()


class Detector(TransformersNetwork):
    """The processor decodes the boxes. None is dropped for a low score, because mAP counts them all."""

    def __init__(self, model: Any, origin: TransformersOrigin, processor: Any) -> None:
        super().__init__(model, origin, processor)
        self.processor_pixels = origin.pixels

    def wants_processor(self, images: Tensor) -> bool:
        """The processor rounds to bytes as it resizes, and that alone moves DETR's mAP by some thousandths."""
        is_unchanged = self.pixels == self.processor_pixels
        return self.runs_processor or (is_running.get() and is_unchanged and not images.requires_grad)

    def forward(self, images: Tensor) -> list[Detections]:
        detections = self.processor.post_process_object_detection(self.run(self.model, images), threshold=-1.0)
        scale = corner_scale(images)
        return [
            {"boxes": found["boxes"] * scale, "labels": found["labels"], "scores": found["scores"]}
            for found in detections
        ]


NETWORKS: dict[Head, type[TransformersNetwork]] = {
    "embedding": Embedder,
    "classification": ImageClassifier,
    "zero-shot": ZeroShot,
    "segmentation": Segmenter,
    "mask-classification": MaskClassifier,
    "detection": Detector,
}


def without_text_tower(model: nn.Module) -> nn.Module:
    """A shallow copy, so that the text tower's weights are neither moved, tuned nor stored."""
    tower = object.__new__(type(model))
    vars(tower).update(vars(model))
    tower._modules = {name: part for name, part in model._modules.items() if not name.startswith("text_")}
    return tower
