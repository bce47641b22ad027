"""Recolouring and measuring pictures by settings of their own, as tensor operations or as one compiled pass."""

from hueproof.ops.cpu import color_map as cpu_color_map
from hueproof.ops.cpu import jpeg as cpu_jpeg
from hueproof.ops.cpu import recolor as cpu
from hueproof.ops.cpu.drawing import choose_parts
from hueproof.ops.dispatch import dispatch
from hueproof.ops.reference import color_map as reference_color_map
from hueproof.ops.reference import jpeg as reference_jpeg
from hueproof.ops.reference import recolor as reference
from hueproof.ops.reference.recolor import RANKED_WITHIN, Noise, Numbers, PixelProgram

__all__ = [
    "RANKED_WITHIN",
    "Noise",
    "Numbers",
    "PixelProgram",
    "apply_color_map",
    "choose_parts",
    "compress",
    "kth_largest",
    "moments",
    "recolor",
]

recolor = dispatch(reference.recolor, cpu.recolor)
moments = dispatch(reference.moments, cpu.moments)
kth_largest = dispatch(reference.kth_largest, cpu.kth_largest)
compress = dispatch(reference_jpeg.compress, cpu_jpeg.compress)
apply_color_map = dispatch(reference_color_map.apply_color_map, cpu_color_map.apply_color_map)
