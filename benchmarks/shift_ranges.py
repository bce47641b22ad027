"""Derives the constants of `hueproof.color.camera` and the ranges of CAMERA and STAIN from measurements.

    python benchmarks/shift_ranges.py [lights] [dark] [stains] [tissue] [--figures FOLDER]

It reads cameras/illuminants.csv, low_light and mitoses. It reads no label, and no rendering that tests are scored on.
"""

import argparse
import csv
import dataclasses
import itertools
from collections import defaultdict
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from scipy.ndimage import gaussian_filter, uniform_filter
from scipy.optimize import least_squares
from timing import DATA
from torchvision.utils import save_image

from hueproof import color, load_data
from hueproof.color import camera
from hueproof.transforms import Reinhard, Vahadane

COVERED = 95  # per cent of the measured changes lie within a range
LEVELS_PER_LIGHT = 255 * 12.92  # near black


def read(path):
    return torch.from_numpy(np.array(Image.open(path).convert("RGB"))).permute(2, 0, 1) / 255


def show(name, value, used=None):
    text = np.array2string(np.asarray(value), precision=4).replace("\n", "")
    print(f"  {name}: {text}" + ("" if used is None else f"   (in use: {used})"))


def pair_differences(values):
    return np.abs(values[:, None] - values)[np.triu_indices(len(values), 1)]


def black_body_raw(mireds):
    """The sensor's response (N, 3) to black bodies, by the cubics of Kim et al. (2002) for their chromaticity."""
    m = mireds / 1000
    x = np.where(
        m > 0.25,
        np.polyval([-0.2661239, -0.2343589, 0.8776956, 0.179910], m),
        np.polyval([-3.0258469, 2.1070379, 0.2226347, 0.240390], m),
    )
    y = np.where(
        m > 0.25,
        np.polyval([-0.9549476, -1.37418593, 2.09137015, -0.16748867], x),
        np.polyval([3.0817580, -5.87338670, 3.75112997, -0.37001483], x),
    )
    return np.stack([x, y, 1 - x - y], axis=1) @ camera.RAW_FROM_XYZ.T


def warmth_and_tint(linear):
    """In stops: red against blue, and both against green."""
    red, green, blue = np.log2(linear).T
    return red - blue, (red + blue) / 2 - green


def lights():
    """The error of a camera that is set for the median light, which is daylight, under each measured one."""
    warmth, tint = warmth_and_tint(np.loadtxt(DATA / "cameras/illuminants.csv", delimiter=",", skiprows=1))
    mireds = np.linspace(1e6 / 10_000, 1e6 / 2500, 50)
    warmth_per_mired = np.polyfit(mireds, warmth_and_tint(black_body_raw(mireds))[0], 1)[0]
    locus = np.polyfit(warmth, tint, 1)
    show("red stops per mired", warmth_per_mired * (0.5 + locus[0]), camera.RED_STOPS_PER_MIRED)
    show("blue stops per mired", warmth_per_mired * (locus[0] - 0.5), camera.BLUE_STOPS_PER_MIRED)
    show("white-balance", np.percentile(np.abs(warmth - np.median(warmth)), COVERED) / warmth_per_mired)
    # A tint of the raw values grows in the colour matrix and the rendering.
    raw_tint = np.percentile(np.abs(tint - np.polyval(locus, warmth)), COVERED)
    raw_grey = 2 ** (camera.RENDERING_GAMMA * raw_tint * np.array([[0.5, -0.5, 0.5]]))
    show("tint", warmth_and_tint(raw_grey @ np.array(camera.LINEAR_FROM_RAW).T)[1])


def fit_amounts(picture, wanted, names, describe, restraint, start=None):
    """The amounts of these actions that bring `describe(picture)` nearest to `wanted`, by Gauss-Newton steps.

    Several actions can do nearly the same, so `restraint` prefers the smallest amounts that fit.
    """
    scales = torch.tensor([max(map(abs, color.ACTIONS[name].bounds)) for name in names], dtype=torch.float32)
    origin = torch.tensor([(start or {}).get(name, 0.0) for name in names])
    nudge = 0.02
    moved = torch.zeros(len(names))
    for _ in range(12):
        trials = origin + torch.cat([moved[None], moved + nudge * torch.eye(len(names))]) * scales
        pictures = picture.expand(len(trials), -1, -1, -1)
        found = describe(color.CAMERA.apply(pictures, dict(zip(names, trials.T, strict=True))))
        misses = (found - wanted) / len(wanted) ** 0.5
        slopes = (misses[1:] - misses[0]) / nudge
        curvature = slopes @ slopes.T + restraint**2 * torch.eye(len(names))
        moved -= 0.7 * torch.linalg.solve(curvature, slopes @ misses[0] + restraint**2 * moved)
    return dict(zip(names, trials[0].tolist(), strict=True)), misses[0].norm().item()


def averaged(pictures):
    """Block means of 8 px, in which the noise is gone."""
    return torch.nn.functional.avg_pool2d(pictures, 8)


