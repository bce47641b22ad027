"""Turning class names into the text embeddings that CLIP and SigLIP compare pictures with."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from hueproof.errors import InputError, some
from hueproof.models.options import Prompts
from hueproof.nn.check import evaluating
from hueproof.progress import task

DEFAULT_PROMPT = "This is a photo of {}."  # that of transformers' pipeline
_TEXTS_AT_A_TIME = 64


def prompts_for(classes: Sequence[str], prompts: Prompts | None) -> list[list[str]]:
    """The texts of each class.

    >>> prompts_for(["sea_lion"], ["a {}", "a drawing of a {}"])
    [['a sea lion', 'a drawing of a sea lion']]
    """
    if isinstance(prompts, Mapping):
        if missing := [name for name in classes if name not in prompts]:
            raise InputError(f"there is no prompt for {some(missing)}")
        return [_texts(prompts[name]) for name in classes]
    templates = _texts(DEFAULT_PROMPT if prompts is None else prompts)
    if without := [template for template in templates if "{}" not in template]:
        raise InputError(f"the prompt {without[0]!r} needs {{}} where the class's name goes")
    return [[template.replace("{}", _in_words(name)) for template in templates] for name in classes]


def _in_words(name: str) -> str:
    """`n01440764 tench, Tinca tinca` is a tench."""
    has_id = re.match(r"n\d{8}[\s_]+([^,]+)", name)
    return (has_id[1] if has_id else name).replace("_", " ")


def _texts(given: Any) -> list[str]:
    texts = [given] if isinstance(given, str) else given
    if not isinstance(texts, list | tuple) or not texts or not all(isinstance(text, str) for text in texts):
        raise InputError(f"a prompt is a text or a list of texts, not {given!r}")
    return list(texts)


def embed_prompts(model: Any, tokenizer: Any, prompts: list[list[str]]) -> Tensor:
    """A unit vector for each class (K, D): the mean direction of its prompts."""
    texts = [text for each in prompts for text in each]
    longest = model.config.text_config.max_position_embeddings
    # SigLIP reads its embedding from the last position, and was trained on texts that were padded to full length.
    padding = "max_length" if "siglip" in model.config.model_type else True
    embeddings = []
    with evaluating(model), task("Reading the prompts", len(texts)) as advance:
        for start in range(0, len(texts), _TEXTS_AT_A_TIME):
            some_texts = texts[start : start + _TEXTS_AT_A_TIME]
            tokens = tokenizer(some_texts, padding=padding, max_length=longest, truncation=True, return_tensors="pt")
            features = model.get_text_features(**tokens.to(model.text_model.device))
            embeddings.append(F.normalize(getattr(features, "pooler_output", features), dim=1))
            advance(len(some_texts))
    by_class = torch.cat(embeddings).split([len(each) for each in prompts])
    return F.normalize(torch.stack([each.mean(0) for each in by_class]), dim=1)
