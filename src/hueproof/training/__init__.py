"""One training loop, and the objectives that plug into it."""

from hueproof.training.evaluate import nearest_neighbours
from hueproof.training.jobs import pretrain, train
from hueproof.training.run import Run

__all__ = ["Run", "nearest_neighbours", "pretrain", "train"]