def noise_of(dark, normal):
    """In the flattest third of a scene: the light (N, 3), its noise (N, 3), and that of the next pixel (N, 3)."""
    grey = normal.mean(0).numpy()
    texture = gaussian_filter(np.abs(gaussian_filter(grey, 1) - gaussian_filter(grey, 3)), 3)
    light, scene = (color.rgb_to_linear(x).permute(1, 2, 0).numpy() * LEVELS_PER_LIGHT for x in (dark, normal))
    smooth = uniform_filter(light, (7, 7, 1))
    # The normal frame shows how much of the fine detail is the scene's own.
    detail = smooth * (scene / uniform_filter(scene, (7, 7, 1)).clip(min=1) - 1)
    noise = (light - smooth) * (49 / 48) ** 0.5
    # Near black, clipping hides some of the noise.
    is_flat = (texture < np.percentile(texture, 33)) & (smooth.min(2) > 3)
    noise -= detail * np.sum((noise * detail)[is_flat]) / max(np.sum(detail[is_flat] ** 2), 1)
    return smooth[is_flat], noise[is_flat], np.roll(noise, 1, axis=1)[is_flat]


def summarise_noise(samples):
    """Medians over the pairs: each channel's deviation, the three correlations of channels, and that of neighbours."""
    rows = [
        [*noise.std(0), *np.corrcoef(noise.T)[np.triu_indices(3, 1)], np.mean(noise * beside) / np.mean(noise**2)]
        for _, noise, beside in samples
    ]
    return np.median(rows, axis=0).round(2)


def fit_noise(samples):
    """The variance is `read + shot * light` in green, and a multiple of that in red and blue."""
    light = np.array([level.mean(0) for level, _, _ in samples])
    variance = np.array([noise.var(0) for _, noise, _ in samples])

    def misses(guess):
        read, shot, red, blue = guess
        return np.log((read + shot * light) * [red, 1, blue] / variance).ravel()

    read, shot, red, blue = least_squares(misses, [1, 0.1, 1, 1], bounds=(0, np.inf), loss="cauchy", f_scale=0.2).x
    deviations = np.sqrt([red, 1, blue])
    correlations = np.median([np.corrcoef(noise.T) for _, noise, _ in samples], axis=0)
    show("read variance, in levels", read, camera.READ_VARIANCE * LEVELS_PER_LIGHT**2)
    show("shot variance, in levels", shot, camera.SHOT_VARIANCE * LEVELS_PER_LIGHT)
    show("covariance of the channels", (correlations * np.outer(deviations, deviations)).round(2))


def dark(figures=None):
    """Fits dark frames on every other pair, and checks them on the rest."""
    paths = sorted((DATA / "low_light/low").iterdir())
    pairs = [(read(path), read(DATA / "low_light/normal" / path.name)) for path in paths]

    def fit(low, normal, names):
        brightness = low.mean()
        stops = (color.rgb_to_linear(low).mean() / color.rgb_to_linear(normal).mean()).log2().item()
        wanted = averaged(low).flatten() / brightness
        return fit_amounts(
            averaged(normal), wanted, names, lambda x: x.flatten(1) / brightness, 0.05, {"exposure": stops}
        )

    plain = [fit(*pair, ["exposure", "contrast"])[0] for pair in pairs[::2]]
    slopes = [amounts["contrast"] / -amounts["exposure"] for amounts in plain]
    show("contrast per dark stop", np.median(slopes), camera.CONTRAST_PER_DARK_STOP)
    fit_noise([sample for pair in pairs[::2] if len((sample := noise_of(*pair))[0]) > 500])

    def darken(normal, stops):
        return (color.ACTIONS["low-light"](normal, stops) * 255).round() / 255

    grid = torch.linspace(-9, 0, 91)
    matching = [
        grid[
            (darken(normal[:, ::4, ::4].expand(len(grid), -1, -1, -1), grid).mean((1, 2, 3)) - low.mean())
            .abs()
            .argmin()
        ]
        for low, normal in pairs
    ]
    show("low-light that matches a pair, at 5, 25, 50, 75 and 95%", np.percentile(matching, [5, 25, 50, 75, 95]))
    held_out = [(low, darken(normal, x), normal) for (low, normal), x in zip(pairs[1::2], matching[1::2], strict=True)]
    print("  On the other pairs: deviations of R, G, B; correlations RG, RB, GB; correlation of neighbours")
    samples = [(noise_of(low, normal), noise_of(made, normal)) for low, made, normal in held_out]
    real, made = zip(*(both for both in samples if min(len(both[0][0]), len(both[1][0])) > 500), strict=True)
    show(f"real ({len(real)} pairs)", summarise_noise(real))
    show("made", summarise_noise(made))
    errors = [255 * (averaged(low) - averaged(made)).abs().mean() for low, made, _ in held_out]
    show("median error without the noise, in levels", np.median(errors))

    print("  How the rendering of the dark frame differs, beyond its exposure:")
    names = ["exposure", "white-balance", "tint", "contrast", "channel-mix"]
    renderings = [fit(*pair, names)[0] for pair in pairs]
    for name in names[1:]:
        show(name, np.percentile([abs(amounts[name]) for amounts in renderings], COVERED))
    brightness = np.log2([color.rgb_to_linear(normal).mean() for _, normal in pairs])
    show("exposure, between well-exposed frames", np.percentile(pair_differences(brightness), COVERED))
    if figures:
        rows = [[normal, *(x * normal.mean() / low.mean() for x in (low, made))] for low, made, normal in held_out[:7]]
        save_image([row[kind] for kind in range(3) for row in rows], figures / "dark.png", nrow=len(rows))


