"""Our preprocessing against the real one, for every image processor of transformers that can be made offline."""

import contextlib

import numpy as np
import pytest
import torch
import transformers as hf

from hueproof.data import to_float
from hueproof.models.adapters.processors import imitate

# These must be imitated, since a model behind the real processor cannot be exported.
COMMON = """ViT ConvNext CLIP Siglip Beit Bit DeiT Levit PoolFormer MobileNetV2 MobileViT EfficientNet PPLCNet Segformer
    Detr RTDetr Yolos Mask2Former"""


def every_processor():
    """With their default settings. Each class is there once for each backend, and the usual backend is taken."""
    names = sorted(
        name for name in dir(hf) if name.endswith("ImageProcessor") and not name.startswith(("Auto", "Base"))
    )
    for name in names:
        with contextlib.suppress(Exception):  # it needs a library or a download that is not there
            yield name, getattr(hf, name)()


def difference(imitation, processor, picture):
    """The mean difference, in levels."""
    images = to_float(np.array(imitation.framing.picture(picture) if imitation.framing else picture))[None]
    ours = imitation.pixels.encode(imitation.resize.apply(images) if imitation.resize else images)
    theirs = processor(images=picture, return_tensors="pt")["pixel_values"]
    assert ours.shape == theirs.shape
    return float(((ours - theirs).abs() * torch.tensor(imitation.pixels.std).view(3, 1, 1)).mean() * 255)


def test_an_imitation_is_right_or_is_not_used(blotchy):
    imitated = set()
    processors = dict(every_processor())
    for name, processor in processors.items():
        if (imitation := imitate(processor)) is not None:
            imitated.add(name.removesuffix("ImageProcessor"))
            # Other sizes than those it was checked on. A crop can go wrong in its rounding, so it gets more of them.
            crops = imitation.framing is not None and not imitation.framing.keeps_everything
            for size in [(120, 160), (333, 250), *((90, width) for width in range(101, 107) if crops)]:
                assert difference(imitation, processor, blotchy(*size)) < 1, (name, size)
    assert len(processors) > 80
    assert imitated >= set(COMMON.split())


@pytest.mark.parametrize(
    "make",
    [
        lambda: hf.ConvNextImageProcessor(size={"shortest_edge": 224}),
        lambda: hf.BitImageProcessor(size={"shortest_edge": 256}, crop_size=224),
        lambda: hf.CLIPImageProcessor(size={"shortest_edge": 20}, crop_size=32),
        lambda: hf.ViTImageProcessor(do_rescale=False, do_normalize=False, resample=0),
        lambda: hf.ViTImageProcessor(do_resize=False),
    ],
)
def test_other_settings_are_imitated(make, blotchy):
    processor = make()
    assert difference(imitate(processor), processor, blotchy(131, 177)) < 1
