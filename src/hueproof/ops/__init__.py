"""The operations that have a fast form. Each is a PyTorch reference and a compiled CPU loop behind one dispatch.

To add one, write it in `reference`, write a function with the same arguments in `cpu`, and join the two with `dispatch`
in a module beside this one, as `pooling` does. Code outside this package imports only those modules.
"""

from hueproof.ops.dispatch import is_eager

__all__ = ["is_eager"]
