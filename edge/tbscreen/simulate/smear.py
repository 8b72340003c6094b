"""A seeded smear, made tile by tile so that any part of it can be visited in any order."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from tbscreen.simulate import shapes
from tbscreen.simulate.shapes import FLUX, Floats, X, Y

TILE_UM = 500.0
_TILE_MM2 = (TILE_UM / 1000) ** 2
_TILES_PER_REGION = 3


@dataclass(frozen=True, slots=True)
class Smear:
    """Positions are in µm from the smear's centre, x to the right and y down."""

    seed: int
    bacilli_per_mm2: float = 0.0  # the mean; bacilli gather in some regions and shun others
    debris: float = 1.0  # 1 is about 110 bright objects in a 0.31 mm² field
    elongated: float = 1.0  # multiplies the kinds of debris that are not round
    splinters_per_mm2: float = 0.0  # rod-like debris, which the built-in detector never saw
    curls_per_mm2: float = 0.0  # hooks and uneven threads
    lookalikes_per_mm2: float = 0.0  # debris that nothing can tell from a bacillus
    clumping: float = 0.07  # the chance that a bacillus lies against another
    stain: float = 1.0  # the bacilli's brightness
    cells: float = 1.0  # the amount of counterstained matter, which is dark
    glow: float = 0.15  # the background's unevenness
    depth_um: float = 0.8  # standard deviation of the objects' heights
    size_um: tuple[float, float] = (30_000.0, 20_000.0)  # an ellipse; bare glass lies outside

    def covers(self, x_um: Floats | float, y_um: Floats | float) -> NDArray[np.bool_]:
        return np.asarray(np.hypot(x_um / self.size_um[0], y_um / self.size_um[1]) <= 0.5)


@dataclass(frozen=True, slots=True)
class Glowing:
    """Objects of one kind."""

    spots: Floats  # as in `shapes`, placed on the slide
    heights_um: Floats
    are_bacilli: bool


@dataclass(frozen=True, slots=True)
class Tile:
    glowing: list[Glowing]
    cells: Floats  # (cells, corners, 2)
    strands: Floats  # (strands, points, 2)
    strand_widths_um: Floats
    grit: Floats  # (pieces, points, 2)


@lru_cache(maxsize=64)
def tile_of(smear: Smear, column: int, row: int) -> Tile:
    region = _generator(smear, 0, column // _TILES_PER_REGION, row // _TILES_PER_REGION)
    rng = _generator(smear, 1, column, row)
    corner = np.array([column, row]) * TILE_UM

    def scatter(per_mm2: float) -> Floats:
        places = corner + rng.random((rng.poisson(per_mm2 * _TILE_MM2), 2)) * TILE_UM
        return np.asarray(places[smear.covers(places[:, 0], places[:, 1])])

    def placed(spots: Floats, places: Floats, are_bacilli: bool = False) -> Glowing:
        spots[..., [X, Y]] += places[:, None]
        return Glowing(spots, rng.normal(0, smear.depth_um, len(spots)), are_bacilli)

    # Everything but the bacilli comes first, so that their rate changes nothing else.
    thickness = smear.cells * rng.gamma(3, 1 / 3)
    cells = _outlines(rng, scatter(50 * thickness))
    strands = _paths(rng, scatter(25 * thickness), 8, 40.0, 0.08, region.uniform(0, np.pi))
    widths = np.minimum(2 * (1 + rng.pareto(0.9, len(strands))), 60)
    grit = _paths(rng, scatter(5000 * thickness), 4, 1.3, 0.8, None)
    dirt = smear.debris * rng.gamma(6, 1 / 6)
    glowing = []
    for maker, per_mm2 in (
        *((maker, usual * dirt) for maker, usual in shapes.ROUND_DEBRIS),
        *((maker, usual * dirt * smear.elongated) for maker, usual in shapes.ELONGATED_DEBRIS),
        (shapes.splinters, smear.splinters_per_mm2),
        (shapes.curls, smear.curls_per_mm2),
        (shapes.rods, smear.lookalikes_per_mm2),
    ):
        if len(places := scatter(per_mm2)):
            glowing.append(placed(maker(rng, len(places)), places))
    richness = region.gamma(3, 1 / 3) * rng.gamma(4, 1 / 4)
    if len(places := scatter(smear.bacilli_per_mm2 * richness)):
        rods = shapes.rods(rng, len(places))
        rods[..., FLUX] *= smear.stain
        _clump(rng, rods, places, smear.clumping)
        glowing.append(placed(rods, places, are_bacilli=True))
    return Tile(glowing, cells, strands, widths, grit)


def _generator(smear: Smear, purpose: int, column: int, row: int) -> Generator:
    return np.random.default_rng([smear.seed, purpose, column % 2**32, row % 2**32])


def _clump(rng: Generator, rods: Floats, places: Floats, chance: float) -> None:
    """Move some rods up against the one before; runs of them make larger clumps."""
    joins = rng.random(len(rods)) < chance
    joins[1:] |= joins[:-1] & (rng.random(len(rods) - 1) < 0.3)
    joins[2:] |= joins[1:-1] & joins[:-2] & (rng.random(max(len(rods) - 2, 0)) < 0.4)
    for index in np.flatnonzero(joins[1:]) + 1:
        own, other = (rods[at, :, X] + 1j * rods[at, :, Y] for at in (index, index - 1))
        axis = np.exp(1j * np.angle(other[-1] - other[0]))
        # Tubercle bacilli tend to lie side by side, as cords.
        own *= axis * np.exp(1j * (rng.normal(0, 0.6) - np.angle(own[-1] - own[0])))
        rods[index, :, X], rods[index, :, Y] = own.real, own.imag
        step = axis * complex(rng.normal(0, 1.8), rng.choice([-1, 1]) * rng.uniform(0.6, 1.6))
        places[index] = places[index - 1] + (step.real, step.imag)


def _points(places: Floats, offsets: NDArray[np.complex128]) -> Floats:
    return np.asarray(places[:, None] + np.stack([offsets.real, offsets.imag], axis=2))


def _outlines(rng: Generator, places: Floats) -> Floats:
    n = len(places)
    angles = (np.arange(10) + rng.uniform(-0.4, 0.4, (n, 10))) * 2 * np.pi / 10
    radii = np.minimum(rng.lognormal(2.4, 0.7, (n, 1)), 45) * rng.uniform(0.75, 1.15, (n, 10))
    outline = radii * (np.cos(angles) + 1j * rng.uniform(0.5, 1, (n, 1)) * np.sin(angles))
    return _points(places, outline * np.exp(2j * np.pi * rng.random((n, 1))))


def _paths(
    rng: Generator, places: Floats, points: int, step_um: float, wander: float, along: float | None
) -> Floats:
    n = len(places)
    start = rng.uniform(0, 2 * np.pi, (n, 1)) if along is None else along
    turn = start + rng.normal(0, wander, (n, points)).cumsum(1)
    path = (step_um * rng.uniform(0.2, 1.2, (n, 1)) * np.exp(1j * turn)).cumsum(1)
    return _points(places, path - path.mean(1, keepdims=True))
