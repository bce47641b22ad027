"""What all transforms share: the chance `p`, seeding, and the calling conventions of torchvision and albumentations."""

import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_flatten, tree_unflatten  # what torchvision itself walks samples with
from torch.utils.data import get_worker_info
from torchvision import tv_tensors

from hueproof.errors import InputError
from hueproof.transforms.formats import Picture, change_picture, count_pictures, find_pictures

Draw = dict[str, Tensor]  # each entry has a row for each picture

_IS_CHOSEN = "is-chosen"
_PICTURE_KEYS = ("image", "images", "volume", "volumes")
_OTHER_KEYS = ("mask", "masks", "mask3d", "masks3d", "bboxes", "keypoints")


def seeded_generator(seed: int) -> torch.Generator:
    """In a loader's worker, the worker's own seed is mixed in, so that no two workers or epochs draw alike."""
    worker = get_worker_info()
    entropy = [seed] if worker is None else [seed, worker.seed]
    return torch.Generator().manual_seed(int(np.random.SeedSequence(entropy).generate_state(1)[0]))


class ColorTransform(nn.Module):
    """A change of colour that each picture gets with the chance `p`.

    Call it as a torchvision transform, with a picture or a whole sample, or as an albumentations one, with `image=`.
    It draws from PyTorch's global generator, which loaders seed in each worker, unless it has a `seed` of its own.

    A subclass writes `change`, and `draw_amounts` if it is random.
    """

    # albumentations reads this.
    available_keys = frozenset([*_PICTURE_KEYS, *_OTHER_KEYS])

    def __init__(self, p: float = 1.0, seed: int | None = None) -> None:
        super().__init__()
        if not isinstance(p, numbers.Real) or not 0 <= p <= 1:
            raise InputError(f"p is a chance from 0 to 1, not {p!r}")
        if seed is not None and (not isinstance(seed, numbers.Integral) or seed < 0):
            raise InputError(f"a seed is a whole number from 0 up, not {seed!r}")
        self.p: float = float(p)
        self.seed: int | None = seed
        self._picture_keys: tuple[str, ...] = _PICTURE_KEYS
        self._generators: dict[int | None, torch.Generator] = {}  # by the worker's seed

    def draw_amounts(self, count: int, generator: torch.Generator | None) -> Draw:
        return {}

    def change(self, images: Tensor, amounts: Draw) -> Tensor:
        """For pictures (B, 3, H, W), uint8 or float, keeping their dtype."""
        raise NotImplementedError

    def draw(self, count: int = 1, generator: torch.Generator | None = None, *, force: bool = False) -> Draw:
        """The random choices for `count` pictures, which `transform` applies. With `force`, `p` counts as 1."""
        generator = generator or self._generator()
        amounts = self.draw_amounts(count, generator)
        if self.p == 1 or force:
            return amounts
        return amounts | {_IS_CHOSEN: torch.rand(count, generator=generator, device="cpu") < self.p}

    def transform(self, picture: Any, draw: Draw) -> Any:
        """A picture or a batch under a draw. A draw for one picture serves any number of them."""
        if isinstance(picture, list):
            return [self.transform(each, draw) for each in picture]
        return change_picture(lambda images: self._change_chosen(images, draw), picture)

    def forward(self, *sample: Any, force_apply: bool = False, **data: Any) -> Any:
        if data and sample:
            raise InputError("pass a sample by position, as torchvision does, or by name, as albumentations does")
        if data:
            return self._forward_by_name(data, force_apply)
        if len(sample) == 1 and isinstance(sample[0], Picture) and not isinstance(sample[0], tv_tensors.TVTensor):
            return self._transform_at_random(sample[0], force_apply)
        leaves, structure = tree_flatten(sample[0] if len(sample) == 1 else sample)
        places = find_pictures(leaves)
        if not places and not any(isinstance(leaf, tv_tensors.TVTensor) for leaf in leaves):
            raise InputError("the sample holds no picture: no PIL image, NumPy array or tensor")
        counts = {count_pictures(leaves[place]) for place in places}
        draw = self.draw(counts.pop() if len(counts) == 1 else 1, force=force_apply)
        for place in places:
            leaves[place] = self.transform(leaves[place], draw)
        return tree_unflatten(leaves, structure)

    def _transform_at_random(self, picture: Any, force: bool) -> Any:
        return change_picture(lambda images: self._change_at_random(images, force), picture)

    def _change_at_random(self, images: Tensor, force: bool) -> Tensor:
        return self._change_chosen(images, self.draw(images.shape[0], force=force))

    def _change_chosen(self, images: Tensor, draw: Draw) -> Tensor:
        amounts = {name: _one_row_each(rows, images.shape[0]) for name, rows in draw.items()}
        is_chosen = amounts.pop(_IS_CHOSEN, None)
        if is_chosen is None or is_chosen.all():
            return self.change(images, amounts)
        if not is_chosen.any():
            return images
        chosen = is_chosen.nonzero()[:, 0]
        changed = self.change(images[chosen], {name: rows[chosen] for name, rows in amounts.items()})
        return images.index_put((chosen,), changed)

    def _generator(self) -> torch.Generator | None:
        if self.seed is None:
            return None
        worker = get_worker_info()
        key = None if worker is None else worker.seed
        if key not in self._generators:
            self._generators = {key: seeded_generator(self.seed)}
        return self._generators[key]

    def extra_repr(self) -> str:
        return f"p={self.p}" + ("" if self.seed is None else f", seed={self.seed}")

    # The rest is for albumentations.

    def _forward_by_name(self, data: dict[str, Any], force: bool) -> dict[str, Any]:
        keys = [key for key in self._picture_keys if data.get(key) is not None]
        if keys == ["image"]:
            return data | {"image": self._transform_at_random(data["image"], force)}
        if not keys and data.keys().isdisjoint(self.available_keys):
            raise InputError(f"pass the picture as image=, not as {', '.join(data)}")
        # All pictures of a sample share one draw there, as views of one scene.
        draw = self.draw(force=force)
        return data | {key: self.transform(data[key], draw) for key in keys}

    def add_targets(self, additional_targets: Mapping[str, str]) -> None:
        added = [key for key, kind in additional_targets.items() if kind in _PICTURE_KEYS]
        self._picture_keys = tuple(dict.fromkeys([*self._picture_keys, *added]))

    def to_dict_private(self) -> dict[str, Any]:
        return {"__class_fullname__": f"{type(self).__module__}.{type(self).__name__}", "p": self.p}

    def set_deterministic(self, flag: bool, save_key: str = "replay") -> None:
        if flag:
            raise InputError(f"for ReplayCompose, pass {type(self).__name__}(...).for_albumentations()")

    def for_albumentations(self) -> Any:
        """The transform as one of albumentations' own, which follows `Compose(seed=)` and `ReplayCompose` too."""
        from hueproof.transforms.albumentations_adapter import HueproofTransform

        return HueproofTransform(self, p=self.p)


def _one_row_each(rows: Tensor, count: int) -> Tensor:
    """Each row is repeated for the frames that share it."""
    if len(rows) == count:
        return rows
    if len(rows) == 0 or count % len(rows):
        raise InputError(f"a draw for {len(rows)} pictures cannot be applied to {count}")
    return rows.repeat_interleave(count // len(rows), dim=0)
