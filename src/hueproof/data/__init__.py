"""Pictures and data sets."""

from hueproof.class_lists import clean_name
from hueproof.data.annotations import UNLABELLED, BoxDetails, Boxes, Masks
from hueproof.data.coloured import biased_color_mnist, coloured_digits, in_channels, long_tailed_color_mnist
from hueproof.data.decoded import Decoded
from hueproof.data.image import read_image, to_bytes, to_float
from hueproof.data.load import DataLike, list_data, load_data, load_target
from hueproof.data.masks import read_object_mask
from hueproof.data.names import WHOLE, sort_classes
from hueproof.data.overlap import shared_pictures
from hueproof.data.pictures import Pictures
from hueproof.data.splits import Data, Splits

__all__ = [
    "UNLABELLED",
    "WHOLE",
    "BoxDetails",
    "Boxes",
    "Data",
    "DataLike",
    "Decoded",
    "Masks",
    "Pictures",
    "Splits",
    "biased_color_mnist",
    "clean_name",
    "coloured_digits",
    "in_channels",
    "list_data",
    "load_data",
    "load_target",
    "long_tailed_color_mnist",
    "read_image",
    "read_object_mask",
    "shared_pictures",
    "sort_classes",
    "to_bytes",
    "to_float",
]
