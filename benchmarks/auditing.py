"""What the default audit costs, how well its search finds the worst shift, and how often its verdicts are wrong.

python benchmarks/auditing.py [cost] [search] [verdicts] [--table FILE] [--ranges RANGES] [--seeds N]

`search` runs every condition on every picture once, and replays 20 seeds from that table. `--table` keeps it in a file.
"""

import argparse
import itertools
import time
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from timing import DATA

import hueproof
from hueproof.auditing.budget import choose_effort
from hueproof.auditing.probes import Probes
from hueproof.auditing.search import search as search_for_worst
from hueproof.auditing.subject import Subject
from hueproof.auditing.thresholds import judge
from hueproof.auditing.worst import measure_worst
from hueproof.data import Pictures
from hueproof.data.sources import InMemory
from hueproof.models.running import running
from hueproof.tasks import TASKS, Exam, Marks, Table, unchanged
from hueproof.tasks.feeding import feed

MODEL = "timm:resnet18.a1_in1k"
PHOTOS = DATA / "imagenet_val"
NEAR = 0.02
MOST_PASSES = 5
COMPLETE_AUDIT_PICTURES = 290  # what three minutes allow when every condition meets every picture


@dataclass
class Replayed(Subject):
    """A subject whose marks are looked up. Stress tests are not in the table, and have no say in the search."""

    table: dict | None = None
    calls: int = 0

    def sit(self, keys, positions, **_):
        self.calls += len(keys) * len(positions)
        for key in keys:
            marks = self.table.get(key, self.exam.unshifted).at(np.sort(positions))
            self.marks[key] = Marks.join([self.marks[key], marks]) if key in self.marks else marks

    def bears_bfloat16(self):
        return False


def cost(options):
    """In wall-clock and in processor time, as plain passes that decode each picture and run the model once."""
    model = hueproof.load(MODEL)
    pictures = hueproof.load_data(PHOTOS).pick(None)[1]

    def plain_pass():
        with running(model) as device:
            for images in feed(pictures, model.framing, device):
                model(images).cpu()

    def timed(work):
        began = np.array([time.perf_counter(), time.process_time()])
        work()
        return np.array([time.perf_counter(), time.process_time()]) - began

    hueproof.audit(model, pictures, limit=2)  # compiles the colour loops
    passes, audits = [], []
    for _ in range(options.rounds):
        passes.append(timed(plain_pass))
        audits.append(timed(lambda: hueproof.audit(model, pictures, ranges=options.ranges)))
    for clock, one, audit in zip(("wall-clock", "processor"), np.median(passes, 0), np.median(audits, 0), strict=True):
        print(f"{clock}: a pass takes {one:.1f} s and the audit {audit:.1f} s: {audit / one:.2f} passes")
    print(f"on {torch.get_num_threads()} threads; the target is at most {MOST_PASSES} passes")


def full_table(exam, path):
    """The marks under every condition of `--probes camera`, and unshifted. Those in the file are not run again."""
    changes = {key: condition.change for key, condition in Probes.of("camera").plan().conditions.items()}
    changes["unshifted"] = unchanged
    columns = dict(np.load(path)) if path and path.exists() else {}
    missing = [key for key in changes if f"{key}/position" not in columns]
    if missing:
        for key, marks in zip(missing, exam.run([changes[key] for key in missing], bfloat16=True), strict=True):
            columns |= {f"{key}/{name}": column for name, column in marks.table.items()}
    if path:
        np.savez(path, **columns)
    names = [name.removeprefix("unshifted/") for name in columns if name.startswith("unshifted/")]
    return {key: Marks(exam.setup, Table({name: columns[f"{key}/{name}"] for name in names})) for key in changes}


