"""A pretrained model before and after hardening against hue, on pictures that were not fitted on.

python benchmarks/hardening.py MODEL PICTURES STEPS

It does what `hueproof harden` does, with fewer turns, so that large models finish on a CPU.
"""

import sys

from timing import DATA

import hueproof
from hueproof.data import Decoded
from hueproof.framing import Framing
from hueproof.hardening import fit_front

model, limit = hueproof.load(sys.argv[1]), int(sys.argv[2])
fitted, held = hueproof.load_data(DATA / "imagenet_sample").pick(None)[1].hold_out(340, keep_classes=False)
hardened = model.replace(front=fit_front(["hue"], Decoded(fitted, Framing.square(224))))
for name, each, steps in (("before", model, int(sys.argv[3])), ("after", hardened, 3)):
    result = hueproof.audit(each, held, probes="hue", steps=steps, limit=limit)
    print(
        f"{name}: {result.accuracy:.1%} unshifted, {result.worst:.1%} at worst",
        flush=True,
    )
