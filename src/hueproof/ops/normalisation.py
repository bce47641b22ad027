"""Batch norm with the residual and ReLU that follow it."""

from hueproof.ops.cpu import normalisation as cpu
from hueproof.ops.dispatch import dispatch
from hueproof.ops.reference import normalisation as reference

batch_norm = dispatch(reference.batch_norm, cpu.batch_norm)
add_and_rectify = reference.add_and_rectify
