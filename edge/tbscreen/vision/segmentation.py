"""Outlining the object at each bright spot, at full resolution.

The patches around the spots are laid side by side in one strip, at one fixed scale, so that each
step is a single call however many spots there are.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from tbscreen.vision.candidates import Survey
from tbscreen.vision.detector import Frame

Floats = NDArray[np.float32]
Indices = NDArray[np.intp]

PATCH_PX = 40
UM_PER_PX = 0.25
PATCH_UM = PATCH_PX * UM_PER_PX
PEAK = 200  # every object's brightest point is scaled to this
_BATCH = 384  # keeps a strip within the processor's cache
_BRIGHTER = 1.25 * PEAK
_CORE, _RIM = 0.45 * PEAK, 0.25 * PEAK
_CANNY = (100, 170)
_LEAST_AREA_PX = 24
_LEAST_CONTRAST = 3.5
_LEAST_ELONGATION = 1.25  # bright area over the narrow width squared; a round spot has 0.9
_NOISE_FLOOR = 0.12 * PEAK  # flattening what lies below spares Canny thousands of edges
_SQUARE = np.ones((3, 3), np.uint8)
_HALO = np.ones((5, 5), np.uint8)
_NEIGHBOURS = np.array([[1, 1, 1], [1, 0, 1], [1, 1, 1]], np.uint8)
_SEARCH_Y, _SEARCH_X = np.mgrid[-2:3, -2:3].reshape(2, -1)
_RING = np.exp(2j * np.pi * np.arange(32) / 32) * 16 + complex(20, 20)
_RING_X, _RING_Y = _RING.real.round().astype(int), _RING.imag.round().astype(int)
_ACROSS_X, _ACROSS_Y = np.array([[3, 0, 2, 2, 3, 3, 1, 1], [0, 3, 2, -2, 1, -1, 3, -3]])
_ACROSS_PX2 = (_ACROSS_X**2 + _ACROSS_Y**2).astype(np.float32)


@dataclass(frozen=True, slots=True)
class Objects:
    """The outlined objects. Pixel arrays hold one object after another, from `starts`."""

    strip: NDArray[np.uint8]  # the patches, less their backgrounds and scaled to PEAK
    mask: NDArray[np.uint8]  # over the strip
    patches: Indices  # each object's place in the strip
    corners: Indices  # (objects, 2): each patch's x and y in the frame
    scale: float  # frame pixels per patch pixel
    contrast: Floats  # the peak's height over the noise
    starts: Indices
    areas_px: Indices
    x: Floats  # within the patch
    y: Floats
    bands: Floats  # (1 or 3, pixels): brightness above background, as a share of the peak

    def __len__(self) -> int:
        return len(self.patches)


@dataclass(frozen=True, slots=True)
class Spots:
    """Every bright spot, whether or not it is large enough to be an object."""

    peaks: Floats  # in camera counts above the background
    contrast: Floats
    widths_um: Floats  # full width at half maximum, the narrow way

    @classmethod
    def joined(cls, parts: Iterable["Spots"]) -> "Spots":
        columns = [(part.peaks, part.contrast, part.widths_um) for part in parts]
        return cls(*np.hstack([np.empty((3, 0), np.float32), *columns]))


@dataclass(frozen=True, slots=True)
class _Patches:
    """The patches that are worth outlining."""

    strip: NDArray[np.uint8]
    seeds: Indices  # each one's brightest pixel, as an index into the strip
    cells: Indices
    corners: Indices
    contrast: Floats


def segment(survey: Survey, cells: Indices, colour: bool) -> Iterator[tuple[Objects, Spots]]:
    """The objects at these bright cells, in batches."""
    ranks = np.zeros(survey.excess.shape, np.min_scalar_type(len(cells)))
    by_brightness = cells[np.argsort(survey.excess.take(cells), kind="stable")]
    ranks.ravel()[by_brightness] = np.arange(1, len(cells) + 1)
    side = round(PATCH_UM / survey.um_per_px)
    batches = math.ceil(len(cells) / _BATCH)
    for batch in range(batches):
        patches, spots = _cut_patches(survey, cells[batch::batches], side)
        yield _objects_in(patches, survey, ranks, side, colour), spots


def _cut_patches(survey: Survey, cells: Indices, side: int) -> tuple[_Patches, Spots]:
    rows, columns = np.divmod(cells, survey.excess.shape[1])
    centres = np.column_stack([columns, rows]) * survey.cell_px + survey.cell_px // 2
    corners = np.clip(centres - side // 2, 0, np.array(survey.green.shape[::-1]) - side)
    raw, smooth = _strips(survey.frame, corners, side)
    width = smooth.shape[1]
    lefts = np.arange(0, width, PATCH_PX)
    near = np.clip((centres - corners) * PATCH_PX // side, 5, PATCH_PX - 6)
    search = (near[:, 1] * width + near[:, 0] + lefts)[:, None] + (_SEARCH_Y * width + _SEARCH_X)
    seeds = search[np.arange(len(cells)), smooth.take(search).argmax(axis=1)]
    ring = _ring(width)
    around = smooth.take(ring)
    bases = _middle(around)
    peaks = np.maximum(smooth.take(seeds) - bases, np.float32(0.5))
    noise = 1.7 * _middle(np.abs(raw.take(ring) - around))
    contrast = peaks / (np.maximum(noise, 0.5) + peaks / 200)

    smooth -= np.repeat(bases, PATCH_PX)
    smooth *= np.repeat(PEAK / peaks, PATCH_PX)
    strip = np.asarray(cv2.add(smooth, np.zeros(1), dtype=cv2.CV_8U), np.uint8)
    spots = Spots(peaks, contrast, _widths_um(strip, seeds))

    # The preprocessor's second rule: enough bright pixels, and no round spot. Specks end here.
    bright = cv2.threshold(strip, _CORE, 1, cv2.THRESH_BINARY)[1].sum(axis=0, dtype=np.uint8)
    areas_px = bright.reshape(-1, PATCH_PX).sum(axis=1)
    is_long = areas_px * (UM_PER_PX / spots.widths_um) ** 2 >= _LEAST_ELONGATION
    kept = np.flatnonzero((areas_px >= _LEAST_AREA_PX) & is_long & (contrast >= _LEAST_CONTRAST))
    strip = strip.reshape(PATCH_PX, -1, PATCH_PX).take(kept, axis=1).reshape(PATCH_PX, -1)
    seed_y, seed_x = np.divmod(seeds[kept], width)
    seeds = (seed_y * len(kept) + np.arange(len(kept))) * PATCH_PX + seed_x % PATCH_PX
    return _Patches(strip, seeds, cells[kept], corners[kept], contrast[kept]), spots


def _objects_in(
    patches: _Patches, survey: Survey, ranks: NDArray[Any], side: int, colour: bool
) -> Objects:
    strip, corners, scale = patches.strip, patches.corners, side / PATCH_PX
    mask = _outline(strip, patches.seeds) if strip.size else strip
    pixels = np.flatnonzero(mask).astype(np.int32)
    owners = (pixels // PATCH_PX % max(len(corners), 1)).astype(np.int16)
    order = np.argsort(owners, kind="stable")
    pixels, owners = pixels[order], owners[order].astype(np.intp)
    x = (pixels % PATCH_PX).astype(np.float32)
    y = (pixels // max(strip.shape[1], 1)).astype(np.float32)
    areas = np.bincount(owners, minlength=len(corners))

    # A long object has several bright spots; it belongs to the brightest.
    shrink = scale / survey.cell_px
    origins = (corners / survey.cell_px + shrink / 2).astype(np.float32)
    across = (origins[:, 0].take(owners) + x * shrink).astype(np.intp)
    down = (origins[:, 1].take(owners) + y * shrink).astype(np.intp)
    covered = ranks.take(down * ranks.shape[1] + across, mode="clip")
    is_object = areas >= _LEAST_AREA_PX
    is_object[owners[covered > ranks.take(patches.cells).take(owners)]] = False
    places, kept = np.flatnonzero(is_object), is_object.take(owners)
    pixels, areas = pixels[kept], areas[places]

    bands = strip.take(pixels)[None] * np.float32(1 / PEAK)
    if colour and survey.frame.ndim == 3 and len(places):
        bands = _colours(survey.frame, patches, side, pixels, owners[kept])
    return Objects(
        strip,
        mask.view(np.uint8),
        places,
        corners[places] * survey.binning,
        scale * survey.binning,
        patches.contrast[places],
        np.cumsum(areas) - areas,
        areas,
        x[kept],
        y[kept],
        np.clip(bands, 0.01, 4),
    )


def _colours(
    frame: Frame, patches: _Patches, side: int, pixels: NDArray[np.int32], owners: Indices
) -> Floats:
    """Red, green and blue above their backgrounds, as shares of the green peak."""
    strips = [_strips(frame[..., band], patches.corners, side)[1] for band in (2, 1, 0)]
    bases = [_middle(strip.take(_ring(strip.shape[1]))) for strip in strips]
    peaks = np.maximum(strips[1].take(patches.seeds) - bases[1], 0.5)
    above = [strip.take(pixels) - base[owners] for strip, base in zip(strips, bases, strict=True)]
    return np.asarray(np.stack(above) / peaks[owners], np.float32)


def _ring(width: int) -> Indices:
    """For each patch in a strip, the pixels that measure its background."""
    return np.asarray(np.arange(0, width, PATCH_PX)[:, None] + (_RING_Y * width + _RING_X))


def _strips(frame: Frame, corners: Indices, side: int) -> tuple[Floats, Floats]:
    """The patches without their hot pixels, and the same smoothed as Canny's method asks."""
    height, width, *bands = frame.shape
    shape = (height - side + 1, width - side + 1, side, side, *bands)
    windows = as_strided(frame, shape, frame.strides[:2] + frame.strides, writeable=False)
    strip = windows[corners[:, 1], corners[:, 0]].swapaxes(0, 1).reshape(side, -1, *bands)
    raw: NDArray[Any] = cv2.min(strip, cv2.dilate(strip, _NEIGHBOURS)).astype(np.float32)
    if bands:
        # JPEG keeps luminance sharp and blurs each band, green included.
        raw = cv2.cvtColor(raw, cv2.COLOR_BGR2GRAY)
    if side != PATCH_PX:
        method = cv2.INTER_AREA if side > PATCH_PX else cv2.INTER_CUBIC
        raw = cv2.resize(raw, (len(corners) * PATCH_PX, PATCH_PX), interpolation=method)
    # Coarse pixels have done part of the smoothing already.
    sigma = max(1 - 0.2 * max((PATCH_PX / side) ** 2 - 1, 0), 0.1) ** 0.5
    return raw, np.asarray(cv2.GaussianBlur(raw, (5, 5), sigma), np.float32)


