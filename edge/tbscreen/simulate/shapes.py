"""What glows on a smear. Each object is a sum of Gaussian spots.

A maker returns an array of (objects, spots, 4): x, y and sigma in µm, and each spot's flux.
"""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Maker = Callable[[Generator, int], Floats]
X, Y, SIGMA, FLUX = range(4)
_NOMINAL_BLUR_UM = 0.33


def _spread(rng: Generator, n: int, median: float, sigma: float, low: float, high: float) -> Floats:
    return np.asarray(np.clip(median * np.exp(sigma * rng.standard_normal((n, 1))), low, high))


def _objects(
    rng: Generator, x: Floats, y: Floats, sigma: Floats, weight: Floats, peak: Floats
) -> Floats:
    """Turn at random, and scale so that a good objective shows `peak` camera counts."""
    x, y, sigma, weight = np.broadcast_arrays(x, y, sigma, weight)
    place = (x + 1j * y) * np.exp(2j * np.pi * rng.random((len(x), 1)))
    variance = sigma**2 + _NOMINAL_BLUR_UM**2
    height = weight / (2 * np.pi * variance)
    probes = np.hstack(
        [np.take_along_axis(place, height.argmax(1)[:, None], 1), place.mean(1, keepdims=True)]
    )
    distance = np.abs(place[:, None] - probes[..., None])
    seen = (height[:, None] * np.exp(-(distance**2) / (2 * variance[:, None]))).sum(2).max(1)
    return np.stack([place.real, place.imag, sigma, weight * peak / seen[:, None]], axis=2)


def _curve(length: Floats, turn: Floats) -> tuple[Floats, Floats]:
    """Evenly spaced points along a path whose direction, in radians, is `turn`."""
    steps = np.exp(1j * turn) * length / turn.shape[1]
    path = steps.cumsum(1) - steps / 2
    path -= path.mean(1, keepdims=True)
    return path.real, path.imag


def _along(spots: int) -> Floats:
    return ((np.arange(spots) + 0.5) / spots - 0.5)[None]


def _rod_peak(rng: Generator, n: int) -> Floats:
    return _spread(rng, n, 45, 0.9, 6, 500)


def _debris_peak(rng: Generator, n: int) -> Floats:
    """Mostly faint, with a long tail into saturation."""
    return np.minimum(4.5 * (1 + rng.pareto(0.95, (n, 1))), 900)


def rods(rng: Generator, n: int) -> Floats:
    """Bacilli: mostly 2 to 4.5 µm long, evenly wide, often curved, some beaded or fading."""
    along = _along(20)
    length = _spread(rng, n, 3.0, 0.27, 1.6, 7)
    bend = rng.normal(0, 0.2, (n, 1)) * length
    kink = rng.normal(0, 0.5, (n, 1)) * (rng.random((n, 1)) < 0.15)
    x, y = _curve(length, bend * along + kink * (along > rng.uniform(-0.2, 0.2, (n, 1))))
    beads = np.cos(
        2 * np.pi * (along * length / rng.uniform(0.8, 1.5, (n, 1)) + rng.random((n, 1)))
    )
    beading = rng.uniform(0, 0.7, (n, 1)) * (rng.random((n, 1)) < 0.3)
    fading = rng.normal(0, 0.3, (n, 1)) * along - rng.uniform(0, 1.2, (n, 1)) * along**2
    weight = (1 + beading * beads) * np.exp(fading)
    return _objects(rng, x, y, rng.uniform(0.08, 0.2, (n, 1)), weight, _rod_peak(rng, n))


def specks(rng: Generator, n: int) -> Floats:
    """Points of stain, round or slightly drawn out."""
    x = _along(3) * np.minimum(np.abs(rng.normal(0, 0.55, (n, 1))), 1.3)
    sigma = _spread(rng, n, 0.14, 0.6, 0.03, 0.5)
    return _objects(rng, x, 0.0 * x, sigma, np.ones((n, 3)), _debris_peak(rng, n))


def grains(rng: Generator, n: int) -> Floats:
    """A bright core in a fainter, lopsided body: ovals, spindles and comets."""
    along = _along(9)
    length = rng.uniform(1.2, 3.6, (n, 1))
    core = rng.uniform(-0.3, 0.3, (n, 1))
    weight = np.exp(-np.abs(along - core) * length / rng.uniform(0.25, 0.6, (n, 1)))
    sigma = rng.uniform(0.08, 0.4, (n, 1)) * np.exp(rng.normal(0, 0.35, (n, 9)))
    y = rng.normal(0, 1, (n, 9)) * rng.uniform(0, 0.3, (n, 1))
    weight = weight * np.exp(rng.normal(0, 0.3, (n, 9)))
    return _objects(rng, along * length, y, sigma, weight, 1.5 * _debris_peak(rng, n))


def comets(rng: Generator, n: int) -> Floats:
    """A bright head whose thin tail fades fast, in a faint haze."""
    along = _along(12)
    length = rng.uniform(2.0, 4.0, (n, 1))
    beyond = (along - rng.uniform(-0.35, 0, (n, 1))) * length
    fade = np.where(beyond > 0, rng.uniform(0.5, 1.1, (n, 1)), rng.uniform(0.2, 0.7, (n, 1)))
    weight = np.exp(-np.abs(beyond) / fade + rng.normal(0, 0.25, (n, 12)))
    x, y = _curve(length, rng.normal(0, 0.7, (n, 1)) * along)
    sigma = rng.uniform(0.12, 0.32, (n, 1)) * np.ones(12)
    x[:, :1], y[:, :1] = rng.normal(0, 0.4, (2, n, 1))
    sigma[:, :1] = rng.uniform(0.5, 1.0, (n, 1))
    weight[:, :1] = weight.sum(1, keepdims=True) * rng.uniform(0.1, 0.8, (n, 1))
    return _objects(rng, x, y, sigma, weight, _spread(rng, n, 30, 1.0, 5, 500))


