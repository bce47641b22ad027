"""A feature pyramid (Lin et al., 2017), which joins a backbone's stages into one fine map for segmentation."""

from collections.abc import Sequence

from torch import Tensor, nn

from hueproof.errors import InputError
from hueproof.models.layers import Layers, Stage
from hueproof.nn import GroupPool, GroupUpsample

_LEVELS = 4
_WIDEST = 64  # channels


def _choose_levels(stages: Sequence[Stage]) -> list[int]:
    """The last stage of each of the coarsest strides. A plain transformer has one stride, so its depths are spread."""
    last_of_stride = {stage.stride: index for index, stage in enumerate(stages)}
    if len(last_of_stride) > 1:
        return sorted(last_of_stride.values())[-_LEVELS:]
    return sorted({(len(stages) * level - 1) // _LEVELS for level in range(1, _LEVELS + 1)})


class Pyramid(nn.Module):
    """From the coarsest level to the finest: enlarge the maps, add the next level's, and convolve.

    It is equivariant if the backbone's last stage is. Otherwise the earlier stages' groups are pooled.

    Args:
        stages: What the backbone lists.
        layers: Makes the convolutions and norms, with the last stage's group.
    """

    def __init__(self, stages: Sequence[Stage], layers: Layers) -> None:
        super().__init__()
        if not stages:
            raise InputError("this backbone does not list its stages, so it cannot segment; try timm:resnet18.a1_in1k")
        self.levels = _choose_levels(stages)[::-1]
        self.channels = min(_WIDEST, stages[-1].channels)
        self.laterals = nn.ModuleList()
        for level in self.levels:
            lateral = nn.Sequential(layers.unit(stages[level].channels, self.channels, 1))
            if stages[level].group and not layers.group:
                lateral.insert(0, GroupPool(layers.group_pool))
            self.laterals.append(lateral)
        self.enlarge = GroupUpsample()
        self.merges = nn.ModuleList(layers.unit(self.channels, self.channels, 3) for _ in self.levels[1:])

    def forward(self, stage_maps: Sequence[Tensor]) -> Tensor:
        """Maps (B, channels, H, W) or (B, channels, G, H, W), at the finest level's size."""
        joined, *finer = (lateral(stage_maps[level]) for level, lateral in zip(self.levels, self.laterals, strict=True))
        for maps, merge in zip(finer, self.merges, strict=True):
            joined = merge(maps + self.enlarge(joined, size=maps.shape[-2:]))
        return joined
