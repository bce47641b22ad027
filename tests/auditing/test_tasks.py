"""Audits of detectors and segmenters, on scenes whose answers can be worked out by hand."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import hueproof
from hueproof import InputError, audit
from hueproof.data import to_float

CLASSES = ("ground", "red", "green")
INKS = {1: (200, 40, 40), 2: (40, 200, 40)}
SCENES = 40


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    """Grey pictures of several sizes with a red and a green square, labelled by masks and by boxes."""
    root = tmp_path_factory.mktemp("scenes")
    random = np.random.default_rng(0)
    coco = {"images": [], "annotations": [], "categories": [{"id": n, "name": CLASSES[n]} for n in INKS]}
    for folder in ("masked/images", "masked/masks", "boxed", "bare"):
        (root / folder).mkdir(parents=True)
    for number in range(SCENES):
        width = 32 + 4 * (number % 2)
        pixels = np.full((24, width, 3), 90, np.uint8)
        mask = np.zeros((24, width), np.uint8)
        for label, ink in INKS.items():
            left = int(random.integers(1, 6)) + 16 * (label - 1)
            top = int(random.integers(1, 12))
            pixels[top : top + 8, left : left + 8] = ink
            mask[top : top + 8, left : left + 8] = label
            box = {"image_id": number, "category_id": label, "bbox": [left, top, 8, 8]}
            coco["annotations"].append({"id": len(coco["annotations"]) + 1, **box})
        coco["images"].append({"id": number, "file_name": f"{number:02}.png", "width": width, "height": 24})
        for folder in ("masked/images", "boxed", "bare"):
            Image.fromarray(pixels).save(root / folder / f"{number:02}.png")
        Image.fromarray(mask).save(root / "masked/masks" / f"{number:02}.png")
    (root / "masked/classes.txt").write_text("\n".join(CLASSES))
    (root / "boxed/instances.json").write_text(json.dumps(coco))
    return root


def segment(images):
    """A pixel is red or green if that channel is bright."""
    return torch.cat([torch.full_like(images[:, :1], 0.6), images[:, :2]], 1) * 10 - 5


def detect(images):
    found = []
    for classes in segment(images).argmax(1):
        labels = [label for label in INKS if (classes == label).any()]
        places = [(classes == label).nonzero().flip(1) for label in labels]
        boxes = [[*each.amin(0).tolist(), *(each.amax(0) + 1).tolist()] for each in places]
        found.append(
            {
                "boxes": torch.tensor(boxes, dtype=torch.float32).reshape(-1, 4),
                "labels": torch.tensor(labels, dtype=torch.long),
                "scores": torch.full((len(labels),), 0.9),
            }
        )
    return found


def test_a_segmenter_gets_the_miou_of_a_plain_loop(scenes):
    result = audit(hueproof.load(segment, classes=CLASSES), scenes / "masked", probes="exposure", steps=3)
    from sklearn.metrics import jaccard_score

    said = []
    wanted = []
    for path in sorted((scenes / "masked/images").iterdir()):
        darker = hueproof.color.ACTIONS["exposure"](to_float(np.array(Image.open(path))[None]), -3.0)
        said += segment(darker).argmax(1).flatten().tolist()
        wanted += np.asarray(Image.open(scenes / "masked/masks" / path.name)).ravel().tolist()
    assert (result.metric, result.score, result.accuracy, result.verdict) == ("mIoU", 1, None, "harm")
    assert result.sweeps["exposure"].scores[0] == pytest.approx(jaccard_score(wanted, said, average="macro"))
    assert {each.name: each.score for each in result.classes} == dict.fromkeys(CLASSES, 1)
    assert all("pixels change class" in flip.after for flip in result.flips) and result.flips


def test_a_detector_loses_its_boxes_in_the_dark(scenes):
    detector = hueproof.load(detect, classes=CLASSES)
    result = audit(detector, scenes / "boxed", probes="exposure", ranges="exposure=-3..0", steps=2)
    assert (result.metric, result.verdict) == ("mAP", "harm")
    assert result.sweeps["exposure"].scores == pytest.approx([0, 1])
    assert {flip.after for flip in result.flips} == {"2 vanished"}
    assert "hueproof harden" in result.next_steps[0] and json.dumps(result.to_json(), allow_nan=False)
    mild = audit(detector, scenes / "boxed", probes="exposure", ranges="exposure=-0.3..0.3", fail_under=0.9)
    assert (mild.verdict, mild.gate.passed) == ("no harm", True)


@pytest.mark.parametrize("model", [segment, detect])
def test_without_labels_a_search_scores_agreement(model, scenes, monkeypatch):
    monkeypatch.setattr("hueproof.auditing.budget._NEGLIGIBLE", 0)
    monkeypatch.setattr("hueproof.auditing.budget._SEARCH_CALLS", 200)
    result = audit(model, scenes / "bare")
    assert (result.metric, result.verdict, result.searched) == ("agreement", "harm", True)
    assert result.score == pytest.approx(1) and result.worst < 0.5
    assert "points more than is shown" in " ".join(result.findings)
    assert "<img" in hueproof.reporting.audit.audit_page(result)


def test_a_probe_that_moves_things_is_refused(scenes):
    with pytest.raises(InputError, match="boxes or masks"):
        audit(hueproof.load(segment, classes=CLASSES), scenes / "masked", probes="flips")


def test_labels_of_another_kind_are_not_gated_as_agreement(by_colour):
    assert any("do not serve" in note for note in audit(segment, by_colour, probes="grey").notes)
    with pytest.raises(InputError, match="--labels none"):
        audit(segment, by_colour, probes="grey", fail_under=0.5)


JOB = """
import json, sys
import hueproof
from hueproof import processes
from hueproof.auditing import budget
sys.path.insert(0, sys.argv[1])
from test_tasks import CLASSES, detect, segment

budget._NEGLIGIBLE = 0
budget._SEARCH_CALLS = 60  # so few that a round may leave a process without a picture
for model, data in ((segment, "masked"), (detect, "boxed")):
    result = hueproof.audit(hueproof.load(model, classes=CLASSES), f"{sys.argv[2]}/{data}")
    processes.on_main(lambda: print(json.dumps(result.to_json()), flush=True))
"""


def test_two_processes_search_like_one(scenes, tmp_path, monkeypatch):
    (tmp_path / "job.py").write_text(JOB)
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    launcher = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": socket.if_indextoname(1), "CUDA_VISIBLE_DEVICES": ""}
    command = [sys.executable, *launcher, tmp_path / "job.py", Path(__file__).parent, scenes]
    printed = subprocess.run(
        command, check=True, env=environment, timeout=400, stdout=subprocess.PIPE, text=True
    ).stdout
    shared = [json.loads(line) for line in printed.splitlines() if line.startswith("{")]

    monkeypatch.setattr("hueproof.auditing.budget._NEGLIGIBLE", 0)
    monkeypatch.setattr("hueproof.auditing.budget._SEARCH_CALLS", 60)
    for model, data, document in zip((segment, detect), ("masked", "boxed"), shared, strict=True):
        alone = audit(hueproof.load(model, classes=CLASSES), scenes / data)
        assert alone.searched and document["findings"] == alone.findings
        assert document["worst_case"]["score"] == alone.worst_case.score
