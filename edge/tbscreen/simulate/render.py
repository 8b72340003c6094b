"""Pictures of a simulated smear at any stage position and focus."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, lru_cache

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from tbscreen.simulate.optics import Image, Optics, transfer_function
from tbscreen.simulate.shapes import FLUX, SIGMA, Floats, X, Y
from tbscreen.simulate.smear import TILE_UM, Glowing, Smear, Tile, tile_of
from tbscreen.vision.detector import Box, Frame

_COARSE = 4  # the background is drawn at a quarter of the resolution
_REACH_UM = 210.0  # no object extends further from its tile
_DEPTH_STEP_UM = 0.5
_LARGEST_BLUR_UM = 12.0  # beyond this radius an object only fades
_STRIP_ROWS = 32
_BOX_MARGIN_UM = 0.6


@dataclass(frozen=True, slots=True)
class Field:
    frame: Frame
    boxes: tuple[Box, ...]  # the bacilli whose centres are in view


def render(
    smear: Smear,
    optics: Optics,
    x_um: float = 0.0,
    y_um: float = 0.0,
    defocus_um: float = 0.0,
    shot: int = 0,
) -> Field:
    """The view centred on (x, y). Another `shot` gives the same view with fresh noise."""
    size_um = np.array(optics.field_um)
    corner = np.array([x_um, y_um]) - size_um / 2
    first, last = ((corner - _REACH_UM) // TILE_UM, (corner + size_um + _REACH_UM) // TILE_UM)
    tiles = [
        tile_of(smear, column, row)
        for row in range(int(first[1]), int(last[1]) + 1)
        for column in range(int(first[0]), int(last[0]) + 1)
    ]
    light = _background(smear, optics, tiles, corner, defocus_um)
    boxes: list[Box] = []
    for tile in tiles:
        for group in tile.glowing:
            boxes += _add_objects(light, group, optics, corner, defocus_um)
    view = np.array([x_um, y_um, defocus_um], np.float64).view(np.uint64).tolist()
    frame = _expose(light, optics, np.random.default_rng([smear.seed, 2, shot, *view]))
    return Field(frame, tuple(boxes))


def scan_positions(smear: Smear, optics: Optics) -> Iterator[tuple[float, float]]:
    """Centres of views that tile the smear without overlap, in passes from its middle outward."""
    width, height = optics.field_um
    columns, rows = int(smear.size_um[0] / width / 2), int(smear.size_um[1] / height / 2)
    for row in sorted(range(-rows, rows + 1), key=abs):
        for column in range(-columns, columns + 1):
            if smear.covers((abs(column) + 0.5) * width, (abs(row) + 0.5) * height):
                yield column * width, row * height


def _background(
    smear: Smear, optics: Optics, tiles: list[Tile], corner: Floats, defocus_um: float
) -> Image:
    """The glass's glow, dimmed by counterstained matter. Its grid is fixed to the slide."""
    step_um = _COARSE * optics.um_per_px
    blur = math.hypot(0.55, optics.blur_radius_um(defocus_um) / 2) / step_um
    blur = min(blur, 20.0)
    margin = int(3 * blur) + 2
    origin = np.floor(corner / step_um).astype(int) - margin
    width, height = (side // _COARSE + 2 * margin + 2 for side in (optics.width, optics.height))

    def on_grid(points: Floats) -> NDArray[np.int32]:
        return np.asarray(np.rint(points / step_um) - origin, np.int32)

    cells, strands, grit = np.zeros((3, height, width), np.uint8)
    for tile in tiles:
        for index, outline in enumerate(on_grid(tile.cells)):
            cv2.fillPoly(cells, [outline], (50 + index * 37 % 100,))
        for index, path in enumerate(on_grid(tile.strands)):
            thickness = max(1, round(tile.strand_widths_um[index] / step_um))
            cv2.polylines(strands, [path], False, (15 + index * 29 % 50,), thickness)
        pieces = on_grid(tile.grit)
        in_view = ((pieces[:, 0] > -8) & (pieces[:, 0] < (width + 8, height + 8))).all(axis=1)
        cv2.polylines(grit, list(pieces[in_view]), False, (60,))
    shade = cv2.add(cv2.add(cells, grit), cv2.blur(strands, (3, 3)))
    clear = cv2.GaussianBlur(1 - shade.astype(np.float32) / 290, (0, 0), blur)
    clear *= _glow(
        smear, (origin[0] + np.arange(width)) * step_um, (origin[1] + np.arange(height)) * step_um
    )
    light = cv2.resize(clear * optics.background, None, fx=_COARSE, fy=_COARSE)
    left, top = np.rint(corner / optics.um_per_px).astype(int) - origin * _COARSE
    return np.asarray(light[top : top + optics.height, left : left + optics.width], np.float32)


def _glow(smear: Smear, x_um: Floats, y_um: Floats) -> Image:
    rng = np.random.default_rng([smear.seed, 3])
    waves = 2 * np.pi / np.geomspace(40, 1500, 12) * rng.normal(0, 1, (2, 12))
    phases = rng.uniform(0, 2 * np.pi, (2, 12))
    across = np.cos(waves[0, :, None] * x_um + phases[0, :, None]).astype(np.float32)
    down = np.cos(waves[1] * y_um[:, None] + phases[1]) * np.geomspace(0.04, 1, 12) * smear.glow
    return np.asarray(np.exp(down.astype(np.float32) @ across), np.float32)


def _add_objects(
    light: Image, group: Glowing, optics: Optics, corner: Floats, defocus_um: float
) -> list[Box]:
    scale = optics.um_per_px
    size = np.array([optics.width, optics.height])
    places = (group.spots[..., [X, Y]] - corner) / scale
    centres = places.mean(axis=1)
    wanted = np.flatnonzero(((centres > -30 / scale) & (centres < size + 30 / scale)).all(axis=1))
    places, centres, spots = places[wanted], centres[wanted], group.spots[wanted]
    defocus = defocus_um - group.heights_um[wanted]
    limit = _LARGEST_BLUR_UM / optics.blur_radius_um(1.0)
    fading = np.minimum(1, (limit / np.maximum(np.abs(defocus), 1)) ** 2)
    depths = np.rint(np.clip(defocus, -limit, limit) / _DEPTH_STEP_UM) * _DEPTH_STEP_UM
    sigmas = np.hypot(spots[..., SIGMA] / scale, 0.4)  # the pixel's own width
    extents = (np.abs(places - centres[:, None]).max(axis=2) + 4 * sigmas).max(axis=1)
    margins = (2.5 + np.abs(depths) * optics.blur_radius_um(1.0)) / scale
    sides = np.ceil((extents + margins) / 8).astype(int) * 16
    corners = np.rint(centres).astype(int) - sides[:, None] // 2
    heights = spots[..., FLUX] * fading[:, None] / (2 * np.pi * (sigmas * scale) ** 2)
    for side in np.unique(sides).tolist():
        at = np.flatnonzero(sides == side)
        local = (places[at] - corners[at, None] - 0.5).astype(np.float32)
        steps = np.arange(side, dtype=np.float32) - local[..., None]
        steps /= sigmas[at, :, None, None].astype(np.float32)
        profiles = np.exp(-0.5 * np.minimum(steps**2, 60))  # the floor avoids slow denormals
        down = profiles[:, :, 1] * heights[at, :, None].astype(np.float32)
        stamps = down.transpose(0, 2, 1) @ np.ascontiguousarray(profiles[:, :, 0])
        for stamp, depth, (left, top) in zip(
            stamps, depths[at].tolist(), corners[at].tolist(), strict=True
        ):
            target = light[max(top, 0) : max(top + side, 0), max(left, 0) : max(left + side, 0)]
            if target.size:
                spectrum = cv2.mulSpectrums(
                    cv2.dft(stamp), transfer_function(optics, depth, side), 0
                )
                blurred = cv2.idft(spectrum, flags=cv2.DFT_SCALE | cv2.DFT_REAL_OUTPUT)
                target += blurred[max(-top, 0) :, max(-left, 0) :][: len(target), : target.shape[1]]
    if not group.are_bacilli:
        return []
    seen = ((centres >= 0) & (centres < size)).all(axis=1)
    seen &= np.hypot(*(centres - size / 2).T) < _stop_radius_px(optics)
    low = np.maximum(places[seen].min(axis=1) - _BOX_MARGIN_UM / scale, 0)
    high = np.minimum(places[seen].max(axis=1) + _BOX_MARGIN_UM / scale, size)
    return [tuple(box) for box in np.rint(np.hstack([low, high])).astype(int).tolist()]


def _stop_radius_px(optics: Optics) -> float:
    if optics.field_stop is None:
        return math.inf
    return optics.field_stop * min(optics.width, optics.height) / 2


@lru_cache(maxsize=1)
def _sensor(optics: Optics) -> tuple[Image, NDArray[np.int64], Floats]:
    """The light that reaches each pixel, and the hot pixels' places and levels."""
    x, y = (np.arange(n, dtype=np.float32) - n / 2 for n in (optics.width, optics.height))
    radius2 = x**2 + y[:, None] ** 2
    gain = optics.exposure * (1 - optics.vignetting / radius2[0, 0] * radius2)
    if optics.field_stop is not None:
        gain *= np.clip((_stop_radius_px(optics) - np.sqrt(radius2)) / 8 + 0.5, 0, 1)
    rng = np.random.default_rng([optics.sensor_seed, 4])
    hot = rng.integers(0, gain.size, round(optics.hot_pixels * gain.size))
    return gain.astype(np.float32), hot, np.minimum(10 * (1 + rng.pareto(1.5, len(hot))), 255)


@cache
def _noise_bank() -> Image:
    """Drawing five million normal numbers for every frame would cost more than all the rest."""
    return np.random.default_rng(5).standard_normal(2**21, np.float32)


def _expose(light: Image, optics: Optics, rng: Generator) -> Frame:
    gain, hot, hot_levels = _sensor(optics)
    top_count = 2**optics.bits - 1
    counts = top_count / 255
    depth, dtype = (cv2.CV_8U, np.uint8) if optics.bits == 8 else (cv2.CV_16U, np.uint16)
    bank = _noise_bank()
    bands: list[Frame] = []
    for tint in optics.tint or (1.0,):
        band = np.empty(light.shape, dtype)
        for top in range(0, optics.height, _STRIP_ROWS):
            rows = slice(top, top + _STRIP_ROWS)
            signal = cv2.multiply(light[rows], gain[rows], scale=tint)
            noise = np.sqrt(np.abs(signal * optics.counts_per_electron + optics.read_noise**2))
            start = rng.integers(len(bank) - signal.size)
            noise *= bank[start : start + signal.size].reshape(signal.shape)
            offset = optics.black_level * counts
            band[rows] = cv2.addWeighted(signal, counts, noise, counts, offset, dtype=depth)
        band.flat[hot] = np.minimum(band.flat[hot] + hot_levels * counts, top_count)
        bands.append(band if optics.bits == 8 else np.minimum(band, top_count))
    return bands[0] if optics.tint is None else cv2.merge(bands)
