"""The inner loops of finding and scoring boundaries."""

from hueproof.ops.cpu import best_plane as cpu_best_plane
from hueproof.ops.cpu import half_discs as cpu_half_discs
from hueproof.ops.cpu.pairing import pair_pixels
from hueproof.ops.cpu.thinning import thin
from hueproof.ops.dispatch import dispatch
from hueproof.ops.reference import best_plane as reference_best_plane
from hueproof.ops.reference import half_discs as reference_half_discs
from hueproof.ops.reference.half_discs import half_discs

__all__ = ["best_plane", "chi_square", "half_discs", "pair_pixels", "thin"]

best_plane = dispatch(reference_best_plane.best_plane, cpu_best_plane.best_plane)
chi_square = dispatch(reference_half_discs.chi_square, cpu_half_discs.chi_square)
