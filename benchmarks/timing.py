"""What the benchmarks share: fair timing, the yardsticks and a table of targets."""

import importlib.util
import os
import platform
import re
import statistics
import sys
import time
from pathlib import Path

import torch
from rich.console import Console
from rich.table import Table

DATA = Path(os.environ.get("HUEPROOF_DATA", "../shared/data"))
BASELINES = Path(os.environ.get("HUEPROOF_BASELINES", DATA.parent / "baselines"))


def load_baseline(name):
    path = BASELINES / f"{name}.py"
    if not path.is_file():
        sys.exit(f"{path} is missing; set HUEPROOF_BASELINES to the folder of yardsticks")
    sys.dont_write_bytecode = True
    spec = importlib.util.spec_from_file_location(name, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def peak_megabytes():
    """Of this process. Unlike `ru_maxrss`, Linux's own figure does not carry over from the parent."""
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def race(*runners, rounds=3, seconds=0.2):
    """Each runner's median seconds for one call. They take turns, so that a noisy moment hits all alike."""

    def once(runner, calls):
        start = time.perf_counter()
        for _ in range(calls):
            runner()
        if torch.accelerator.is_available():
            torch.accelerator.synchronize()
        return (time.perf_counter() - start) / calls

    def calls_for(runner):
        warm_up = once(runner, 1)
        return 1 if warm_up > 5 else max(1, round(seconds / once(runner, 1)))

    counts = [calls_for(runner) for runner in runners]
    times = [[once(runner, calls) for runner, calls in zip(runners, counts, strict=True)] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*times, strict=True)]


class Scoreboard:
    """Rows of our figure beside a yardstick's. `finish` exits with 1 if a target was missed."""

    def __init__(self, title):
        device = torch.cuda.get_device_name() if torch.cuda.is_available() else platform.machine()
        caption = f"{device}, {torch.get_num_threads()} threads, PyTorch {torch.__version__}"
        self.table = Table("Work", "Beside", "Ours", "Theirs", "Ratio", "Target", title=title, caption=caption)
        self.missed = []

    def add(self, work, beside, ours, theirs, target=None, unit="ms"):
        ratio, scale = theirs / ours, 1000 if unit == "ms" else 1
        verdict = "" if target is None else f"{target:.3g}× {'met' if ratio >= target else 'MISSED'}"
        self.table.add_row(
            work, beside, *(f"{x * scale:,.1f} {unit}" for x in (ours, theirs)), f"{ratio:.2f}×", verdict
        )
        print(f"{work}: {ratio:.2f}×", file=sys.stderr, flush=True)
        if target is not None and ratio < target:
            self.missed.append(work)

    def finish(self):
        Console(width=140).print(self.table)
        sys.exit(1 if self.missed else 0)
