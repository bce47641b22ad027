"""Every command and its Python function, on a small input and on ten times a usual one. Use a quiet machine.

python benchmarks/features.py [FEATURE ...]

The feature `huge` is two commands on far larger inputs: a picture of 24 megapixels, and 50,000 files.

A command's time includes starting Python and importing PyTorch. Its peak memory is that of its own process.
"""

import contextlib
import itertools
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from PIL import Image
from rich.console import Console
from rich.table import Table
from timing import DATA

import hueproof
from hueproof import boundaries, colors

SIZES = {"small": (30, 1), "large": (2000, 10)}  # cars, and pictures with people's boundaries
NETWORK = {"model": "resnet18", "symmetry": "hue3", "width": 16, "size": 32, "epochs": 1}
PAINT = {"model": "resnet10", "size": 32, "epochs": 1}
MEASURED = """
import sys
from hueproof.cli import main
main(sys.argv[1:])
print(next(line for line in open('/proc/self/status') if 'VmHWM' in line).split()[1], file=sys.stderr)
"""


def options(settings):
    return " ".join(f"--{name} {value}" for name, value in settings.items())


# Each feature as a command, and as a function of its output folder. Both run inside the folder of inputs.
FEATURES = {
    "train": (f"train cars {options(NETWORK)} --out OUT", lambda out: hueproof.train("cars", out, **NETWORK)),
    "pretrain": (
        f"pretrain cars --method simclr {options(NETWORK)} --out OUT",
        lambda out: hueproof.pretrain("cars", out, **NETWORK),
    ),
    "predict": ("predict ../run cars", lambda _: hueproof.predict("../run", "cars")),
    "audit": (
        "audit ../run cars --probes hue --steps 7 --out OUT",
        lambda out: hueproof.audit("../run", "cars", probes="hue", steps=7).save(out),
    ),
    "drift": ("drift cars dusk --out OUT", lambda out: hueproof.drift("cars", "dusk", out=out)),
    "audit-to": (
        "audit ../run cars --to dusk --probes grey --out OUT",
        lambda out: hueproof.audit("../run", "cars", to="dusk", probes="grey").save(out),
    ),
    "harden-to": (
        "harden ../run cars --to dusk --out OUT",
        lambda out: hueproof.harden("../run", "cars", to="dusk", out=out),
    ),
    "harden": ("harden ../run cars --out OUT", lambda out: hueproof.harden("../run", "cars", out=out)),
    "compare": ("compare ../run", lambda _: hueproof.compare(["../run"])),
    "export": ("export ../run --out OUT.onnx", lambda out: hueproof.export("../run", f"{out}.onnx")),
    "colors-train": (f"colors train cars {options(PAINT)} --out OUT", lambda out: colors.train("cars", out, **PAINT)),
    "colors-predict": ("colors predict cars --out OUT", lambda out: colors.predict("cars", out=out)),
    "colors-score": ("colors score ../paint cars", lambda _: colors.score("../paint", "cars")),
    "boundaries-detect": (
        "boundaries detect photo.jpg --out OUT",
        lambda out: boundaries.detect_files(["photo.jpg"], out),
    ),
    "boundaries-score": (
        "boundaries score maps bsds/groundTruth",
        lambda _: boundaries.score("maps", "bsds/groundTruth"),
    ),
    "boundaries-fit": ("boundaries fit bsds --epochs 1 --out OUT", lambda out: boundaries.fit("bsds", out, epochs=1)),
}
WITHOUT_PICTURES = "compare", "export"
HUGE = {
    "boundaries-detect, 24 megapixels": "boundaries detect huge.jpg --out OUT",
    "colors-predict, 50,000 files": "colors predict many --out OUT",
}


def write_inputs(folder, cars, scenes):
    sample = hueproof.load_data(DATA / "vcor").splits["train"].sample(cars)
    for number, image in enumerate(sample.map(lambda _, image: image)):
        (home := folder / "cars" / sample.classes[sample.labels[number]]).mkdir(parents=True, exist_ok=True)
        image.save(home / f"{number}.jpg")
        (folder / "dusk").mkdir(exist_ok=True)
        image.point(lambda level: 0.4 * level).save(folder / "dusk" / f"{number}.jpg")
    for kind in ("images", "groundTruth"):
        (folder / "bsds" / kind).mkdir(parents=True)
        for path in sorted((DATA / "BSDS500/data" / kind / "val").resolve().glob("*.[jm]*"))[:scenes]:
            (folder / "bsds" / kind / path.name).symlink_to(path)
    boundaries.detect_files([folder / "bsds/images"], folder / "maps")
    with Image.open(min((folder / "bsds/images").iterdir())) as photo:
        photo.resize([round(side * scenes**0.5) for side in photo.size]).save(folder / "photo.jpg")


def write_huge_inputs():
    """Beside the large inputs. The many files are hard links to those cars."""
    with Image.open("photo.jpg") as photo:
        photo.resize((6000, 4000)).save("huge.jpg")
    Path("many").mkdir()
    for number, car in zip(range(50_000), itertools.cycle(Path("cars").glob("*/*.jpg"))):
        Path(f"many/{number}.jpg").hardlink_to(car)


def timed(function, *arguments, **settings):
    started = time.perf_counter()
    return function(*arguments, **settings), f"{time.perf_counter() - started:.1f}"


def run_command(command, out):
    """Its seconds and megabytes."""
    words = [sys.executable, "-c", MEASURED, *command.replace("OUT", out).split()]
    finished, seconds = timed(subprocess.run, words, capture_output=True, check=True)
    return seconds, f"{int(finished.stderr.split()[-1]) / 1024:,.0f}"


def measure(feature, size, outputs):
    command, function = FEATURES[feature]
    if size == "small":
        function(next(outputs))  # compiles, and imports
    return timed(function, next(outputs))[1], *run_command(command, next(outputs))


if __name__ == "__main__":
    table = Table("Feature", *(f"{size}: {what}" for size in SIZES for what in ("Python s", "command s", "MB")))
    with tempfile.TemporaryDirectory() as root:
        for size, counts in SIZES.items():
            write_inputs(Path(root, size), *counts)
        hueproof.train(Path(root, "small/cars"), Path(root, "run"), **NETWORK)
        colors.train(Path(root, "small/cars"), Path(root, "paint"), **PAINT)
        outputs = (f"out{number}" for number in itertools.count())
        wanted = sys.argv[1:] or [*FEATURES, "huge"]
        for feature in (name for name in wanted if name != "huge"):
            cells = []
            for size in list(SIZES)[: 1 if feature in WITHOUT_PICTURES else None]:
                with contextlib.chdir(Path(root, size)):
                    cells += measure(feature, size, outputs)
            table.add_row(feature, *cells)
            print(feature, *cells, file=sys.stderr, flush=True)
        if "huge" in wanted:
            with contextlib.chdir(Path(root, "large")):
                write_huge_inputs()
                for title, command in HUGE.items():
                    cells = run_command(command, next(outputs))
                    table.add_row(title, *[""] * 4, *cells)
                    print(title, *cells, file=sys.stderr, flush=True)
    Console(width=140).print(table)
