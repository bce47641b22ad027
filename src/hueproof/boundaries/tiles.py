"""Working on a picture part by part, so that memory does not grow with it."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor

TILE = 640
_MARGIN = 64  # px of context around a tile


def mirrored(positions: Tensor, size: int) -> Tensor:
    """Indices into an axis that is reflected at both ends, however far outside they reach."""
    folded = positions % (2 * size)
    return torch.minimum(folded, 2 * size - 1 - folded)


def window(image: Tensor, rows: range, columns: range) -> Tensor:
    """A part of (..., H, W), mirrored where it reaches past the edge."""
    down = mirrored(torch.arange(rows.start, rows.stop), image.shape[-2])
    across = mirrored(torch.arange(columns.start, columns.stop), image.shape[-1])
    first = int(across.min())
    return image[..., first : int(across.max()) + 1].index_select(-2, down).index_select(-1, across - first)


def _spans(size: int) -> Iterator[tuple[range, slice]]:
    """Each tile's pixels along one axis with their margins, and the part of those that the tile is for."""
    for start in range(0, size, TILE):
        first = max(0, start - _MARGIN)
        yield range(first, min(size, start + TILE + _MARGIN)), slice(start - first, start - first + TILE)


def by_tiles(image: Tensor, work: Callable[[Tensor, range, range], Tensor]) -> Tensor:
    """Join `work(part, rows, columns)`, whose last two axes are the part's, over a whole picture (C, H, W)."""
    result = None
    for rows, inner_rows in _spans(image.shape[1]):
        for columns, inner_columns in _spans(image.shape[2]):
            tile = work(image[:, rows.start : rows.stop, columns.start : columns.stop], rows, columns)
            if result is None:
                result = tile.new_empty(*tile.shape[:-2], *image.shape[1:])
            target = result[..., rows.start : rows.stop, columns.start : columns.stop]
            target[..., inner_rows, inner_columns] = tile[..., inner_rows, inner_columns]
    assert result is not None
    return result
