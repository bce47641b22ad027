"""See how much a vision model leans on colour, and make models that keep working when colour shifts."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hueproof import boundaries, color, colors, data, models, nn, transforms
    from hueproof.data import load_data, read_image
    from hueproof.errors import InputError
    from hueproof.framing import Framing
    from hueproof.models import create_model, list_models, load, save
    from hueproof.models.export import export
    from hueproof.recipes.demo import demo
    from hueproof.recipes.reproduce import reproduce
    from hueproof.settings import Settings
    from hueproof.workflows.auditing import audit
    from hueproof.workflows.drifting import drift
    from hueproof.workflows.hardening import harden
    from hueproof.workflows.prediction import predict
    from hueproof.workflows.training import compare, pretrain, train

__version__ = "0.2.0"
__all__ = [
    "Framing",
    "InputError",
    "Settings",
    "audit",
    "boundaries",
    "color",
    "colors",
    "compare",
    "create_model",
    "data",
    "demo",
    "drift",
    "export",
    "harden",
    "list_models",
    "load",
    "load_data",
    "models",
    "nn",
    "predict",
    "pretrain",
    "read_image",
    "reproduce",
    "save",
    "train",
    "transforms",
]

# Names are imported on first use, so that `hueproof --help` does not wait for PyTorch.
_HOMES = {
    "workflows.auditing": ("audit",),
    "workflows.drifting": ("drift",),
    "workflows.hardening": ("harden",),
    "workflows.prediction": ("predict",),
    "workflows.training": ("compare", "pretrain", "train"),
    "data": ("load_data", "read_image"),
    "errors": ("InputError",),
    "framing": ("Framing",),
    "models": ("create_model", "list_models", "load", "save"),
    "models.export": ("export",),
    "recipes.demo": ("demo",),
    "recipes.reproduce": ("reproduce",),
    "settings": ("Settings",),
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'hueproof' has no attribute {name!r}")
    home = next((module for module, names in _HOMES.items() if name in names), None)
    module = importlib.import_module(f"hueproof.{home or name}")
    return module if home is None else getattr(module, name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
