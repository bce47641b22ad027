"""Learning the default detector's network from pictures and people's boundaries."""

import dataclasses
import functools
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from hueproof import processes
from hueproof.boundaries.combiner import BACKBONE, Combiner, DeepCombiner, SmallCombiner
from hueproof.boundaries.cues import MEASURED, PLANES, brightened, cues
from hueproof.boundaries.human_boundaries import blur_notes, find_truth, read_truth
from hueproof.boundaries.label_maps import Clusters
from hueproof.boundaries.local_edges import smooth
from hueproof.boundaries.stored import write_combiner
from hueproof.boundaries.tiles import by_tiles, window
from hueproof.color import ACTIONS
from hueproof.data import read_image
from hueproof.data.folders import walk
from hueproof.errors import InputError, some
from hueproof.files import PathLike
from hueproof.models import Cost, cost
from hueproof.progress import log, task
from hueproof.settings import Settings
from hueproof.training.life_cycle import Claim, claim_run
from hueproof.training.loop import Loop
from hueproof.training.objectives import Objective
from hueproof.training.run import Run
from hueproof.training.views import Batch

_METHOD = "boundaries"
_SMALL_PATCH = 96
_DEEP_PATCH = 161  # large enough to show an object
_SLACK = 32  # a patch is cut at random from a square that is this much larger
_CASTS = (-100, 220)  # mireds
_CAST_SHARE = 0.4
_SCALES = (1.0, 0.7)
_MOST_PIXELS = 120_000_000  # their cues take 5 GB


@dataclass
class FitResult:
    """Where a fitted detector lies, and how its training went."""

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
    pictures = list(walk(root / "images" / split, {}))
    if not pictures:
        raise InputError(f"{root / 'images'} holds no pictures")
    known = find_truth(truth / split)
    if missing := [path.name for path in pictures if path.stem not in known]:
        raise InputError(f"{truth / split} has no boundaries for {some(missing)}")
    return {path: known[path.stem] for path in pictures}


def _cues_and_target(image: Tensor, people: list[np.ndarray], scale: float, patch: int) -> Tensor:
    """Bytes (H, W, 28). The target is the share of people who drew a line there, blurred as no two coincide."""
    share = torch.from_numpy(np.mean(people, 0, np.float32))[None]
    target = smooth(share, sigma=1 / scale) * (2.5 / scale)
    size = [max(1, round(side * scale)) for side in image.shape[1:]]
    scaled = F.interpolate(torch.cat([image, target])[None], size, mode="bilinear", antialias=True)[0].clamp(0, 1)
    image, target = scaled.split([3, 1])
    clusters = Clusters.fit(image)
    planes = by_tiles(image, lambda part, rows, columns: cues(part, clusters.maps(image, rows, columns)))
    stacked = (torch.cat([planes, target]) * 255).round().byte()
    at_least_a_square = window(stacked, *(range(max(side, patch + _SLACK)) for side in size))
    return at_least_a_square.permute(1, 2, 0).contiguous()


def _measure(pairs: dict[Path, list[Path]], patch: int) -> tuple[list[Tensor], list[str]]:
    """The cues and the target of every picture at each scale, and notes on how the masks were read."""
    stacks = []
    blurred = []
    pixels = 0
    with task("Measuring cues", len(pairs)) as advance:
        for path, truth_files in pairs.items():
            image = brightened(read_image(path))
            pixels += image[0].numel()
            if pixels > _MOST_PIXELS:
                raise InputError(
                    f"the pictures have over {_MOST_PIXELS // 10**6} megapixels in all, which is the limit"
                )
            truth = read_truth(truth_files, tuple(image.shape[1:]), str(path))
            stacks += [_cues_and_target(image, truth.people, scale, patch) for scale in _SCALES]
            blurred += truth.blurred
            advance()
    return stacks, blur_notes(blurred)


class _Squares:
    """Overlapping squares that cover every picture's cues."""

    def __init__(self, stacks: list[Tensor], patch: int) -> None:
        square = patch + _SLACK

        def starts(side: int) -> list[int]:
            return np.linspace(0, side - square, max(2, round(side / patch))).astype(int).tolist()

        self._squares = [
            stack[top : top + square, left : left + square]
            for stack in stacks
            for top in starts(stack.shape[0])
            for left in starts(stack.shape[1])
        ]

    def __len__(self) -> int:
        return len(self._squares)

    def shuffled(self, batches: int, random: np.random.Generator) -> Sequence[np.ndarray]:
        return np.array_split(random.permutation(len(self)), batches)

    def read(self, batches: Iterable[np.ndarray]) -> Iterator[tuple[Tensor, None]]:
        return ((torch.stack([self._squares[position] for position in batch]), None) for batch in batches)


