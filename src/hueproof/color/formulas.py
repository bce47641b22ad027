"""The colour mathematics, pixel by pixel. Each formula runs on tensors and in compiled loops."""

import numpy as np

from hueproof.ops.arithmetic import Value, clip, formula, maximum, minimum, power, ratio, where, wrap

Pixel = tuple[Value, Value, Value]
Matrix = tuple[tuple[float, ...], ...]


def as_constant(matrix: np.ndarray) -> Matrix:
    """Tuples of plain numbers, which a compiled loop takes as constants."""
    return tuple(map(tuple, matrix.tolist()))


def with_inverse(matrix: np.ndarray) -> tuple[Matrix, Matrix]:
    """A matrix and its inverse. Its rows are scaled to sum to one, so that grey stays exactly grey."""
    matrix = matrix / matrix.sum(1, keepdims=True)
    return as_constant(matrix), as_constant(np.linalg.inv(matrix))


# Linear sRGB to XYZ relative to the D65 white, and to OKLab's cone responses.
XYZ_FROM_LINEAR, LINEAR_FROM_XYZ = with_inverse(
    np.array([[0.4124564, 0.3575761, 0.1804375], [0.2126729, 0.7151522, 0.0721750], [0.0193339, 0.1191920, 0.9503041]])
)
_CONES, _FROM_CONES = with_inverse(
    np.array(
        [
            [0.4122214708, 0.5363325363, 0.0514459929],
            [0.2119034982, 0.6806995451, 0.1073969566],
            [0.0883024619, 0.2817188376, 0.6299787005],
        ]
    )
)
_OKLAB = (
    (0.2104542553, 0.7936177850, -0.0040720468),
    (1.9779984951, -2.4285922050, 0.4505937099),
    (0.0259040371, 0.7827717662, -0.8086757660),
)
_FROM_OKLAB = as_constant(np.linalg.inv(_OKLAB))
LAB_KNEE = 6 / 29
# A cube root is infinitely steep at black. Below this root, far under one 16-bit level, OKLab runs straight.
_OKLAB_KNEE = 1e-3


@formula
def multiply(matrix: Matrix, a: Value, b: Value, c: Value) -> Pixel:
    first, second, third = matrix
    return (
        a * first[0] + b * first[1] + c * first[2],
        a * second[0] + b * second[1] + c * second[2],
        a * third[0] + b * third[1] + c * third[2],
    )


@formula
def _decode(value: Value) -> Value:
    return where(value > 0.04045, power((maximum(value, 0.04045) + 0.055) * (1 / 1.055), 2.4), value * (1 / 12.92))


@formula
def _encode(light: Value) -> Value:
    return where(light > 0.0031308, power(maximum(light, 0.0031308), 1 / 2.4) * 1.055 - 0.055, light * 12.92)


@formula
def rgb_to_linear(r: Value, g: Value, b: Value) -> Pixel:
    return _decode(r), _decode(g), _decode(b)


@formula
def linear_to_rgb(r: Value, g: Value, b: Value) -> Pixel:
    return _encode(r), _encode(g), _encode(b)


@formula
def _hexcone(r: Value, g: Value, b: Value) -> Pixel:
    """Hue in sixths of a turn times chroma, chroma, and the largest channel. Nothing is divided, so grey is safe."""
    top = maximum(maximum(r, g), b)
    chroma = top - minimum(minimum(r, g), b)
    arc = where(r == top, g - b, where(g == top, b - r + chroma * 2.0, r - g + chroma * 4.0))
    return where(arc < 0.0, arc + chroma * 6.0, arc), chroma, top


@formula
def _hexcone_channel(arc: Value, chroma: Value, top: Value, sixths: Value) -> Value:
    """One channel after a turn. It dips from `top` by up to `chroma` as the hue goes round."""
    position = arc + wrap(sixths, 6.0) * chroma
    position = where(position >= chroma * 6.0, position - chroma * 6.0, position)
    return top - clip(minimum(position, chroma * 4.0 - position), 0.0, chroma)


