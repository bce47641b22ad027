import numpy as np
import onnx
import pytest
import torch
from PIL import Image
from torchvision.models import detection


@pytest.fixture(autouse=True)
def plain_loops(monkeypatch, request):
    """Adapters and storage do not depend on the compiled loops, whose compiling would take most of the time."""
    if request.path.parent.name == "adapters" or request.path.stem in ("test_store", "test_export", "test_loading"):
        monkeypatch.setenv("HUEPROOF_COMPILE", "0")


@pytest.fixture(scope="session")
def blotchy():
    """Makes a picture of any height and width, with detail enough to show a slip of one pixel."""

    def make(height, width):
        blotches = np.random.default_rng(height).integers(30, 226, (height // 5 + 1, width // 5 + 1, 3), np.uint8)
        return Image.fromarray(blotches).resize((width, height), Image.Resampling.BICUBIC)

    return make


@pytest.fixture
def onnx_file(tmp_path):
    """Writes a graph from ONNX's text form."""

    def write(graph, name="model.onnx", **metadata):
        model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 13]>\n{graph}')
        onnx.helper.set_model_props(model, metadata)
        onnx.save(model, tmp_path / name)
        return tmp_path / name

    return write


@pytest.fixture
def yolo_file(onnx_file):
    """A detector in Ultralytics' form on 32 px. Its scores are the middle's red and blue, and its boxes are fixed.

    The first two boxes overlap and have one class, the third is the first with the other class, and the last is faint.
    """
    graph = """
    g (float[1,3,32,32] x) => (float[1,6,4] y)
    <float[1,4,4] boxes = {16,17,16,4, 16,16,16,12, 16,16,16,4, 8,8,8,4}, int64[1] rb = {2}, int64[3] shape = {1,2,1},
     int64[3] starts = {0,14,14}, int64[3] ends = {3,18,18}, int64[3] axes = {1,2,3}, int64[3] steps = {2,1,1},
     float[1,2,4] gains = {0.9,0.8,0,0.0005, 0,0,0.7,0}>
    {
        middle = Slice(x, starts, ends, axes, steps)
        means = ReduceMean <axes = [2, 3]> (middle)
        column = Reshape(means, shape)
        scores = Mul(column, gains)
        y = Concat <axis = 1> (boxes, scores)
    }"""
    return onnx_file(graph, "yolo.onnx", names="{0: 'car', 1: 'bus'}", task="detect", imgsz="[32, 32]", stride="32")


@pytest.fixture
def faster_rcnn():
    """A tiny detector of torchvision's with three labels, whose scores differ from box to box."""
    from torchvision.models.detection.anchor_utils import AnchorGenerator
    from torchvision.ops import MultiScaleRoIAlign

    backbone = torch.nn.Sequential(torch.nn.Conv2d(3, 4, 5, 4, 2), torch.nn.BatchNorm2d(4), torch.nn.Tanh())
    backbone.out_channels = 4
    model = detection.FasterRCNN(
        backbone,
        min_size=48,
        max_size=96,
        rpn_anchor_generator=AnchorGenerator(((12, 24),), ((1.0,),)),
        rpn_post_nms_top_n_test=30,
        box_roi_pool=MultiScaleRoIAlign(["0"], 2, 2),
        box_head=detection.faster_rcnn.TwoMLPHead(16, 8),
        box_predictor=detection.faster_rcnn.FastRCNNPredictor(8, 3),
    )
    torch.nn.init.normal_(model.rpn.head.cls_logits.weight)
    torch.nn.init.normal_(model.rpn.head.conv[0][0].weight, std=0.2)
    return model.eval()
