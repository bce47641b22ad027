"""Colour-equivariant layers. Group features are plain tensors shaped (B, C, G, H, W), with any strides."""

from hueproof.nn.canonical import Canonical, Standardize
from hueproof.nn.check import equivariance_error, invariance_error
from hueproof.nn.conv import GroupConv2d
from hueproof.nn.heads import PermutingLinear
from hueproof.nn.invariant import Invariant
from hueproof.nn.lift import LiftConv2d
from hueproof.nn.light import Light, Ranks
from hueproof.nn.norm import ConvNorm, GroupBatchNorm, GroupInstanceNorm, GroupLayerNorm, GroupPixelNorm
from hueproof.nn.plain import to_plain
from hueproof.nn.pool import GroupAdaptiveAvgPool2d, GroupAvgPool2d, GroupDropout, GroupMaxPool2d, GroupPool
from hueproof.nn.upsample import GroupUpsample

__all__ = [
    "Canonical",
    "ConvNorm",
    "GroupAdaptiveAvgPool2d",
    "GroupAvgPool2d",
    "GroupBatchNorm",
    "GroupConv2d",
    "GroupDropout",
    "GroupInstanceNorm",
    "GroupLayerNorm",
    "GroupMaxPool2d",
    "GroupPixelNorm",
    "GroupPool",
    "GroupUpsample",
    "Invariant",
    "LiftConv2d",
    "Light",
    "PermutingLinear",
    "Ranks",
    "Standardize",
    "equivariance_error",
    "invariance_error",
    "to_plain",
]
