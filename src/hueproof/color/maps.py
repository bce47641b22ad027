"""Colour maps: one function from colour to colour for all pictures, such as the difference between two cameras."""

from typing import Any

import torch
from torch import Tensor, nn

from hueproof.ops.recolor import apply_color_map

LEVELS = 256  # of a curve, so that bytes need no interpolation
_CUBE_SIDE = 33  # what most cameras and monitors take
_STEEP_CUBE_SIDE = 65
_STEEP = 4.0  # a slope that the smaller cube follows badly


class ColorMap(nn.Module):
    """A rising curve for each channel, and then a mixing of the channels. It starts as the map that changes nothing.

    >>> darker = ColorMap(curves=torch.linspace(0, 0.5, 256).expand(3, -1))
    >>> darker(torch.ones(3, 1, 1)).flatten()
    tensor([0.5000, 0.5000, 0.5000])
    """

    curves: Tensor  # (3, 256), the outputs at even steps from 0 to 1
    matrix: Tensor  # (3, 4), with an offset in the last column

    def __init__(self, curves: Tensor | None = None, matrix: Tensor | None = None) -> None:
        super().__init__()
        curves = torch.linspace(0, 1, LEVELS).expand(3, -1) if curves is None else curves
        matrix = torch.eye(3, 4) if matrix is None else matrix
        self.register_buffer("curves", curves.float().contiguous())
        self.register_buffer("matrix", matrix.float().contiguous())

    def forward(self, images: Tensor) -> Tensor:
        return apply_color_map(images, self.curves.to(images.device), self.matrix.to(images.device))

    def describe(self) -> dict[str, Any]:
        """The arguments that a run stores. The numbers are stored with the weights."""
        return {}

    def cube_text(self, title: str) -> str:
        """The map as a .cube file, which ffmpeg, colour graders and many cameras read."""
        is_steep = self.curves.diff().max() * (LEVELS - 1) > _STEEP
        side = _STEEP_CUBE_SIDE if is_steep else _CUBE_SIDE
        levels = torch.linspace(0, 1, side)
        blue, green, red = torch.meshgrid(levels, levels, levels, indexing="ij")  # red changes fastest
        mapped = self(torch.stack([red, green, blue]).view(3, 1, -1)).view(3, -1)
        safe_title = "".join(character for character in title if " " <= character <= "~" and character != '"')
        rows = ("{:.6f} {:.6f} {:.6f}".format(*colour) for colour in mapped.T.tolist())
        return "\n".join([f'TITLE "{safe_title[:200]}"', f"LUT_3D_SIZE {side}", *rows, ""])