def crumbs(rng: Generator, n: int) -> Floats:
    """A few unequal specks together, in a haze."""
    reach = rng.uniform(0.4, 1.6, (n, 1))
    x, y = rng.normal(0, 1, (2, n, 7)) * reach
    sigma = np.exp(rng.normal(-1.6, 0.5, (n, 7)))
    weight = np.exp(rng.normal(0, 0.9, (n, 7))) * (np.arange(7) < rng.integers(3, 8, (n, 1)))
    x[:, :1], y[:, :1], sigma[:, :1] = 0, 0, reach
    weight[:, :1] = weight.sum(1, keepdims=True) * rng.uniform(0.1, 1.5, (n, 1))
    return _objects(rng, x, y, sigma, weight, 1.5 * _debris_peak(rng, n))


def flakes(rng: Generator, n: int) -> Floats:
    """Mottled scraps of cell, 1.5 to 8 µm across."""
    radius = _spread(rng, n, 1.2, 0.45, 0.6, 4)
    place = np.sqrt(rng.random((n, 20))) * np.exp(2j * np.pi * rng.random((n, 20))) * radius
    sigma = radius * rng.uniform(0.2, 0.4, (n, 1))
    x = place.real * rng.uniform(1, 1.8, (n, 1))
    weight = np.exp(rng.normal(0, 0.5, (n, 20)))
    return _objects(rng, x, place.imag, sigma, weight, _debris_peak(rng, n))


def crystals(rng: Generator, n: int) -> Floats:
    """Shards of precipitated stain: straight, pointed and broader than a bacillus."""
    along = _along(16)
    length = _spread(rng, n, 4.5, 0.4, 2, 11)
    taper = np.maximum(1 - np.abs(along - rng.uniform(-0.35, 0.35, (n, 1))) * 1.6, 0.1)
    sigma = taper * rng.uniform(0.42, 0.9, (n, 1))
    weight = taper**2 * np.exp(rng.normal(0, 0.3, (n, 16)))
    y = rng.normal(0, 0.15, (n, 16))
    return _objects(rng, along * length, y, sigma, weight, _spread(rng, n, 40, 1.2, 5, 900))


def fibres(rng: Generator, n: int) -> Floats:
    """Threads far longer than a bacillus."""
    length = rng.uniform(12, 30, (n, 1))
    x, y = _curve(length, (rng.normal(0, 1, (n, 56)) * rng.uniform(0, 0.2, (n, 1))).cumsum(1))
    weight = np.exp(rng.normal(0, 0.05, (n, 56)).cumsum(1) + rng.normal(0, 0.15, (n, 56)))
    sigma = rng.uniform(0.2, 0.7, (n, 1))
    return _objects(rng, x, y, sigma, weight, _spread(rng, n, 18, 1.0, 4, 400))


def curls(rng: Generator, n: int) -> Floats:
    """Hooks and bent threads of uneven width and brightness, as on the rims of cells."""
    along = _along(28)
    length = rng.uniform(5, 13, (n, 1))
    bend = rng.choice([-1, 1], (n, 1)) * rng.uniform(1.5, 4.5, (n, 1)) * along
    x, y = _curve(length, bend + rng.normal(0, 0.2, (n, 28)).cumsum(1))
    weight = np.exp(rng.normal(0, 0.15, (n, 28)).cumsum(1) + rng.normal(0, 1, (n, 1)) * along)
    sigma = rng.uniform(0.25, 0.6, (n, 1)) * np.exp(rng.normal(0, 0.06, (n, 28)).cumsum(1))
    return _objects(rng, x, y, sigma, weight, _spread(rng, n, 40, 1.0, 6, 600))


def glares(rng: Generator, n: int) -> Floats:
    """Lumps bright enough to saturate the camera."""
    reach = _spread(rng, n, 1.0, 0.6, 0.3, 3.5)
    x, y = rng.normal(0, 1, (2, n, 6)) * reach
    sigma = reach * rng.uniform(0.3, 0.9, (n, 6))
    return _objects(rng, x, y, sigma, np.square(sigma), _spread(rng, n, 500, 0.7, 150, 2000))


def splinters(rng: Generator, n: int) -> Floats:
    """Straight, stubby and only a little broader than a bacillus: the hardest impostors."""
    x = _along(12) * rng.uniform(2.0, 4.5, (n, 1))
    sigma = rng.uniform(0.26, 0.42, (n, 1))
    return _objects(rng, x, 0.0 * x, sigma, np.ones((n, 12)), _rod_peak(rng, n))


# Per mm² of an ordinary smear: about 110 objects in a 0.31 mm² field.
ROUND_DEBRIS: tuple[tuple[Maker, float], ...] = ((specks, 200), (flakes, 50), (glares, 8))
ELONGATED_DEBRIS: tuple[tuple[Maker, float], ...] = (
    (grains, 40),
    (comets, 10),
    (crumbs, 30),
    (crystals, 8),
    (fibres, 3),
)