@formula
def _from_hexcone(arc: Value, chroma: Value, top: Value, degrees: Value) -> Pixel:
    """The inverse of `_hexcone`, with the hue turned by `degrees`."""
    sixths = wrap(degrees, 360.0) / 60.0
    return (
        _hexcone_channel(arc, chroma, top, sixths + 5.0),
        _hexcone_channel(arc, chroma, top, sixths + 3.0),
        _hexcone_channel(arc, chroma, top, sixths + 1.0),
    )


@formula
def turn_hue(r: Value, g: Value, b: Value, degrees: Value) -> Pixel:
    arc, chroma, top = _hexcone(r, g, b)
    return _from_hexcone(arc, chroma, top, degrees)


@formula
def rgb_to_hsv(r: Value, g: Value, b: Value) -> Pixel:
    arc, chroma, top = _hexcone(r, g, b)
    return wrap(ratio(arc, chroma) * 60.0, 360.0), ratio(chroma, top), top


@formula
def hsv_to_rgb(degrees: Value, saturation: Value, value: Value) -> Pixel:
    return _from_hexcone(0.0, saturation * value, value, degrees)


@formula
def _widest_chroma(lightness: Value) -> Value:
    """The chroma of a fully saturated colour at this HSL lightness."""
    return minimum(lightness, 1.0 - lightness) * 2.0


@formula
def rgb_to_hsl(r: Value, g: Value, b: Value) -> Pixel:
    degrees, saturation, top = rgb_to_hsv(r, g, b)
    chroma = saturation * top
    lightness = top - chroma * 0.5
    return degrees, minimum(ratio(chroma, _widest_chroma(lightness)), 1.0), lightness


@formula
def hsl_to_rgb(degrees: Value, saturation: Value, lightness: Value) -> Pixel:
    chroma = saturation * _widest_chroma(lightness)
    return _from_hexcone(0.0, chroma, lightness + chroma * 0.5, degrees)


@formula
def _lab_root(t: Value) -> Value:
    return where(t > LAB_KNEE**3, power(maximum(t, LAB_KNEE**3), 1 / 3), t * (1 / (3 * LAB_KNEE**2)) + 4 / 29)


@formula
def lab_cube(t: Value) -> Value:
    return where(t > LAB_KNEE, t * t * t, (t - 4 / 29) * (3 * LAB_KNEE**2))


@formula
def rgb_to_lab(r: Value, g: Value, b: Value) -> Pixel:
    x, y, z = multiply(XYZ_FROM_LINEAR, _decode(r), _decode(g), _decode(b))
    x, y, z = _lab_root(x), _lab_root(y), _lab_root(z)
    return y * 116.0 - 16.0, (x - y) * 500.0, (y - z) * 200.0


@formula
def _in_gamut(r: Value, g: Value, b: Value) -> Pixel:
    return clip(r, 0.0, 1.0), clip(g, 0.0, 1.0), clip(b, 0.0, 1.0)


@formula
def _encode_in_gamut(light: Pixel) -> Pixel:
    return linear_to_rgb(*_in_gamut(*light))


@formula
def _lab_to_linear(lightness: Value, a: Value, b: Value) -> Pixel:
    y = (lightness + 16.0) * (1 / 116)
    return multiply(LINEAR_FROM_XYZ, lab_cube(y + a * (1 / 500)), lab_cube(y), lab_cube(y - b * (1 / 200)))


@formula
def lab_to_rgb(lightness: Value, a: Value, b: Value) -> Pixel:
    return _encode_in_gamut(_lab_to_linear(lightness, a, b))


@formula
def _oklab_root(t: Value) -> Value:
    return where(t > _OKLAB_KNEE**3, power(maximum(t, _OKLAB_KNEE**3), 1 / 3), t * (1 / _OKLAB_KNEE**2))


@formula
def _oklab_cube(t: Value) -> Value:
    return t * maximum(t, _OKLAB_KNEE) * maximum(t, _OKLAB_KNEE)


@formula
def rgb_to_oklab(r: Value, g: Value, b: Value) -> Pixel:
    long, medium, short = multiply(_CONES, _decode(r), _decode(g), _decode(b))
    return multiply(_OKLAB, _oklab_root(long), _oklab_root(medium), _oklab_root(short))


