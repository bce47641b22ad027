import html
import re

import numpy as np
import pytest

import hueproof
from hueproof.color import ACTIONS, CAMERA
from hueproof.reporting.audit_figures import colour_strip


@pytest.mark.parametrize(
    ("name", "low_end", "high_end"),
    [("temperature", "blue", "amber"), ("white-balance", "blue", "amber"), ("tint", "green", "magenta")],
)
def test_a_strip_shows_the_colours_that_its_shift_names(name, low_end, high_end):
    def named(red, green, blue):
        if green > max(red, blue):
            return "green"
        if green < min(red, blue):
            return "magenta"
        return "amber" if red > blue else "blue"

    strip = colour_strip(ACTIONS[name], *CAMERA.ranges.get(name, ACTIONS[name].bounds)).astype(int)
    assert (named(*strip[0]), named(*strip[-1])) == (low_end, high_end)
    assert np.ptp(strip[len(strip) // 2]) < 5


def test_a_notebook_shows_the_page_with_the_verdict_first(colour_reader, by_colour):
    result = hueproof.audit(colour_reader, by_colour, probes="hue", steps=4)
    page = html.unescape(re.fullmatch(r'<iframe [^>]*sandbox[^>]*srcdoc="([^"]*)"></iframe>', result._repr_html_())[1])
    assert html.unescape(re.search(r"<p[ >].*?</p>", page)[0]) == f'<p class="verdict">{result.findings[0]}</p>'
