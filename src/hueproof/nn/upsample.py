"""Resizing group features."""

from collections.abc import Sequence

from torch import Tensor, nn
from torch.nn import functional as F

from hueproof.errors import InputError
from hueproof.ops.layout import each_element


class GroupUpsample(nn.Module):
    """Bilinear resizing of (B, C, G, H, W) or (B, C, H, W). All elements are treated alike, which keeps the symmetry.

    Give `size` or `scale_factor` here, or give a size to each call, as a decoder does to meet its skip connection.

    >>> import torch
    >>> GroupUpsample(scale_factor=2)(torch.rand(1, 8, 3, 5, 7)).shape
    torch.Size([1, 8, 3, 10, 14])
    >>> GroupUpsample()(torch.rand(1, 8, 5, 7), size=(9, 13)).shape
    torch.Size([1, 8, 9, 13])
    """

    def __init__(
        self, size: int | tuple[int, int] | None = None, scale_factor: float | tuple[float, float] | None = None
    ) -> None:
        super().__init__()
        if size is not None and scale_factor is not None:
            raise InputError("give GroupUpsample a size or a scale_factor, not both")
        self.size = size
        self.scale_factor = scale_factor

    def forward(self, features: Tensor, size: int | Sequence[int] | None = None) -> Tensor:
        size = self.size if size is None else size
        scale_factor = self.scale_factor if size is None else None
        if size is None and scale_factor is None:
            raise InputError("GroupUpsample needs a size or a scale_factor")
        if features.ndim not in (4, 5):
            raise InputError(f"expected features shaped (B, C, [G,] H, W), got {tuple(features.shape)}")
        return each_element(lambda images: F.interpolate(images, size, scale_factor, mode="bilinear"), features)

    def extra_repr(self) -> str:
        given = {"size": self.size, "scale_factor": self.scale_factor}
        return ", ".join(f"{name}={value}" for name, value in given.items() if value is not None)
