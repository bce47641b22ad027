"""One training loop, and the objectives that plug into it."""

from hueproof.training.jobs import pretrain, train
from hueproof.training.run import Run

__all__ = ["Run", "pretrain", "train"]
