"""The boundary detector on validation pictures of BSDS500, as they are, in dim light and under tungsten.

python benchmarks/boundary_light.py [--pictures N] [--thresholds N]
"""

import argparse
import tempfile
from pathlib import Path

from PIL import Image
from timing import DATA

from hueproof import boundaries, read_image
from hueproof.color import ACTIONS, kelvin_to_mireds
from hueproof.data import to_bytes

LIGHTS = {
    "as it is": ("exposure", 0.0),
    "3 stops darker": ("exposure", -3.0),
    "3 stops darker, with sensor noise": ("low-light", -3.0),
    "tungsten (2850 K)": ("white-balance", kelvin_to_mireds(2850)),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pictures", type=int, default=100)
    parser.add_argument("--thresholds", type=int, default=99)
    options = parser.parse_args()
    root = DATA / "BSDS500" / "data"
    paths = sorted((root / "images" / "val").glob("*.jpg"))[: options.pictures]
    for light, (action, amount) in LIGHTS.items():
        with tempfile.TemporaryDirectory() as folder:
            pictures = [Path(folder, f"{path.stem}.png") for path in paths]
            for path, picture in zip(paths, pictures, strict=True):
                Image.fromarray(to_bytes(ACTIONS[action](read_image(path), amount))).save(picture, compress_level=0)
            boundaries.detect_files(pictures, Path(folder, "maps"))
            score = boundaries.score(Path(folder, "maps"), root / "groundTruth" / "val", options.thresholds)
        print(f"{light}: ODS {score.ods:.3f}, OIS {score.ois:.3f}, AP {score.ap:.3f}", flush=True)


if __name__ == "__main__":
    main()