def _middle(rows: NDArray[Any]) -> Floats:
    return np.asarray(np.sort(rows, axis=1)[:, rows.shape[1] // 2], np.float32)


def _widths_um(strip: NDArray[np.uint8], seeds: Indices) -> Floats:
    """From the steepest fall of brightness on both sides of the peak, read as a Gaussian's."""
    steps = _ACROSS_Y * strip.shape[1] + _ACROSS_X
    before, after = (strip.take(seeds[:, None] + way * steps) + np.float32(1) for way in (-1, 1))
    curvature = (np.log((PEAK + 1) ** 2 / (before * after)) / _ACROSS_PX2).max(axis=1)
    return np.asarray(2.355 * UM_PER_PX / np.sqrt(np.maximum(curvature, 0.004)), np.float32)


def _outline(strip: NDArray[np.uint8], seeds: Indices) -> NDArray[np.bool_]:
    """Canny edges, closed and filled. The bright core does the filling, so a gap cannot leak."""
    dx, dy = cv2.spatialGradient(
        cv2.max(strip, np.full(1, _NOISE_FLOOR)), borderType=cv2.BORDER_REPLICATE
    )
    edges = cv2.Canny(dx, dy, *_CANNY, L2gradient=True)
    filled = cv2.bitwise_and(edges, cv2.threshold(strip, _RIM, 255, cv2.THRESH_BINARY)[1])
    filled = cv2.bitwise_or(filled, cv2.threshold(strip, _CORE, 255, cv2.THRESH_BINARY)[1])
    filled = cv2.morphologyEx(filled, cv2.MORPH_CLOSE, _SQUARE)
    # Cutting out a brighter neighbour and its halo frees a faint rod that lies against it.
    brighter = cv2.dilate(cv2.threshold(strip, _BRIGHTER, 255, cv2.THRESH_BINARY)[1], _HALO)
    filled = cv2.subtract(filled, brighter)
    filled[0] = filled[-1] = filled[:, ::PATCH_PX] = filled[:, PATCH_PX - 1 :: PATCH_PX] = 0
    filled.ravel()[seeds] = 255
    labels = cv2.connectedComponents(filled, connectivity=8, ltype=cv2.CV_16U)[1]
    return np.asarray(labels == np.repeat(labels.take(seeds), PATCH_PX))
