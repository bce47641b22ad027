"""Colour augmentation and stain normalisation that drop into torchvision and albumentations pipelines.

Each takes PIL pictures, NumPy arrays (..., H, W, 3) and tensors (..., 3, H, W), as bytes or as floats in [0, 1], and
gives back the same kind. Masks, boxes and labels pass through.
"""

from hueproof.transforms.augmentation import Camera, Jitter, Shift, Stain
from hueproof.transforms.base import ColorTransform
from hueproof.transforms.macenko import Macenko
from hueproof.transforms.reinhard import Reinhard
from hueproof.transforms.vahadane import Vahadane

__all__ = ["Camera", "ColorTransform", "Jitter", "Macenko", "Reinhard", "Shift", "Stain", "Vahadane"]
