"""A real run of two processes on loopback, beside the same run in one."""

import json
import os
import socket
import subprocess
import sys

import pytest
import torch
from safetensors.torch import load_file

# An epoch is one step of SGD, so equal weights mean equal gradients. 43 and 47 pictures do not halve evenly.
# Noise has no flat parts, in which rounding would decide who wins a pooling.
SCRIPT = """
import sys
import hueproof, torch
from hueproof.data import decoded
torch.manual_seed(0)
data, out = (torch.rand(48, 3, 16, 16), torch.arange(48) % 2), sys.argv[1]
shared = dict(model="cnn4", width=4, epochs=2, optimizer="sgd", schedule="constant", hue_jitter=60)
hueproof.train(data, f"{out}/supervised", symmetry="hue3", **shared)
for method in ("simclr", "moco", "simsiam"):
    hueproof.pretrain(data, f"{out}/{method}", method, **shared)
hueproof.pretrain(data, f"{out}/timm", "moco", model="timm:test_resnet", size=16, epochs=2)
decoded.MOST_IN_MEMORY = 0
hueproof.train(data, f"{out}/streamed", **shared)
probes = "hue,jitter,embeddings,selectivity"
hueproof.audit(f"{out}/supervised", data, probes=probes, steps=6, limit=47).save(f"{out}/audit")


class Detector(torch.nn.Module):
    # One box for each picture, placed and scored by its colours.

    def forward(self, images):
        corners = [torch.cat([8 * colour[:2], 9 + 8 * colour[1:]]) for colour in torch.stack([*images]).mean((2, 3))]
        return [{"boxes": box[None], "labels": torch.tensor([0]), "scores": 0.6 + box[:1] / 20} for box in corners]


pictures = data[0] * torch.rand(48, 3, 1, 1)
target = pictures[:20] * torch.tensor([0.5, 0.2, 0.1]).view(3, 1, 1)
segmenter = torch.nn.Sequential(torch.nn.Conv2d(3, 8, 3), torch.nn.ReLU(), torch.nn.Conv2d(8, 4, 1, bias=False))
for name, model in (("segmenter", segmenter.eval()), ("detector", Detector())):
    hueproof.audit(model, pictures, probes="exposure", steps=3).save(f"{out}/{name}-audit")
    hueproof.harden(model, pictures, to=target, out=f"{out}/{name}-hardened")
"""


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    root = tmp_path_factory.mktemp("processes")
    (root / "job.py").write_text(SCRIPT)
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    launcher = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": socket.if_indextoname(1), "CUDA_VISIBLE_DEVICES": ""}
    for name, prefix in (("one", []), ("two", launcher)):
        subprocess.run(
            [sys.executable, *prefix, root / "job.py", root / name], check=True, env=environment, timeout=400
        )
    return root / "one", root / "two"


@pytest.mark.parametrize("method", ["supervised", "simclr", "moco", "simsiam", "streamed"])
def test_two_processes_train_like_one(runs, method):
    one, two = (
        {k: v for k, v in load_file(run / method / "model.safetensors").items() if ".body." in k} for run in runs
    )
    torch.testing.assert_close(two, one, atol=2e-4, rtol=1e-3)
    one, two = (json.loads((run / method / "training.json").read_text()) for run in runs)
    assert [x["loss"] for x in two["history"]] == pytest.approx([x["loss"] for x in one["history"]], abs=1e-4)
    assert two["checksum"] == one["checksum"]
    assert two["confusions"] == one["confusions"] and sum(row[2] for row in two["confusions"]["train"]) == 43


def test_moco_with_a_timm_resnet_trains_on_two_processes(runs):
    one, two = (json.loads((run / "timm/training.json").read_text())["history"] for run in runs)
    assert two[0]["loss"] == pytest.approx(one[0]["loss"], abs=1e-3)


def test_two_processes_audit_like_one(runs):
    one, two = (json.loads((run / "audit/audit.json").read_text()) for run in runs)
    assert two["pictures"] == sum(entry["pictures"] for entry in two["classes"]) == 47
    assert two["sweeps"]["hue"]["scores"] == one["sweeps"]["hue"]["scores"]
    assert two["variants"]["jitter"]["score"] == one["variants"]["jitter"]["score"]
    assert two["embeddings"] == pytest.approx(one["embeddings"], rel=0.02)


@pytest.mark.parametrize("model", ["segmenter", "detector"])
def test_two_processes_audit_and_harden_dense_models_like_one(runs, model):
    one, two = (json.loads((run / f"{model}-audit/audit.json").read_text())["sweeps"]["exposure"] for run in runs)
    assert two["scores"] == pytest.approx(one["scores"], abs=1e-3) and min(one["scores"]) < 0.9
    one, two = (json.loads((run / f"{model}-hardened/hardening.json").read_text()) for run in runs)
    assert two["fix"] == one["fix"] != "no change"
    assert two["shifted"]["after"] == pytest.approx(one["shifted"]["after"], abs=0.02)
