"""Black silhouettes on white, from users' masks or from a segmentation model."""

from collections import defaultdict
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from hueproof.data import Pictures, to_bytes
from hueproof.data.folders import walk
from hueproof.data.image import decode
from hueproof.data.sources import Files
from hueproof.errors import InputError
from hueproof.extras import import_extra
from hueproof.files import PathLike
from hueproof.framing import Framing


def _drawn(inside: Tensor, like: Tensor) -> Tensor:
    return (~inside).to(like)[:, None].expand_as(like).contiguous()


class Masks:
    """A mask has its picture's name, in a folder of the same name if that is needed to tell two apart.

    Pictures that are not files go by their row number. The brighter part of a mask is the object.
    """

    def __init__(self, folder: PathLike, pictures: Pictures, framing: Framing) -> None:
        by_stem = defaultdict(list)
        for path in walk(Path(folder).expanduser(), {}):
            by_stem[path.stem].append(path)
        self.framing, self.paths = framing, []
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
        masks = []
        for path in (self.paths[position] for position in positions):
            values = np.asarray(decode(path, str(path))).max(2)
            masks.append(np.asarray(self.framing.picture(Image.fromarray(np.uint8(values > values.max() // 3) * 255))))
        return _drawn(torch.from_numpy(np.stack(masks) > 127), images)


class Segmenter:
    """A Hugging Face segmentation model. The object is all that differs from the commonest class at the edge."""

    def __init__(self, name: str) -> None:
        transformers, name = import_extra("transformers", "hf"), name.removeprefix("hf:")
        try:
            self.processor = transformers.AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
            self.model = transformers.AutoModelForSemanticSegmentation.from_pretrained(
                name, trust_remote_code=False
            ).eval()
        except Exception as error:  # the hub's client raises its own kinds, and those of its HTTP library
            raise InputError(f"cannot get hf:{name} as a segmentation model: {str(error).splitlines()[0]}") from error

    def __call__(self, images: Tensor, positions: np.ndarray) -> Tensor:
        uncropped = {"do_center_crop": False} if getattr(self.processor, "do_center_crop", False) else {}
        inputs = self.processor([Image.fromarray(x) for x in to_bytes(images)], return_tensors="pt", **uncropped)
        logits = self.model.to(images.device)(pixel_values=inputs["pixel_values"].to(images.device)).logits
        classes = F.interpolate(logits, images.shape[-2:], mode="bilinear").argmax(1)
        edge = torch.cat([classes[:, 0], classes[:, -1], classes[:, :, 0], classes[:, :, -1]], 1)
        return _drawn(classes != edge.mode(1).values[:, None, None], images)
