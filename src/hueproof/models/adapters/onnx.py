"""ONNX files: our own exports, and other people's classifiers, segmenters and detectors."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

import pydantic
from torch import Tensor

from hueproof.errors import InputError, some, unknown
from hueproof.framing import Framing
from hueproof.models.adapters.base import Adapter
from hueproof.models.adapters.onnx_metadata import OUR_KEY, Exported, Stated, read_stated
from hueproof.models.adapters.onnx_session import Session
from hueproof.models.adapters.yolo import YoloNetwork, find_layout
from hueproof.models.model import DENSE_TASKS, Model, make_model
from hueproof.models.options import Options
from hueproof.models.origins import Guess, OnnxOrigin
from hueproof.models.outputs import DETECTION_KEYS, Detections, TaskName
from hueproof.models.preprocessing import PixelFormat
from hueproof.models.probing import USUAL_SIZES, Findings, made_up_pictures, probe

_SCORE_NAMES = re.compile(r"logit|prob|score|pred|softmax|sigmoid|^out(put)?0?$", re.IGNORECASE)
_FEATURE_NAMES = re.compile(r"feat|embed|pool|hidden", re.IGNORECASE)
_YOLO_SIZE = (640, 640)


class OnnxScores(Adapter):
    """A file that gives scores for each picture or each pixel."""

    def __init__(self, model: Session, origin: OnnxOrigin) -> None:
        super().__init__(model, origin)
        self.output = origin.outputs[0] if origin.outputs else model.outputs[0]

    def forward(self, images: Tensor) -> Tensor:
        scores = self.model.run(self.encode(images), self.output)
        if scores.ndim == 4 and self.model.channels_last and scores.shape[2:] != (1, 1):
            return scores.movedim(-1, 1)
        is_bare_mask = scores.ndim == 3 and scores.is_floating_point() and scores.shape[1:] == images.shape[2:]
        return scores[:, None] if is_bare_mask else scores


class OnnxDetections(Adapter):
    """A file that gives `boxes`, `labels` and `scores` for one picture, as ours and torchvision's exports do."""

    def forward(self, images: Tensor) -> list[Detections]:
        detections = []
        for pixels in self.encode(images).split(1):
            boxes, labels, scores = self.model.run_once(pixels, DETECTION_KEYS)
            if boxes.ndim == 3:
                boxes, labels, scores = boxes[0], labels[0], scores[0]
            detections.append({"boxes": boxes, "labels": labels, "scores": scores})
        return detections


def network_of(session: Session, origin: OnnxOrigin) -> Adapter:
    if origin.yolo is not None:
        return YoloNetwork(session, origin)
    return OnnxDetections(session, origin) if origin.outputs == DETECTION_KEYS else OnnxScores(session, origin)


def open_file(path: Path, options: Options) -> Model:
    session = Session(path)
    if not session.outputs:
        raise InputError(f"{path} has no output that is a tensor of numbers")
    if OUR_KEY in session.metadata:
        options.allow_only(model=path.name)
        return _open_export(session)
    options.allow_only("output", model=path.name)
    stated = read_stated(path, session.metadata)
    height, width = session.sides
    fixed_size = (height, width) if height and width else None
    stated_size = fixed_size or stated.sides or (stated.framing.size if stated.framing else None)
    size = (options.size, options.size) if options.size and not fixed_size else stated_size

    origin, about_input = _input_format(session, stated, has_size=fixed_size is not None)
    origin, findings, about_outputs = _examine_outputs(session, origin, stated, options, size)
    task = findings.task if findings.task == "detection" else options.task or findings.task
    return make_model(
        network_of(session, origin),
        None if origin.yolo else _framing(stated_size, stated, task),
        None if task == "embedding" else stated.classes,
        task=task,
        activation=findings.activation,
        name=path.name,
        origin=origin,
        assumptions=about_outputs if origin.yolo else about_input + about_outputs,
    )


def _examine_outputs(
    session: Session, origin: OnnxOrigin, stated: Stated, options: Options, size: tuple[int, int] | None
) -> tuple[OnnxOrigin, Findings, list[str]]:
    """The origin with the outputs to read and their layout, what they are, and what had to be assumed about them."""
    if stated.ultralytics_task == "obb":
        raise InputError(f"{session.path} gives turned boxes, which hueproof cannot score")
    if set(DETECTION_KEYS) <= set(session.outputs) and options.output is None:
        return origin.model_copy(update={"outputs": DETECTION_KEYS}), Findings("detection"), []

    sizes = USUAL_SIZES if size is None else [size]
    pixels = options.pixels(origin.pixels)
    examples = _examples(session, pixels, sizes)
    classes = options.classes or stated.classes
    count = len(classes) if classes else None
    output, assumptions = _choose_output(session, examples, options, count)
    origin = origin.model_copy(update={"outputs": (output,)})

    layout = find_layout(examples[output], count) if examples and options.task in (None, "detection") else None
    if layout is not None:
        yolo = {"yolo": layout[0], "yolo_classes": layout[1], "letterbox": size or _YOLO_SIZE}
        if stated.pixels is None:
            assumptions.append(f"{session.path.name} has outputs like a detector of Ultralytics, and was run as one.")
        return origin.model_copy(update=yolo), Findings("detection"), assumptions
    if options.task == "detection" or stated.ultralytics_task in ("detect", "segment", "pose"):
        raise InputError(
            f"{session.path} is no detector that hueproof can read. It must have the outputs boxes, labels and scores, "
            "or one in Ultralytics' form with a score for each class name"
        )
    findings = probe(OnnxScores(session, origin).with_pixels(pixels), sizes)
    return origin, findings or Findings("classification"), assumptions


