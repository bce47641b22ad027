"""Thirteen everyday colour names, given by a vote among colours that people have named.

Most voters are the 949 colours of Randall Munroe's xkcd survey (2010, CC0), which matplotlib ships.
"""

import functools
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from hueproof.color import rgb_to_oklab
from hueproof.color.differences import colors_to_lab, colors_to_rgb

# The survey has hardly any greys and few dull colours, of which photographs are full. The first shade is typical.
SHADES = {
    "black": "141414 000000 262626 171c24 24282e",
    "grey": "707070 505050 848484 4e545c 6a727c 3c3c3c 8c96a0 949494",
    "silver": "b4b4b4 c0c0c0 a8b0ba c4ccd6 d0d0d0 a4a4a4",
    "white": "f0f0f0 ffffff e6e6e6 e4eaf2 f0ece4",
    "red": "c81e1e ff0000 961418 641014 d23c3c 8c1e2d e13728",
    "orange": "e66e1e ff8000 d25019 ff9a3c f05a28 b45014 be4b1e",
    "yellow": "f0d220 ffff00 d2aa14 f0e678 f5be14 aa8c1e",
    "green": "32963c 00ff00 82be32 1e5032 506432 8cc896 1e785a 6e8c6e 1e3228 64be96",
    "blue": "1e5abe 0000ff 142d6e 3ca0dc 8cbee6 1e2846 3c6496 28b4be 14647d 00ffff",
    "purple": "6e32a0 800080 3c1e5a a082d2 5a2850 32203c a028c8",
    "pink": "f078aa ffc0cb e6288c d2a0b4 c8467d ff00ff f0a0dc",
    "brown": "6e4628 8b4513 46322a 785a46 96643c 5a463c 3c2820 504640 6e6056",
    "beige": "c8b496 f5f5dc a59682 dccdb4 b4aa9b 8c826e d2b48c beb9af 968e84",
}
_SHADE_VOTES = 20.0  # where a colour of the survey has one

_SYNONYMS = {
    "cream": "beige",
    "cyan": "blue",
    "gold": "yellow",
    "lavender": "purple",
    "lilac": "purple",
    "lime": "green",
    "maroon": "red",
    "navy": "blue",
    "olive": "green",
    "tan": "beige",
    "taupe": "beige",
    "violet": "purple",
}
# A word that starts so makes a name a mixture, such as "purplish blue", which has no vote.
_HUE_STEMS = ("blu", "brown", "green", "grey", "orang", "pink", "purpl", "red", "teal", "violet", "yellow")


def _survey() -> list[tuple[str, str]]:
    """The survey's colours whose names end in one of ours, as that name and the hex digits."""
    from matplotlib.colors import XKCD_COLORS

    found = []
    for title, value in XKCD_COLORS.items():
        *modifiers, noun = title.removeprefix("xkcd:").split()
        name = _SYNONYMS.get(noun, noun)
        if name in SHADES and not any(word.startswith(_HUE_STEMS) for word in modifiers):
            found.append((name, str(value).removeprefix("#")))
    return found


def _coordinates(lab: Tensor) -> Tensor:
    """Colours (N, 3) in units of a voter's reach.

    The hue is Oklab's, because in CIELAB a blue bends towards purple as it darkens. Chroma counts by its logarithm,
    because a little of it parts beige from grey, whereas much more leaves a red red.
    """
    oklab = rgb_to_oklab(colors_to_rgb(lab).T[:, None])[:, 0].T
    chroma = oklab[:, 1:].norm(dim=1, keepdim=True).clamp_min(1e-6)
    return torch.cat([lab[:, :1] / 9, oklab[:, 1:] / chroma * 7 * (chroma / 0.04).log1p()], 1)


@dataclass(frozen=True)
class _Voters:
    coordinates: Tensor  # (V, 3)
    log_votes: Tensor  # (V,)
    choices: Tensor  # (V, names), one-hot


@functools.cache
def _voters() -> _Voters:
    own = [(name, digits) for name, shades in SHADES.items() for digits in shades.split()]
    survey = _survey()
    names, digits = zip(*own, *survey, strict=True)
    rgb = torch.tensor([list(bytes.fromhex(each)) for each in digits]) / 255
    return _Voters(
        coordinates=_coordinates(colors_to_lab(rgb)),
        log_votes=torch.tensor([_SHADE_VOTES] * len(own) + [1.0] * len(survey)).log(),
        choices=F.one_hot(torch.tensor([list(SHADES).index(name) for name in names])).float(),
    )


def vote(lab: Tensor) -> Tensor:
    """Each name's share (N, 13) of the votes for Lab colours (N, 3). Nearer voters count more."""
    voters = _voters()
    distances = torch.cdist(_coordinates(lab), voters.coordinates, compute_mode="donot_use_mm_for_euclid_dist")
    return (voters.log_votes - distances.square() / 2).softmax(1).to(voters.choices) @ voters.choices
