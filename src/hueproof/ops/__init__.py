"""The operations that have a fast form. Each is a PyTorch reference and a compiled CPU loop behind one dispatch."""

from hueproof.ops.dispatch import is_eager

__all__ = ["is_eager"]
