"""A Hugging Face detector's mAP through hueproof, beside that of its own processor with pycocotools.

python benchmarks/detector_agreement.py COCO_FOLDER [--model facebook/detr-resnet-50] [--limit PICTURES]
"""

import argparse
import contextlib
import io
from pathlib import Path

import torch
import transformers
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from torchvision.ops import box_convert

import hueproof
from hueproof.models.running import running


def as_results(picture_id, found):
    boxes = box_convert(found["boxes"], "xyxy", "xywh").tolist()
    return [
        {"image_id": picture_id, "bbox": box, "category_id": label, "score": score}
        for box, label, score in zip(boxes, found["labels"].tolist(), found["scores"].tolist(), strict=True)
    ]


def mean_average_precision(truth, results):
    with contextlib.redirect_stdout(io.StringIO()):
        evaluation = COCOeval(truth, truth.loadRes(results), "bbox")
        evaluation.params.imgIds = sorted({result["image_id"] for result in results})
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    return evaluation.stats[0]


@torch.no_grad()
def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="with annotations/ and val2017/")
    parser.add_argument("--model", default="facebook/detr-resnet-50")
    parser.add_argument("--limit", type=int)
    arguments = parser.parse_args()

    truth = COCO(next(arguments.folder.glob("annotations/*.json")))
    model = hueproof.load(f"hf:{arguments.model}")
    processor = transformers.AutoImageProcessor.from_pretrained(arguments.model)
    original = transformers.AutoModelForObjectDetection.from_pretrained(arguments.model)
    ours = []
    theirs = []
    for entry in truth.loadImgs(sorted(truth.getImgIds())[: arguments.limit]):
        path = arguments.folder / "val2017" / entry["file_name"]
        with running(model) as device:
            (found,) = model.checked(hueproof.read_image(path)[None].to(device))
        ours += as_results(entry["id"], found)
        picture = Image.open(path).convert("RGB")
        outputs = original(**processor(picture, return_tensors="pt"))
        (found,) = processor.post_process_object_detection(outputs, threshold=0, target_sizes=[picture.size[::-1]])
        theirs += as_results(entry["id"], found)
    print(f"hueproof {mean_average_precision(truth, ours):.4f}")
    print(f"its own processor {mean_average_precision(truth, theirs):.4f}")


if __name__ == "__main__":
    main()
