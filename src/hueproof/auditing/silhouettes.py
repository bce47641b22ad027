"""Black silhouettes on white, from users' masks or from a segmentation model."""

from collections import defaultdict
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from hueproof.data import Pictures, read_object_mask
from hueproof.data.folders import walk
from hueproof.data.sources import Files
from hueproof.errors import InputError
from hueproof.files import PathLike
from hueproof.framing import Framing
from hueproof.models import load
from hueproof.models.running import running
from hueproof.tasks.segmentation import best_classes


def _drawn(is_object: np.ndarray, like: Tensor) -> Tensor:
    return torch.from_numpy(~is_object).to(like)[:, None].expand_as(like).contiguous()


class Masks:
    """A mask has its picture's name, in a folder of the same name if that is needed to tell two apart.

    Pictures that are not files go by their row number.
    """

    def __init__(self, folder: PathLike, pictures: Pictures, framing: Framing | None) -> None:
        by_stem = defaultdict(list)
        for path in walk(Path(folder).expanduser(), {}):
            by_stem[path.stem].append(path)
        self.framing = framing
        self.paths = []
        for position, index in enumerate(pictures.indices):
            picture = Path(pictures.name(position) if isinstance(pictures.source, Files) else str(index))
            found = by_stem[picture.stem]
            if len(found) > 1:
                found = [path for path in found if path.parent.name == picture.parent.name]
            if len(found) != 1:
                raise InputError(f"{folder} needs exactly one mask named {picture.stem}, for {pictures.name(position)}")
            self.paths.append(found[0])
        if len(set(self.paths)) < len(self.paths):
            raise InputError(f"pictures of different folders share a name, so {folder} needs the same folders")

    def __call__(self, images: Tensor, positions: np.ndarray) -> Tensor:
        height, width = images.shape[-2:]
        masks = []
        for position in positions:
            mask = Image.fromarray(read_object_mask(self.paths[position])).convert("L")
            framed = mask.resize((width, height)) if self.framing is None else self.framing.picture(mask)
            masks.append(np.asarray(framed) > 127)
        return _drawn(np.stack(masks), images)


class Segmenter:
    """A Hugging Face segmentation model. The object is all that differs from the commonest class at the edge."""

    def __init__(self, name: str) -> None:
        self.model = load(f"hf:{name.removeprefix('hf:')}", task="segmentation")

    def __call__(self, images: Tensor, positions: np.ndarray) -> Tensor:
        with running(self.model) as device:
            outputs = self.model.checked(images.to(device))
        masks = []
        for logits in outputs:
            classes = best_classes(logits, (images.shape[2], images.shape[3])).cpu().numpy()
            edge = np.concatenate([classes[0], classes[-1], classes[:, 0], classes[:, -1]])
            masks.append(classes != np.bincount(edge).argmax())
        return _drawn(np.stack(masks), images)
