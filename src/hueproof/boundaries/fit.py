"""Learning the default detector's network from pictures and people's boundaries."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from hueproof.boundaries import learned
from hueproof.boundaries.detect import by_tiles
from hueproof.boundaries.edges import smooth
from hueproof.boundaries.maps import Clusters, window
from hueproof.boundaries.truth import find_truth, read_truth
from hueproof.data import read_image
from hueproof.data.folders import walk
from hueproof.errors import InputError, some
from hueproof.files import PathLike, write_json
from hueproof.models.store import CHECKPOINT, FORMAT, WEIGHTS, new_run_folder, write_tensors
from hueproof.progress import task
from hueproof.settings import Settings
from hueproof.training.loop import Loop
from hueproof.training.objectives import Objective
from hueproof.training.views import Batch

_PATCH, _SLACK = 96, 32  # a patch is cut at random from a square that is larger by the slack
_SCALES = (1.0, 0.7)
_MOST_PIXELS = 120_000_000  # their cues take 4.5 GB


@dataclass
class FitResult:
    folder: Path
    pictures: int
    losses: list[float]  # by epoch
    seconds: float


def _find_pairs(data: Path) -> dict[Path, list[Path]]:
    """The folder `images` beside `groundTruth` or `boundaries`. If they hold a `train` folder, only that is used."""
    root = data / "data" if (data / "data" / "images").is_dir() else data
    truth = next((root / name for name in ("groundTruth", "boundaries") if (root / name).is_dir()), None)
    if truth is None or not (root / "images").is_dir():
        raise InputError(f"{data} needs a folder images, and beside it a folder groundTruth or boundaries")
    split = "train" if (root / "images" / "train").is_dir() else ""
    pictures, known = list(walk(root / "images" / split, {})), find_truth(truth / split)
    if not pictures or (missing := [path.name for path in pictures if path.stem not in known]):
        raise InputError(
            f"{truth / split} has no boundaries for {some(missing)}"
            if pictures
            else f"{root / 'images'} holds no pictures"
        )
    return {path: known[path.stem] for path in pictures}


def _cues_and_target(image: Tensor, people: list[np.ndarray], scale: float) -> Tensor:
    """Bytes (H, W, 25). The target is the share of people who drew a line there, blurred as no two coincide."""
    target = smooth(torch.from_numpy(np.mean(people, 0, np.float32))[None], 1 / scale) * (2.5 / scale)
    size = [max(1, round(side * scale)) for side in image.shape[1:]]
    both = F.interpolate(torch.cat([image, target])[None], size, mode="bilinear", antialias=True)[0].clamp(0, 1)
    image, clusters = both[:3], Clusters.fit(both[:3])
    cues = by_tiles(image, lambda part, *place: learned.cues(part, clusters.maps(image, *place)))
    stacked = (torch.cat([cues, both[3:]]) * 255).round().byte()
    return window(stacked, *(range(max(side, _PATCH + _SLACK)) for side in size)).permute(1, 2, 0).contiguous()


class _Squares:
    """Overlapping squares that cover every picture's cues."""

    labels = None

    def __init__(self, stacks: list[Tensor]) -> None:
        side = _PATCH + _SLACK

        def starts(size: int) -> list[int]:
            return np.linspace(0, size - side, max(2, round(size / _PATCH))).astype(int).tolist()

        self._squares = [
            x[y : y + side, at : at + side] for x in stacks for y in starts(len(x)) for at in starts(x.shape[1])
        ]

    def __len__(self) -> int:
        return len(self._squares)

    def __getitem__(self, positions: np.ndarray) -> Tensor:
        return torch.stack([self._squares[position] for position in positions])


class _Agreement(Objective):
    def __init__(self) -> None:
        super().__init__()
        self.combiner = learned.Combiner()

    def forward(self, batch: Batch) -> Tensor:
        top, left, turn = torch.randint(_SLACK, (3,), generator=batch.generator).tolist()
        patches = batch.pixels[:, top : top + _PATCH, left : left + _PATCH].flip(
            [axis for axis in (1, 2) if turn & axis]
        )
        patches = patches.transpose(1, 2) if turn & 4 else patches
        cues, target = patches[..., :-1].contiguous().permute(0, 3, 1, 2) / 255, patches[..., -1] / 255
        return F.binary_cross_entropy_with_logits(self.combiner(cues), target, pos_weight=target.new_tensor(2.0))


def fit(data: PathLike, out: PathLike, *, epochs: int = 30, seed: int = 0) -> FitResult:
    """Learn a detector from the train split of `data`, into a new folder that `detect` takes as its model."""
    settings = Settings(epochs=epochs, batch_size=16, learning_rate=0.006, weight_decay=0.1, seed=seed)
    pairs, folder = _find_pairs(Path(data).expanduser()), new_run_folder(out)
    stacks, pixels = [], 0
    with task("Measuring cues", len(pairs)) as advance:
        for path, truth in pairs.items():
            image = read_image(path)
            if (pixels := pixels + image[0].numel()) > _MOST_PIXELS:
                raise InputError(f"{data} has more than {_MOST_PIXELS // 10**6} megapixels in all, which is the limit")
            people = read_truth(truth, tuple(image.shape[1:]), str(path))
            stacks += [_cues_and_target(image, people, scale) for scale in _SCALES]
            advance()
    with torch.random.fork_rng([]):
        torch.manual_seed(seed)
        objective = _Agreement()
        try:
            position = Loop(objective, _Squares(stacks), settings, folder, score=dict).run(on_epoch=lambda record: None)  # type: ignore[arg-type]
        finally:
            (folder / CHECKPOINT).unlink(missing_ok=True)
    write_tensors(folder / WEIGHTS, objective.combiner.state_dict())
    write_json(folder / learned.DESCRIPTION, {"format": FORMAT, "pictures": len(pairs), "epochs": epochs, "seed": seed})
    return FitResult(folder, len(pairs), [record["loss"] for record in position.history], position.seconds)
