"""Architectures for any symmetry, models from elsewhere, and run folders."""

from hueproof.models.cost import Cost, cost
from hueproof.models.loading import ModelLike, load, save
from hueproof.models.model import Classifier, Model
from hueproof.models.network import Architecture, Network, create_model
from hueproof.models.registry import list_models

__all__ = [
    "Architecture",
    "Classifier",
    "Cost",
    "Model",
    "ModelLike",
    "Network",
    "cost",
    "create_model",
    "list_models",
    "load",
    "save",
]
