"""The colours of objects: `predict`, `train` and `score`."""

from hueproof.object_colors.answers import Color, ObjectColors
from hueproof.object_colors.color_boxes import box_colors, with_color_boxes
from hueproof.object_colors.evaluation import ColorScore
from hueproof.object_colors.from_data import load_objects
from hueproof.object_colors.objects import Box, Object, Objects
from hueproof.object_colors.palettes import Palette, load_palette
from hueproof.object_colors.pixel_colors import average_color
from hueproof.object_colors.recogniser import ColorModel, load_model
from hueproof.settings import ColorSettings
from hueproof.workflows.colors import predict, score, train, write_score

__all__ = [
    "Box",
    "Color",
    "ColorModel",
    "ColorScore",
    "ColorSettings",
    "Object",
    "ObjectColors",
    "Objects",
    "Palette",
    "average_color",
    "box_colors",
    "load_model",
    "load_objects",
    "load_palette",
    "predict",
    "score",
    "train",
    "with_color_boxes",
    "write_score",
]
