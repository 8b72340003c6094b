"""Matching nearly empty views by their few bright specks, as one would match star charts."""

import cv2
import numpy as np
from numpy.typing import NDArray

from tbscreen.vision.detector import Frame
from tbscreen.vision.overlap import CELLS_ACROSS, SURE_MATCH, Shift, vertex

Specks = NDArray[np.float32]  # rows of x and y in cells, and log brightness

_MAP_WIDTH = 900
_MOST_SPECKS = 100
_CLEAR = 6  # standard deviations of the noise
_APART_PX = 15  # a crumb of several specks counts as one
_ALIKE = 0.8  # in log brightness, which changes with focus
_NEAR = 0.4  # cells
_DUST_REACH = 3
_FEWEST_SHARED = 4
_TRIED = 4


def specks_of(frame: Frame) -> Specks:
    grey = cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY) if frame.ndim == 3 else frame
    factor = max(1, round(grey.shape[1] / _MAP_WIDTH))
    height, width = (side // factor for side in grey.shape)
    without_hot_pixels = cv2.medianBlur(grey[: height * factor, : width * factor], 3)
    small = cv2.resize(without_hot_pixels, (width, height), interpolation=cv2.INTER_AREA)
    smooth = cv2.GaussianBlur(small.astype(np.float32), (5, 5), 0.9)
    excess = cv2.subtract(smooth, cv2.blur(smooth, (9, 9)))
    noise = 1.48 * float(np.median(np.abs(excess[::8, ::8]))) + 0.05
    highest = cv2.dilate(excess, np.ones((_APART_PX, _APART_PX), np.uint8))
    is_speck = (excess == highest) & (excess > _CLEAR * noise)
    rows, columns = np.divmod(np.flatnonzero(is_speck[1:-1, 1:-1]), width - 2)
    strongest = np.argsort(-excess[rows + 1, columns + 1])[:_MOST_SPECKS]
    cells_per_px = CELLS_ACROSS * factor / frame.shape[1]
    specks = []
    for top, left in zip(rows[strongest].tolist(), columns[strongest].tolist(), strict=True):
        around = excess[top : top + 3, left : left + 3]
        x, y = left + 1.5 + vertex(*around[1]), top + 1.5 + vertex(*around[:, 1])
        specks.append((x * cells_per_px, y * cells_per_px, np.log(around[1, 1])))
    return np.array(specks, np.float32).reshape(-1, 3)


def turned_round(specks: Specks, shape: tuple[int, ...]) -> Specks:
    return np.asarray(specks * (-1, -1, 1) + np.array([*shape[::-1], 0]), np.float32)


def match_specks(old: Specks, new: Specks, shape: tuple[int, ...]) -> Shift | None:
    """Where the `new` view lies in the `old`, if half the specks that they would share agree."""
    size = np.array(shape[::-1])
    pairs = (old[:, None] - new).reshape(-1, 3)
    offsets = pairs[np.abs(pairs[:, 2]) < _ALIKE, :2]
    offsets = offsets[np.abs(offsets).max(axis=1) > _DUST_REACH]
    for guess in _commonest(offsets, size):
        shift = np.median(offsets[np.abs(offsets - guess).max(axis=1) < 2 * _NEAR], axis=0)
        agreeing = int((np.hypot(*(offsets - shift).T) < _NEAR).sum())
        shared = min(_inside(old[:, :2] - shift, size), _inside(new[:, :2] + shift, size))
        if agreeing >= max(_FEWEST_SHARED, shared / 2):
            return Shift(float(shift[0]), float(shift[1]), SURE_MATCH)
    return None


def _commonest(offsets: Specks, size: NDArray[np.int_]) -> list[Specks]:
    """A few offsets that recur within a cell, the most surprising first."""
    found: list[tuple[float, Specks]] = []
    for grid in ((0, 0), (0, 0.5), (0.5, 0), (0.5, 0.5)):
        bins = np.floor(offsets + size + grid).astype(np.int32)
        keys = bins[:, 1] * 4 * CELLS_ACROSS + bins[:, 0]
        order = np.argsort(keys)
        ordered = keys[order]
        recurs = ordered[_FEWEST_SHARED - 1 :] == ordered[: 1 - _FEWEST_SHARED]
        for at in order[np.flatnonzero(recurs)]:
            overlap = np.prod(size - np.abs(offsets[at])) / np.prod(size)
            found.append(((keys == keys[at]).sum() / (overlap + 0.1), offsets[at]))
    return [offset for _, offset in sorted(found, key=lambda one: -one[0])[:_TRIED]]


def _inside(places: Specks, size: NDArray[np.int_]) -> int:
    return int(((places >= 0) & (places < size)).all(axis=1).sum())
