"""Boundaries from brightness, colour and texture, and the BSDS benchmark."""

from hueproof.boundaries.detect import METHODS, Stages, detect, detect_files, stages
from hueproof.boundaries.fit import fit
from hueproof.boundaries.score import BoundaryScore, score

__all__ = ["METHODS", "BoundaryScore", "Stages", "detect", "detect_files", "fit", "score", "stages"]
