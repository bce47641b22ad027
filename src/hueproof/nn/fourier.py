"""Old names, until their last users have moved to `hueproof.ops`."""

from hueproof.ops.fourier import differences, fourier_basis  # noqa: F401