def _open_export(session: Session) -> Model:
    try:
        exported = Exported.model_validate_json(session.metadata[OUR_KEY])
    except pydantic.ValidationError as error:
        raise InputError(f"{session.path} has damaged metadata: {error.errors()[0]['msg']}") from None
    origin = OnnxOrigin(outputs=tuple(session.outputs))
    return make_model(
        network_of(session, origin),
        exported.framing,
        exported.classes,
        task="embedding" if exported.embeds_only else exported.task,
        activation=exported.activation,
        name=session.path.name,
        origin=origin,
        takes_any_size=True,
    )


def _input_format(session: Session, stated: Stated, has_size: bool) -> tuple[OnnxOrigin, list[str]]:
    """An origin with the pixels that the file reads, and what had to be assumed about them."""
    name = session.path.name
    guessed: list[Guess] = ["classes"] if has_size else ["classes", "size"]
    assumptions = []
    takes_bytes = not session.dtype.is_floating_point
    if not takes_bytes:
        guessed.append("normalisation")
    if not takes_bytes and stated.pixels is None:
        assumptions.append(
            f"{name} does not say how to normalise pictures; it was given sRGB in [0, 1] (see --mean and --std)."
        )
    if not session.is_grey:
        guessed.append("channels")
    if not session.is_grey and stated.is_bgr is None:
        assumptions.append(f"{name} does not say in which order it reads channels; it was given RGB (see --channels).")
    scale = PixelFormat() if takes_bytes or stated.pixels is None else stated.pixels
    pixels = PixelFormat.of(scale.mean, scale.std, "grey" if session.is_grey else "bgr" if stated.is_bgr else "rgb")
    return OnnxOrigin(pixels=pixels, guessed=tuple(guessed)), assumptions


def _framing(sides: tuple[int, int] | None, stated: Stated, task: TaskName) -> Framing | None:
    if sides is None:
        return None
    if stated.framing and stated.framing.size == sides and (stated.framing.keeps_everything or task not in DENSE_TASKS):
        return stated.framing
    return Framing.squash(*sides) if task in DENSE_TASKS else Framing(sides, min(sides))


def _examples(session: Session, pixels: PixelFormat, sizes: Sequence[tuple[int, int]]) -> dict[str, Tensor]:
    """Each output for made-up pictures of the first size that the file takes. Empty if it takes none."""
    for size in sizes:
        try:
            images = pixels.encode(made_up_pictures(session.batch or 1, *size))
            return dict(zip(session.outputs, session.run_once(images, session.outputs), strict=True))
        except RuntimeError:
            continue
    return {}


def _choose_output(
    session: Session, examples: dict[str, Tensor], options: Options, classes: int | None
) -> tuple[str, list[str]]:
    """The output to read, and a word on the choice if it was a guess."""
    if options.output is not None:
        if options.output not in session.outputs:
            raise unknown(f"output of {session.path.name}", options.output, session.outputs)
        return options.output, []

    def width(name: str) -> int:
        return examples[name].shape[1] if name in examples and examples[name].ndim > 1 else 1

    def is_feature(name: str) -> bool:
        return bool(_FEATURE_NAMES.search(name))

    wants_features = options.task == "embedding"
    # Each test narrows the choice, unless no output passes it.
    tests: list[Callable[[str], bool]] = [
        lambda name: name not in examples or examples[name].is_floating_point(),
        lambda name: name in examples and find_layout(examples[name], classes) is not None,
        lambda name: wants_features and name in examples and examples[name].ndim == 2,
        lambda name: width(name) == classes,
        lambda name: is_feature(name) == wants_features,
        lambda name: not wants_features and bool(_SCORE_NAMES.search(name)),
    ]
    names = session.outputs
    for test in tests:
        names = list(filter(test, names)) or names
    if len(names) == 1:
        return names[0], []
    chosen = (max if wants_features else min)(names, key=width)
    return chosen, [f"{session.path.name} has the outputs {some(names)}, of which {chosen} was read (see --output)."]


def rebuild(origin: OnnxOrigin, path: Path) -> Adapter:
    return network_of(Session(path), origin)
