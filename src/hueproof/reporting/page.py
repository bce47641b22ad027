"""Rendering a page: templates with autoescape, and figures and pictures inside the file."""

import base64
import contextlib
import functools
import html
import io
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jinja2
import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from hueproof.files import write_text
from hueproof.models.cost import short_number

# Okabe and Ito's colours, which colour-blind readers can tell apart. Each line also has its own dashes.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#000000", "#CC79A7", "#E69F00", "#56B4E9")
DASHES = ("-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)), (0, (8, 2)), (0, (1, 3)))

_STYLE: Any = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e6e6e6",
    "font.size": 10,
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "hueproof",
    "text.parse_math": False,  # a class called $x$ is text
}
_LARGEST_PICTURE = 480


def line_style(index: int) -> dict[str, Any]:
    return {"color": COLOURS[index % len(COLOURS)], "linestyle": DASHES[index % len(DASHES)], "linewidth": 2}


@contextlib.contextmanager
def drawing() -> Iterator[None]:
    with mpl.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser draws the text, with its own fonts
        yield


def new_figure(width: float = 4.4, height: float = 3.0) -> Figure:
    return Figure((width, height), layout="constrained")


def label(text: str, most: int = 40) -> str:
    """A user's text as a short label that SVG can hold."""
    printable = "".join(character if character.isprintable() else "?" for character in text)
    return printable if len(printable) <= most else printable[: most - 1] + "…"


def _data_url(kind: str, content: io.BytesIO) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content.getvalue()).decode()}"


def figure_url(figure: Figure) -> str:
    content = io.BytesIO()
    figure.savefig(content, format="svg", metadata={"Date": None, "Creator": None})
    return _data_url("svg+xml", content)


def picture_url(pixels: np.ndarray) -> str:
    image = Image.fromarray(pixels)
    image.thumbnail((_LARGEST_PICTURE, _LARGEST_PICTURE))
    lossless = max(image.size) <= 64
    content = io.BytesIO()
    image.save(content, "PNG" if lossless else "JPEG", quality=88, subsampling=0)
    return _data_url("png" if lossless else "jpeg", content)


@functools.cache
def _environment() -> jinja2.Environment:
    loader = jinja2.PackageLoader("hueproof.reporting")
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters |= {
        "figure": figure_url,
        "picture": picture_url,
        "percent": lambda x: "n/a" if x is None else f"{x:.1%}",
        "points": lambda x: f"{round(100 * x, 1) + 0.0:.1f}".replace("-", "−"),
        "short": short_number,
    }
    return environment


def render_page(template: str, **values: Any) -> str:
    """Call it inside `drawing()`, together with the code that makes the figures."""
    return _environment().get_template(template).render(**values)


def notebook_frame(page: str, title: str) -> str:
    """A page for a notebook. The frame keeps the page's styles to itself."""
    style = "width: 100%; height: 40rem; border: 0; background: #fff"
    return f'<iframe title="{html.escape(title)}" sandbox style="{style}" srcdoc="{html.escape(page)}"></iframe>'


def write_page(path: Path, template: str, **values: Any) -> Path:
    """`render_page` into a file."""
    write_text(path, render_page(template, **values))
    return path
