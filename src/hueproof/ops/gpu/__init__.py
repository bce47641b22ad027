"""Triton kernels for NVIDIA GPUs, and the operations that are made of them."""
