"""Nearest-neighbour accuracy on CIFAR-10 after a short contrastive run, beside the untrained backbone's.

python benchmarks/pretraining.py [untrained] [simclr] [moco] [simsiam]
"""

import sys
import tempfile

import hueproof

SETTINGS = {"model": "cnn4", "width": 16, "size": 24, "batch_size": 128, "learning_rate": 0.004, "score_every": 99}
RUNS = {
    # A vanishing learning rate keeps the first weights, and lets the norms learn their statistics.
    "untrained": {"method": "simclr", "epochs": 1, "learning_rate": 1e-30},
    "simclr": {"method": "simclr", "epochs": 10},
    "moco": {"method": "moco", "epochs": 18},
    "simsiam": {"method": "simsiam", "epochs": 6},
}

if __name__ == "__main__":
    cifar = hueproof.load_data("cifar10")
    for name in sys.argv[1:] or RUNS:
        with tempfile.TemporaryDirectory() as folder:
            run = hueproof.pretrain(cifar, folder, schedule="cosine", **SETTINGS | RUNS[name])
        print(name, *(f"{split} {x:.1%}" for split, x in run.knn_accuracy.items()), f"{run.seconds:.0f} s", flush=True)
