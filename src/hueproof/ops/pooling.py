"""Max pooling."""

from hueproof.ops.cpu import pooling as cpu
from hueproof.ops.dispatch import dispatch
from hueproof.ops.reference import pooling as reference

max_pool = dispatch(reference.max_pool, cpu.max_pool)
