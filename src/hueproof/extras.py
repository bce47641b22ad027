"""Importing the libraries that only some users install."""

import importlib
from types import ModuleType

from hueproof.errors import InputError


def import_extra(module: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError:
        raise InputError(f"this needs {module}; install hueproof with its {extra!r} extra") from None
