"""Nearest-neighbour accuracy on CIFAR-10 after a short contrastive run, beside the untrained backbone's."""

import sys
import tempfile

import hueproof

SETTINGS = {
    "model": "cnn4",
    "width": 16,
    "batch_size": 128,
    "learning_rate": 0.004,
    "schedule": "cosine",
    "score_every": 99,
}
EPOCHS = {"simclr": 4, "moco": 5, "simsiam": 6}


def scores(data, method, **settings):
    with tempfile.TemporaryDirectory() as folder:
        run = hueproof.pretrain(data, folder, method, **SETTINGS | settings)
    return f"kNN {run.knn_accuracy}, linear {run.accuracy}, {run.seconds:.0f} s"


if __name__ == "__main__":
    cifar = hueproof.load_data("cifar10")
    for name in sys.argv[1:] or ["untrained", *EPOCHS]:
        # A vanishing learning rate keeps the first weights, and lets the norms learn their statistics.
        options = (
            {"method": "simclr", "epochs": 1, "learning_rate": 1e-30}
            if name == "untrained"
            else {"method": name, "epochs": EPOCHS[name]}
        )
        print(name, scores(cifar, **options), flush=True)