@formula
def oklab_to_rgb(lightness: Value, a: Value, b: Value) -> Pixel:
    long, medium, short = multiply(_FROM_OKLAB, lightness, a, b)
    return _encode_in_gamut(multiply(_FROM_CONES, _oklab_cube(long), _oklab_cube(medium), _oklab_cube(short)))


@formula
def _luminance(r: Value, g: Value, b: Value) -> Value:
    return multiply(XYZ_FROM_LINEAR, r, g, b)[1]


@formula
def turn_hue_at_lightness(r: Value, g: Value, b: Value, degrees: Value) -> Pixel:
    """An HSV turn, then the old luminance again: by a gain as far as the gamut allows, and by adding white beyond."""
    wanted = _luminance(_decode(r), _decode(g), _decode(b))
    r, g, b = turn_hue(r, g, b, degrees)
    r, g, b = rgb_to_linear(r, g, b)
    turned = _luminance(r, g, b)
    gain = minimum(ratio(wanted, turned), ratio(1.0, maximum(maximum(r, g), b)))
    white = clip(ratio(wanted - turned * gain, 1.0 - turned * gain), 0.0, 1.0)
    gain = gain * (1.0 - white)
    return _encode_in_gamut((r * gain + white, g * gain + white, b * gain + white))


@formula
def scale_light(r: Value, g: Value, b: Value, red_gain: Value, green_gain: Value, blue_gain: Value) -> Pixel:
    """Gains in linear light, on an sRGB pixel."""
    return _encode_in_gamut((_decode(r) * red_gain, _decode(g) * green_gain, _decode(b) * blue_gain))


@formula
def _saturation(r: Value, g: Value, b: Value) -> Value:
    _, chroma, top = _hexcone(r, g, b)
    return ratio(chroma, top)


@formula
def _with_saturation(r: Value, g: Value, b: Value, saturation: Value) -> Pixel:
    """Grey has no hue to strengthen, so it stays grey."""
    _, chroma, top = _hexcone(r, g, b)
    stretch = ratio(clip(saturation, 0.0, 1.0) * top, chroma)
    return (
        maximum(top - (top - r) * stretch, 0.0),
        maximum(top - (top - g) * stretch, 0.0),
        maximum(top - (top - b) * stretch, 0.0),
    )


@formula
def map_saturation(r: Value, g: Value, b: Value, gain: Value, offset: Value) -> Pixel:
    return _with_saturation(r, g, b, _saturation(r, g, b) * gain + offset)


@formula
def raise_saturation(r: Value, g: Value, b: Value, exponent: Value) -> Pixel:
    return _with_saturation(r, g, b, power(maximum(_saturation(r, g, b), 1e-12), exponent))


@formula
def fold_saturation(r: Value, g: Value, b: Value, offset: Value) -> Pixel:
    """Adds to the saturation, and turns back at 0 and 1 where adding would clip."""
    position = wrap(_saturation(r, g, b) + offset, 2.0)
    return _with_saturation(r, g, b, minimum(position, 2.0 - position))


@formula
def add_value(r: Value, g: Value, b: Value, offset: Value) -> Pixel:
    """Adds to the HSV value, and keeps hue and saturation."""
    top = maximum(maximum(r, g), b)
    value = clip(top + offset, 0.0, 1.0)
    return value - ratio(top - r, top) * value, value - ratio(top - g, top) * value, value - ratio(top - b, top) * value


@formula
def luma(r: Value, g: Value, b: Value) -> Value:
    return r * 0.299 + g * 0.587 + b * 0.114


@formula
def distort(r: Value, g: Value, b: Value, gain: Value, offset: Value, colourfulness: Value, degrees: Value) -> Pixel:
    """Brightness and contrast as a gain and an offset, a blend with grey, and a hue turn."""
    r, g, b = _in_gamut(r * gain + offset, g * gain + offset, b * gain + offset)
    grey = luma(r, g, b) * (1.0 - colourfulness)
    r, g, b = _in_gamut(r * colourfulness + grey, g * colourfulness + grey, b * colourfulness + grey)
    return turn_hue(r, g, b, degrees)
