"""Outlining the object at each bright spot, at full resolution.

The patches around the spots are laid side by side in one strip, at one fixed scale, so that each
step is a single call however many spots there are.
"""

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
_CORE, _RIM = 0.45 * PEAK, 0.25 * PEAK
_CANNY = (100, 170)
_LEAST_AREA_PX = 22
_SQUARE = np.ones((3, 3), np.uint8)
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
    x: Floats  # within the patch
    y: Floats
    bands: Floats  # (1 or 3, pixels): brightness above background, as a share of the green peak

    def __len__(self) -> int:
        return len(self.patches)

    @property
    def areas_px(self) -> Indices:
        return np.diff(self.starts, append=len(self.x))


@dataclass(frozen=True, slots=True)
class Spots:
    """Every bright spot, whether or not it is large enough to be an object."""

    peaks: Floats  # in camera counts above the background
    contrast: Floats
    widths_um: Floats  # full width at half maximum, the narrow way


def segment(survey: Survey, cells: Indices, colour: bool) -> tuple[Objects, Spots]:
    side = round(PATCH_UM / survey.um_per_px)
    scale = side / PATCH_PX
    rows, columns = np.divmod(cells, survey.excess.shape[1])
    centres = np.column_stack([columns, rows]) * survey.cell_px + survey.cell_px // 2
    corners = np.clip(centres - side // 2, 0, np.array(survey.green.shape[::-1]) - side)
    lefts = np.arange(len(cells)) * PATCH_PX
    width = len(cells) * PATCH_PX

    raw, smooth = _strips(survey.green, corners, side)
    near = np.clip((centres - corners) / scale, 5, PATCH_PX - 6).astype(np.intp)
    search = (near[:, 1] * width + near[:, 0] + lefts)[:, None] + (_SEARCH_Y * width + _SEARCH_X)
    seeds = search[np.arange(len(cells)), smooth.take(search).argmax(axis=1)]
    ring = lefts[:, None] + (_RING_Y * width + _RING_X)
    around = smooth.take(ring)
    bases = _middle(around)
    peaks = np.maximum(smooth.take(seeds) - bases, np.float32(0.5))
    noise = 1.7 * _middle(np.abs(raw.take(ring) - around))
    contrast = peaks / (np.maximum(noise, 0.5) + peaks / 200)

    smooth -= np.repeat(bases, PATCH_PX)
    smooth *= np.repeat(PEAK / peaks, PATCH_PX)
    strip = cv2.convertScaleAbs(cv2.threshold(smooth, 0, 0, cv2.THRESH_TOZERO, raw)[1])
    spots = Spots(peaks, contrast, _widths_um(strip, seeds))

    mask = _outline(strip, seeds)
    pixels = np.flatnonzero(mask).astype(np.int32)
    y = pixels // width
    along = pixels - y * width
    order = np.argsort((along // PATCH_PX).astype(np.int16), kind="stable")
    pixels, y, along = pixels[order], y[order], along[order]
    owners = along // PATCH_PX
    x = along - owners * PATCH_PX
    areas = np.bincount(owners, minlength=len(cells))

    # A long object has several bright spots; it belongs to the brightest.
    cell_rows, cell_columns = (
        np.minimum((corners[:, axis].take(owners) + (at + 0.5) * scale) / survey.cell_px, limit - 1)
        for axis, at, limit in zip((1, 0), (y, x), survey.excess.shape, strict=True)
    )
    covered = cell_rows.astype(np.intp) * survey.excess.shape[1] + cell_columns.astype(np.intp)
    is_object = areas >= _LEAST_AREA_PX
    is_object[owners[survey.rank(covered) > survey.rank(cells).take(owners)]] = False
    patches, kept = np.flatnonzero(is_object), is_object.take(owners)
    pixels, owners = pixels[kept], owners[kept]

    bands = smooth.take(pixels)[None] / PEAK
    if colour and survey.frame.ndim == 3:
        blue, red = (_strips(survey.frame[..., band], corners, side)[1] for band in (0, 2))
        blue, red = (
            (band.take(pixels) - _middle(band.take(ring))[owners]) / peaks[owners]
            for band in (blue, red)
        )
        bands = np.stack([red, bands[0], blue])
    objects = Objects(
        strip,
        mask.view(np.uint8),
        patches,
        corners[patches] * survey.binning,
        scale * survey.binning,
        contrast[patches],
        np.cumsum(areas[patches]) - areas[patches],
        x[kept].astype(np.float32),
        y[kept].astype(np.float32),
        np.clip(bands, 0.01, 4),
    )
    return objects, spots


def _strips(band: Frame, corners: Indices, side: int) -> tuple[Floats, Floats]:
    """The patches without their hot pixels, and the same smoothed as Canny's method asks."""
    shape = (band.shape[0] - side + 1, band.shape[1] - side + 1, side, side)
    windows = as_strided(band, shape, band.strides * 2, writeable=False)
    strip = windows[corners[:, 1], corners[:, 0]].transpose(1, 0, 2).reshape(side, -1)
    raw = cv2.min(strip, cv2.dilate(strip, _NEIGHBOURS)).astype(np.float32)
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
    edges = cv2.Canny(strip, *_CANNY, L2gradient=True)
    filled = cv2.bitwise_and(edges, cv2.threshold(strip, _RIM, 255, cv2.THRESH_BINARY)[1])
    filled |= cv2.threshold(strip, _CORE, 255, cv2.THRESH_BINARY)[1]
    filled = cv2.morphologyEx(filled, cv2.MORPH_CLOSE, _SQUARE)
    filled[0] = filled[-1] = filled[:, ::PATCH_PX] = filled[:, PATCH_PX - 1 :: PATCH_PX] = 0
    filled.ravel()[seeds] = 255
    labels = cv2.connectedComponents(filled, connectivity=8, ltype=cv2.CV_16U)[1]
    return np.asarray(labels == np.repeat(labels.take(seeds), PATCH_PX))