def search(options):
    exam = Exam.of(hueproof.load(MODEL), hueproof.load_data(PHOTOS).pick(None)[1])
    table = full_table(exam, options.table)
    exam.unshifted = table.pop("unshifted")
    exam.task = exam.setup
    probes = Probes.of(None, options.ranges)
    effort = choose_effort(probes, [exam.call_cost], len(exam), limit=None)
    grid = {key: table[key].score for key in Probes.of("camera", options.ranges).plan().conditions}
    print(f"unshifted: {exam.unshifted.score:.1%}")
    for key in sorted(grid, key=grid.get)[:5]:
        print(f"{key}: {grid[key]:.1%}")

    rows = []
    for seed in range(options.seeds):
        order = exam.pictures.drawn_order(seed, proportional=True)
        subject = Replayed(exam, probes.plan(effort.detail), table=table)
        worst = measure_worst(subject, search_for_worst([subject], order, effort.search), order)
        complete = table[worst.key].at(order[:COMPLETE_AUDIT_PICTURES])
        rows.append(
            {
                "named a condition within 2 points of the worst": grid[worst.key] - min(grid.values()) <= NEAR,
                "the interval holds its score": worst.interval[0] <= grid[worst.key] <= worst.interval[1],
                "width of that interval": np.ptp(worst.interval),
                "the same on 290 pictures": np.ptp(complete.interval()),
                "width of the loss's interval": np.ptp(worst.drop_interval),
                "the same loss on 290 pictures": np.ptp(complete.drop_interval(exam.unshifted)),
                "calls of the model, in passes": 1 + subject.calls / len(exam),
            }
        )
    for name in rows[0]:
        print(f"{name}: {np.mean([row[name] for row in rows]):.3f}")


def simulated_verdict(random, *, pictures, redrawn, loss, searched):
    """The verdict on a model that is 70% right. One condition costs it `loss`, and each draws some hits anew."""
    labels = np.arange(pictures) % 2
    sample = Pictures.numbered(InMemory(np.zeros((pictures, 1, 1, 3), np.uint8)), labels)
    exam = Exam(None, sample, None, TASKS["classification"].of_own_classes(sample.classes))
    exam.task = exam.setup
    usual = random.random(pictures) < 0.7

    def marked(hits):
        columns = {"quality": hits, "belief": hits * 1.0, "agreement": hits == usual}
        return Marks(exam.task, Table(columns, position=np.arange(pictures), truth=labels))

    exam.unshifted = marked(usual)
    probes = Probes.of(None)
    effort = choose_effort(probes, [2e9 if searched else 1e7], pictures, limit=None)
    plan = probes.plan(effort.detail)
    harmful = random.choice(list(plan.judged))
    table = {}
    for key in plan.judged:
        hits = np.where(random.random(pictures) < redrawn, random.random(pictures) < 0.7, usual)
        table[key] = marked(hits & (random.random(pictures) >= (key == harmful) * loss / 0.7))
    order = random.permutation(pictures)
    subject = Replayed(exam, plan, table=table)
    if searched:
        worst = measure_worst(subject, search_for_worst([subject], order, effort.search), order)
    else:
        worst = measure_worst(replace(subject, marks=table), list(table), order)
    return judge(worst.drop, worst.drop_interval, worst.unshifted, worst.metric)


def verdicts(options):
    random = np.random.default_rng(0)
    for searched, redrawn, loss in itertools.product((False, True), (0.1, 0.3, 1.0), (0, 0.15)):
        found = [
            simulated_verdict(random, pictures=300, redrawn=redrawn, loss=loss, searched=searched)
            for _ in range(options.audits)
        ]
        shares = ", ".join(f"{verdict} {found.count(verdict) / len(found):.1%}" for verdict in ("harm", "no harm"))
        print(f"{'searched' if searched else 'complete'}, {redrawn:.0%} redrawn, a loss of {loss:.0%}: {shares}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (cost, search, verdicts)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", choices=[*parts, []])
    parser.add_argument("--table", type=Path, help="an .npz file")
    parser.add_argument("--ranges", help="for `search`, only ranges of 0, which leave a shift out")
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--audits", type=int, default=1000)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    for name in options.parts or parts:
        parts[name](options)
