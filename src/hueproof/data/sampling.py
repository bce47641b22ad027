"""Drawing some pictures by their classes and groups. Everything here works on positions."""

import numpy as np

from hueproof.errors import InputError

_MOST_TRIES = 50  # of sets of groups to hold out
_MOST_GROUPS_TRIED = 20_000  # over all tries


def drawn_order(classes: np.ndarray, seed: int, proportional: bool) -> np.ndarray:
    """A random order of positions. Any start of it holds the classes in their proportions, or else in equal numbers."""
    random = np.random.default_rng(seed)
    order = random.permutation(len(classes))
    order = order[np.argsort(classes[order], kind="stable")]
    ordered = classes[order]
    counts = np.bincount(classes)
    ranks = np.arange(len(classes)) - (counts.cumsum() - counts)[ordered]
    turns = ranks + random.random(len(counts))[ordered]
    return order[np.argsort(turns / counts[ordered] if proportional else turns)]


def held_groups(classes: np.ndarray, groups: np.ndarray, count: int, seed: int, keep_classes: bool) -> np.ndarray:
    """The positions in some whole groups, which come close to `count` and to the proportions of the classes."""
    names, numbers, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    if len(names) < 2:
        raise InputError(f"all pictures are in the group {str(names[0])!r}, so no group can be held out")
    members = np.split(classes[np.argsort(numbers, kind="stable")], sizes.cumsum()[:-1])
    totals = np.bincount(classes)
    wanted = totals * count / len(classes)

    def gather(order: np.ndarray) -> tuple[float, list[int]]:
        """Take each group that brings the count nearer, and tell how far the result is from what is wanted."""
        chosen: list[int] = []
        held = np.zeros_like(totals)
        size = 0
        for group in order:
            is_nearer = not chosen or size + sizes[group] / 2 < count
            if not is_nearer or size + sizes[group] == len(classes):
                continue
            with_group = held + np.bincount(members[group], minlength=len(totals))
            if keep_classes and (with_group == totals)[totals > 0].any():
                continue
            chosen.append(group)
            held = with_group
            size += int(sizes[group])
        return float(np.abs(held - wanted).sum()), chosen

    random = np.random.default_rng(seed)
    tries = np.clip(_MOST_GROUPS_TRIED // len(names), 1, _MOST_TRIES)
    _, best = min(gather(random.permutation(len(names))) for _ in range(tries))
    if not best:
        raise InputError("each group holds all the pictures of some class, so no group can be held out")
    return np.flatnonzero(np.isin(numbers, best))
