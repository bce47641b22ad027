"""Pictures and data sets."""

from hueproof.data.coloured import biased_color_mnist, coloured_digits, in_channels, long_tailed_color_mnist
from hueproof.data.decoded import Decoded
from hueproof.data.image import read_image, to_bytes, to_float
from hueproof.data.load import DataLike, list_data, load_data
from hueproof.data.pictures import Data, Pictures, Splits

__all__ = [
    "Data",
    "DataLike",
    "Decoded",
    "Pictures",
    "Splits",
    "biased_color_mnist",
    "coloured_digits",
    "in_channels",
    "list_data",
    "load_data",
    "long_tailed_color_mnist",
    "read_image",
    "to_bytes",
    "to_float",
]
