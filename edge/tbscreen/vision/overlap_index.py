"""Shortlisting the counted views that a new one may overlap, at a cost that does not grow.

A texture's strongest peaks form small triangles, whose shapes survive a shift. Each triangle of a
new view votes for the views that hold one like it, and for the shift between the two.
"""

import mmap
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from tbscreen.vision.overlap import Texture

_PEAKS = 220
_NEIGHBOURS = 6
_SIDE = 64  # values that a triangle's side may take along one axis, in cells
_ROWS = 262_139  # a prime
_PER_ROW = 16  # only the commonest shapes, which say least, overflow within 1,000 views
_PLACES = 1 << 16  # an entry is a view's number times this, plus 256 y + x
_VOTE_CELLS = 4
_UNSHIFTED = 3


class Triangles(NamedTuple):
    rows: NDArray[np.int64]  # of the table, by shape
    x: NDArray[np.int64]  # of the first corner
    y: NDArray[np.int64]


class ViewIndex:
    """Views are numbered from 0 as they are added."""

    def __init__(self) -> None:
        # Mapped memory costs nothing until it is written, and returns to the system when dropped.
        memory = mmap.mmap(-1, 4 * _ROWS * _PER_ROW, mmap.MAP_PRIVATE)
        self._table = np.frombuffer(memory, np.uint32).reshape(_ROWS, _PER_ROW)
        self._next = np.zeros(_ROWS, np.uint8)
        self.views = 0

    def add(self, texture: Texture) -> None:
        rows, x, y = _triangles(texture)
        self.views += 1
        self._table[rows, self._next[rows] % _PER_ROW] = self.views * _PLACES + 256 * (y % 256) + x
        self._next[rows] += 1

    def likeliest(self, texture: Texture, count: int) -> list[int]:
        rows, x, y = _triangles(texture)
        entries = self._table[rows]
        own, slot = np.nonzero(entries)
        numbers, places = np.divmod(entries[own, slot].astype(np.int64), _PLACES)
        across, down = places % 256 - x[own], places // 256 - y[own] % 256
        # Dust on the camera votes for every view in place, so those votes are ranked apart.
        moved = np.maximum(np.abs(across), np.abs(down)) > 1
        shifts = (down + 256) // _VOTE_CELLS * 256 + (across + 256) // _VOTE_CELLS
        votes = (numbers - 1) * _PLACES + shifts
        return _best(votes[~moved], _UNSHIFTED) + _best(votes[moved], count - _UNSHIFTED)


def _best(votes: NDArray[np.int64], count: int) -> list[int]:
    choices, tally = np.unique(votes, return_counts=True)
    ranked = choices[np.argsort(-tally, kind="stable")[: 4 * count]] // _PLACES
    return list(dict.fromkeys(ranked.tolist()))[:count]


def _triangles(texture: Texture) -> Triangles:
    """Each peak with every two of its nearest."""
    peaks, is_bright = _peaks(texture)
    offsets = peaks - peaks[:, None]
    near = np.argsort(np.abs(offsets), axis=1)[:, 1 : _NEIGHBOURS + 1]
    sides = np.rint(np.take_along_axis(offsets, near, axis=1))
    across, down = (part.astype(np.int64) % _SIDE for part in (sides.real, sides.imag))
    ends = np.sort((across * _SIDE + down) * 2 + is_bright[near], axis=1)
    first, second = np.triu_indices(ends.shape[1], 1)
    shapes = (ends[:, first] * 2 * _SIDE**2 + ends[:, second]) * 2 + is_bright[:, None]
    corners = np.rint(peaks).repeat(len(first))
    x, y = (part.astype(np.int64) for part in (corners.real, corners.imag))
    return Triangles(shapes.ravel() % _ROWS, x, y)


def _peaks(texture: Texture) -> tuple[NDArray[np.complex128], NDArray[np.bool_]]:
    """The strongest bright and dark spots as x + iy, to a fraction of a cell."""
    smooth = cv2.GaussianBlur(texture.astype(np.float32), (0, 0), 0.7)
    size = np.abs(smooth)
    is_peak = (size == cv2.dilate(size, np.ones((5, 5), np.uint8))) & (size > 0)
    y, x = np.add(np.nonzero(is_peak[1:-1, 1:-1]), 1)
    strongest = np.argsort(-size[y, x])[:_PEAKS]
    y, x = y[strongest], x[strongest]

    def between(before: NDArray[np.float32], after: NDArray[np.float32]) -> NDArray[np.float32]:
        return np.asarray((after - before) / (4 * size[y, x] - 2 * (before + after) + 1e-3))

    across, down = between(size[y, x - 1], size[y, x + 1]), between(size[y - 1, x], size[y + 1, x])
    return x + across + 1j * (y + down), smooth[y, x] > 0
