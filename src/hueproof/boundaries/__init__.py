"""Boundaries from brightness, colour and texture, and the BSDS benchmark."""

from hueproof.boundaries.benchmark import BoundaryScore, score
from hueproof.boundaries.detectors import METHODS, Stages, detect, stages
from hueproof.boundaries.map_writing import detect_files
from hueproof.boundaries.train_combiner import fit

__all__ = ["METHODS", "BoundaryScore", "Stages", "detect", "detect_files", "fit", "score", "stages"]