class _Agreement(Objective):
    """Cross-entropy with the people's boundaries, on patches that are cut, mirrored and turned at random."""

    def __init__(self, combiner: Combiner, patch: int, backbone_rate: float) -> None:
        super().__init__()
        self.combiner = combiner
        self.patch = patch
        self.backbone_rate = backbone_rate

    def rate_scale(self, parameter: str) -> float:
        return self.backbone_rate if parameter.startswith("combiner.backbone.") else 1.0

    def forward(self, batch: Batch) -> Tensor:
        top, left, turn = torch.randint(_SLACK, (3,), generator=batch.generator).tolist()
        patches = batch.pixels[:, top : top + self.patch, left : left + self.patch]
        # The lowest three bits of `turn` choose among the eight symmetries of a square.
        patches = patches.flip([axis for axis in (1, 2) if turn & axis])
        if turn & 4:
            patches = patches.transpose(1, 2)
        planes = patches[..., :-1].contiguous().permute(0, 3, 1, 2) / 255
        # The measured cues hardly change under a cast, but a backbone must learn to ignore it.
        mireds = batch.uniform(*_CASTS) * batch.chance(_CAST_SHARE)
        planes[:, MEASURED:] = ACTIONS["white-balance"](planes[:, MEASURED:], mireds)
        logits = self.combiner(planes)
        target = patches[..., -1] / 255
        return F.binary_cross_entropy_with_logits(logits, target, pos_weight=target.new_tensor(2.0))


def _cost(combiner: Combiner, patch: int) -> Cost:
    """For one patch. `cost` feeds a model three channels, so these are repeated to stand in for the cues."""
    repeat = nn.Upsample((PLANES, patch, patch))
    return cost(nn.Sequential(nn.Unflatten(1, (1, 3)), repeat, nn.Flatten(1, 2), combiner), patch)


def _objective(settings: Settings) -> _Agreement:
    torch.manual_seed(settings.seed)
    if settings.backbone_rate is None:
        return _Agreement(SmallCombiner(), _SMALL_PATCH, backbone_rate=1.0)
    combiner = DeepCombiner()
    combiner.load_published_backbone()
    return _Agreement(combiner, _DEEP_PATCH, settings.backbone_rate)


def _train(pairs: dict[Path, list[Path]], name: str, settings: Settings, claim: Claim) -> Run:
    objective = _objective(settings)
    stacks, notes = _measure(pairs, objective.patch)
    for note in notes:
        log.info(note)
    loop = Loop(objective, _Squares(stacks, objective.patch), settings, claim.folder, score=dict)
    files = (path for picture, truth_files in pairs.items() for path in (picture, *truth_files))
    run = Run(
        folder=claim.folder,
        method=_METHOD,
        data=name,
        settings=settings,
        classes=[],
        pictures={"train": len(pairs)},
        checksum=functools.reduce(lambda checksum, path: zlib.crc32(path.read_bytes(), checksum), files, 0),
        cost=_cost(objective.combiner, objective.patch),
        notes=notes,
    )
    claim.begin(run)
    run.history = loop.run().history
    history = {"pictures": len(pairs), "epochs": settings.epochs, "seed": settings.seed}
    return claim.finish(run, lambda folder: write_combiner(folder, objective.combiner, history))


def fit(
    data: PathLike,
    out: PathLike,
    *,
    backbone: bool = False,
    epochs: int = 30,
    seed: int = 0,
    resume: bool = False,
    device: str | None = None,
) -> FitResult:
    """Learn a detector from people's boundaries, into a folder that `detect` takes as its model.

    Args:
        data: A folder with `images` beside `groundTruth` or `boundaries`. If these hold `train`, only that is read.
        out: A new or empty folder.
        backbone: Add ResNet-18 with its ImageNet weights, which are downloaded. The shipped detector has it.
        epochs: Passes over the pictures.
        seed: Fixes the first weights and the order of patches.
        resume: Go on with an interrupted run, which must have the same options.
        device: By default a GPU, if there is one.
    """
    settings = Settings(epochs=epochs, batch_size=16, learning_rate=0.006, weight_decay=0.1, seed=seed)
    if backbone:
        settings = dataclasses.replace(settings, model=f"timm:{BACKBONE}", batch_size=8, backbone_rate=0.15)
    pairs = _find_pairs(Path(data).expanduser())
    with processes.on_device(device), claim_run(out, _METHOD, resume=resume, inputs=[data]) as claim:
        claim.check_settings({"epochs": epochs, "seed": seed, "model": settings.model})
        run = claim.finished or _train(pairs, str(data), settings, claim)
    return FitResult(run.folder, run.pictures["train"], [record["loss"] for record in run.history], run.seconds)
