"""The index tables and real Fourier matrices of a product of cyclic groups."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class FourierBasis(NamedTuple):
    """Turns `y[k] = sum_r w[r - k] x[r]` into `y = outputs @ ((weights @ w) * (inputs @ x))`.

    A complex product takes three real ones, so n elements need about 1.5 n products in place of n squared.
    """

    inputs: np.ndarray  # (products, order)
    weights: np.ndarray  # (products, order)
    outputs: np.ndarray  # (order, products)


def fourier_basis(orders: Sequence[int]) -> FourierBasis:
    """The basis for the product of cyclic groups of these orders, with elements in row-major order."""
    elements = np.indices(orders).reshape(len(orders), -1).T
    count = len(elements)
    products = []
    for frequency in elements:
        opposite = tuple(-frequency % orders)
        angles = 2 * np.pi * (elements * frequency / orders).sum(1)
        cos = np.cos(angles)
        sin = np.sin(angles)
        if opposite == tuple(frequency):
            products.append((cos, cos, cos / count))
        elif opposite > tuple(frequency):
            products.append((cos, cos, 2 * (cos - sin) / count))
            products.append((sin, sin, 2 * (cos + sin) / count))
            products.append((cos + sin, cos - sin, 2 * sin / count))
    inputs, weights, outputs = map(np.array, zip(*products, strict=True))
    return FourierBasis(inputs, weights, outputs.T.copy())


def differences(orders: Sequence[int]) -> np.ndarray:
    """The table whose entry `[k, r]` is the index of the element `r - k`."""
    tables = [(np.arange(order) - np.arange(order)[:, None]) % order for order in orders]
    return functools.reduce(
        lambda outer, inner: np.kron(outer * len(inner), np.ones_like(inner)) + np.tile(inner, outer.shape), tables
    )
