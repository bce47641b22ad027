"""The demo's first part: a model meets a new camera, and is measured and mended."""

from pathlib import Path

import numpy as np
import torch
from matplotlib.cbook import get_sample_data
from PIL import Image
from sklearn.datasets import load_sample_image

from hueproof import outputs
from hueproof.color import CAMERA, kelvin_to_mireds
from hueproof.data import load_data, to_bytes, to_float
from hueproof.files import write_text
from hueproof.models import save
from hueproof.reporting.hardening import hardening_page
from hueproof.training import train
from hueproof.workflows.auditing import audit
from hueproof.workflows.hardening import harden

PAGE = "camera.html"
# Where each class is seen: the photograph, and the left, top, right and bottom of a region in it.
_REGIONS = {
    "pagoda": ("china.jpg", (90, 120, 280, 330)),
    "trees": ("china.jpg", (330, 300, 640, 427)),
    "lake": ("china.jpg", (370, 170, 640, 280)),
    "petals": ("flower.jpg", (200, 120, 420, 340)),
    "leaves": ("flower.jpg", (460, 0, 640, 427)),
    "face": ("grace_hopper.jpg", (180, 130, 340, 320)),
    "uniform": ("grace_hopper.jpg", (40, 400, 500, 600)),
}
_SIDE = 32
_OLD_PICTURES = 50  # of each class
_NEW_PICTURES = 15
_NEW_CAMERA = {"white-balance": kelvin_to_mireds(3000), "exposure": -2.0, "noise": 2.0}


def _photograph(name: str) -> Image.Image:
    """Two ship with scikit-learn, and one with Matplotlib."""
    if name == "grace_hopper.jpg":
        return Image.open(get_sample_data(name, asfileobj=False))
    return Image.fromarray(load_sample_image(name))


def _crops(photograph: Image.Image, region: tuple[int, ...], count: int, random: np.random.Generator) -> np.ndarray:
    crops = []
    for side in random.integers(50, 100, count):
        left, top = random.integers(region[:2], np.subtract(region[2:], side))
        crops.append(photograph.resize((_SIDE, _SIDE), Image.Resampling.BOX, (left, top, left + side, top + side)))
    return np.array(crops)


def _write_pictures(folder: Path) -> None:
    random = np.random.default_rng(0)
    for name, (file, region) in _REGIONS.items():
        photograph = _photograph(file)
        seeds = torch.from_numpy(random.integers(1 << 20, size=_NEW_PICTURES)).float()
        unseen = to_float(_crops(photograph, region, _NEW_PICTURES, random))
        cameras = {
            "old": _crops(photograph, region, _OLD_PICTURES, random),
            "new": to_bytes(CAMERA.apply(unseen, {**_NEW_CAMERA, "noise-seed": seeds})),
        }
        for camera, pictures in cameras.items():
            (folder / camera / name).mkdir(parents=True)
            for number, pixels in enumerate(pictures):
                Image.fromarray(pixels).save(folder / camera / name / f"{number}.png")


def tell_camera_story(folder: Path, scratch: Path) -> list[str]:
    """Write `old`, `new`, `model` and the page into the folder, and return what each of the three commands found."""
    _write_pictures(folder)
    old = load_data(folder / "old")
    new = load_data(folder / "new")
    run = train(old, scratch / "camera", model="cnn4", width=12, epochs=10, batch_size=32, learning_rate=0.005)
    save(run.model, folder / "model")
    (folder / "model" / outputs.MARK).unlink()  # the demo's own mark covers these files
    forecast = audit(run.model, old, to=new, probes="grey").target
    assert forecast is not None
    report = harden(run.model, old, to=new).report
    write_text(folder / PAGE, hardening_page(report, "A model meets a new camera"))
    return [
        "A small network learned crops of three photographs. Then it met a simulated camera under a dim lamp.",
        f"drift: the new pictures have {forecast.drift.description}.",
        f"audit --to: without labels, expect {forecast.predicted:.0%} right. Really {forecast.measured:.0%} are.",
        f"harden --to: {report.verdict[0]}",
    ]