# The channels, their differences and their mean.
DIRECTIONS = torch.nn.functional.normalize(
    torch.tensor([[1, 0, 0], [0, 1, 0], [0, 0, 1], [1, -1, 0], [0, 1, -1], [1, 0, -1], [1, 1, 1.0]]), dim=1
)


def colour_quantiles(pictures):
    ordered = np.sort((DIRECTIONS @ pictures.flatten(2)).numpy(), axis=2)
    return torch.from_numpy(ordered[..., (np.linspace(0.02, 0.98, 13) * ordered.shape[2]).astype(int)]).flatten(1)


def slides_by_scanner(least_patches=8):
    slides = defaultdict(list)
    with (DATA / "mitoses/labels.csv").open(newline="") as file:
        for row in csv.DictReader(file):
            slides[row["scanner"], row["slide"]].append(DATA / "mitoses" / row["path"])
    scanners = defaultdict(list)
    for (scanner, _), paths in slides.items():
        if len(paths) >= least_patches:
            scanners[scanner].append(torch.cat([read(path) for path in paths[:least_patches]], dim=2))
    return scanners


def stains(figures=None):
    """The changes that take one slide's colours to those of a slide from another scanner."""
    scanners = slides_by_scanner()
    random = np.random.default_rng(0)
    names = list(color.STAIN.ranges)
    fits = []
    examples = []
    for first, second in itertools.permutations(scanners.values(), 2):
        for _ in range(10):
            source = first[random.integers(len(first))]
            target = second[random.integers(len(second))]
            wanted = colour_quantiles(target[None, :, ::5, ::5])[0]
            amounts, after = fit_amounts(source[:, ::5, ::5], wanted, names, colour_quantiles, restraint=0.02)
            before = (colour_quantiles(source[None, :, ::5, ::5])[0] - wanted).square().mean().sqrt().item()
            fits.append([*amounts.values(), before, after])
        examples.append([source[..., :96], color.STAIN.apply(source[..., :96], amounts), target[..., :96]])
    fits = np.array(fits)
    show(
        f"{len(fits)} pairs of {sum(map(len, scanners.values()))} slides; levels apart before and after",
        255 * fits[:, -2:].mean(0),
    )
    for name, amounts in zip(names, fits.T, strict=False):
        show(name, np.percentile(np.abs(amounts), COVERED), color.STAIN.ranges[name])
    slides = torch.stack([slide for each in scanners.values() for slide in each])
    thinned = slides[..., ::5, ::5].repeat(4, 1, 1, 1)
    drawn = dataclasses.replace(color.STAIN, p=1.0)(thinned, torch.Generator().manual_seed(0))
    moved = (colour_quantiles(drawn) - colour_quantiles(thinned)).square().mean(1).sqrt()
    show("levels between real slides, at 50 and 95%", 255 * np.percentile(fits[:, -2], [50, 95]))
    show("levels that a draw moves a slide, at 50 and 95%", 255 * np.percentile(moved, [50, 95]))
    for normalizer in (Reinhard(), Vahadane()):
        for name, values in normalizer.measure(slides)[0].items():
            show(f"{type(normalizer).__name__}'s usual {name}", values.mean(0))
    if figures:
        save_image([row[kind] for kind in range(3) for row in examples], figures / "stains.png", nrow=len(examples))


def tissue(figures=None):
    """How often `looks_like_he` says yes to one picture."""
    for scanner, slides in slides_by_scanner(least_patches=1).items():
        show(scanner, np.mean([color.looks_like_he(patch) for patch in slides]))
    for name in ("flowers102", "imagenet_val", "coco", "camvid/day", "camvid/dusk", "vcor"):
        pictures = load_data(DATA / name).whole().sample(400, 0)
        answers = pictures.map(lambda _, image: color.looks_like_he(torch.from_numpy(np.array(image)).permute(2, 0, 1)))
        show(name, np.mean(list(answers)))


if __name__ == "__main__":
    parts = {"lights": lambda figures: lights(), "dark": dark, "stains": stains, "tissue": tissue}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--figures", type=Path, help="a folder for pictures of real and made shifts side by side")
    arguments = parser.parse_args()
    for part in arguments.parts:
        print(part)
        parts[part](arguments.figures)
