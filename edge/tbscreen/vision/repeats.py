"""Recognising a view that has been seen before, so that it counts once.

A fingerprint lists a view's most marked spots, bright or dark. Offsets between pairs of spots
survive a shift and shortlist earlier views; the best few are then laid over the new one.
"""

import hashlib
import struct
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

Spots = NDArray[np.int32]  # rows of x, y and strength, strongest first

_HEADER = struct.Struct("<8sHH")  # digest, width, height
_SPOT = np.dtype([("x", "<u2"), ("y", "<u2"), ("strength", "u1")])
_MAX_SPOTS = 112
_GRID = 384  # positions are given on a grid of at most this many steps along the longer side
MAP_SIDE = 256
_STAIN_MAP_SIDE = 136
_FAINT = 5  # in robust standard deviations of the band-passed view
_PAIRED = 28
_FIRST, _SECOND = np.triu_indices(_PAIRED, 1)
_SPAN = 2 * _GRID + 3  # offsets along one axis, with a margin for their neighbours
_NEAR = (np.arange(-1, 2)[:, None] * _SPAN + np.arange(-1, 2)).ravel()
_SHORTLIST = 3
_VOTERS = 48
_SLIDE = 8
_MOSTLY = 0.5


def fingerprint(grey: NDArray[Any], usable: NDArray[np.bool_] | None = None) -> bytes:
    """At most 572 bytes. Give an already shrunken view, for speed.

    `usable` is a map of any size over the view; it keeps a field stop's rim out.
    """
    return _list_spots(_shrunken(grey, MAP_SIDE), usable, 1)


def stain_fingerprint(colour: NDArray[Any], usable: NDArray[np.bool_]) -> bytes:
    """For a bright field, where dust on the optics can outshine a thin smear.

    Dust is grey, while fuchsin and methylene blue both take more green than blue.
    """
    blue, green = (_shrunken(colour[..., band], _STAIN_MAP_SIDE) for band in (0, 1))
    black = 0.04 * float(green.max()) + 1
    # The ratio is in thousandths, and smear fills the view, so its spots stand out less.
    return _list_spots(1000 * np.log((green + black) / (blue + black)), usable, 2)


def _shrunken(band: NDArray[Any], most_px: int) -> NDArray[Any]:
    view, shrink = band.astype(np.float32), most_px / max(band.shape)
    size = [max(1, round(side * shrink)) for side in view.shape[::-1]]
    return cv2.resize(view, size, interpolation=cv2.INTER_AREA) if shrink < 1 else view


def _list_spots(view: NDArray[Any], usable: NDArray[np.bool_] | None, gain: float) -> bytes:
    height, width = view.shape
    smooth = cv2.GaussianBlur(view, (5, 5), 0.9)
    detail = np.abs(smooth - cv2.blur(smooth, (5, 5)))
    inner = np.zeros(view.shape, np.uint8)
    inner[2:-2, 2:-2] = 1
    if usable is not None and not usable.all():
        lit = cv2.resize(usable.astype(np.uint8), (width, height), interpolation=cv2.INTER_NEAREST)
        inner[cv2.erode(lit, np.ones((7, 7), np.uint8)) == 0] = 0
    sample = np.sort(detail[::3, ::3][inner[::3, ::3] > 0])
    # The lowest quarter stays background even when the view is crowded.
    spread = float(sample[len(sample) // 4]) / 0.32 / gain + 1e-3 if len(sample) else 1.0
    is_spot = (detail == cv2.dilate(detail, np.ones((5, 5), np.uint8))) & (detail > _FAINT * spread)
    at = np.flatnonzero(is_spot & inner.view(bool))
    flat = detail.ravel()
    at = at[_is_compact(smooth.ravel(), at, width)]
    at = at[np.argsort(-flat[at], kind="stable")[:_MAX_SPOTS]]
    steps = min(_GRID / max(view.shape), 2)
    spots = np.empty(len(at), _SPOT)
    for axis, whole, stride in (("x", at % width, 1), ("y", at // width, width)):
        before, after = flat[at - stride], flat[at + stride]
        vertex = (after - before) / (4 * flat[at] - 2 * before - 2 * after + 1e-6)
        spots[axis] = np.rint((whole + vertex) * steps)
    spots["strength"] = np.minimum(flat[at] / spread, 255)
    digest = hashlib.sha256(view[::2].tobytes()).digest()
    return _HEADER.pack(digest, round(width * steps), round(height * steps)) + spots.tobytes()


def _is_compact(flat: NDArray[Any], at: NDArray[np.intp], width: int) -> NDArray[np.bool_]:
    """Curved alike in every direction. A peak on an edge or a strand has no fixed place."""
    steps = np.array([1, width, width + 1, width - 1])[:, None]
    xx, yy, falling, rising = flat[at + steps] + flat[at - steps] - 2 * flat[at]
    return np.asarray(xx * yy - ((falling - rising) / 4) ** 2 > 0.15 * (xx + yy) ** 2)


class SeenFields:
    """The views of one slide so far."""

    def __init__(self) -> None:
        self._headers: set[bytes] = set()
        self._views: list[Spots] = []
        self._offsets = np.zeros((64, len(_FIRST)), np.int32)
        self._paired = np.zeros((64, _PAIRED, 2), np.int32)
        self._views_with_spot = np.zeros((_GRID + 3, _GRID + 3), np.int32)

    def add(self, fingerprint: bytes) -> bool:
        """Remember a new view. False if over half of it lies within one earlier view."""
        if not fingerprint:
            return True
        header = fingerprint[: _HEADER.size]
        if header in self._headers:
            return False
        self._headers.add(header)
        _, width, height = _HEADER.unpack(header)
        packed = np.frombuffer(fingerprint, _SPOT, offset=_HEADER.size)
        spots = np.column_stack([packed["x"], packed["y"], packed["strength"]]).astype(np.int32)
        moving = self._without_dust(spots)
        offsets = _pair_offsets(moving)
        for earlier in self._shortlist(moving, offsets):
            if _same_view(moving, self._without_dust(self._views[earlier]), width, height):
                return False
        count = len(self._views)
        if count == len(self._offsets):
            self._offsets = np.vstack([self._offsets, np.zeros_like(self._offsets)])
            self._paired = np.vstack([self._paired, np.zeros_like(self._paired)])
        self._offsets[count, len(moving) > _SECOND] = offsets
        self._paired[count, : len(moving)] = moving[:_PAIRED, :2]
        self._views.append(spots)
        for x, y, _ in spots.tolist():
            self._views_with_spot[y : y + 3, x : x + 3] += 1
        return True

    def _without_dust(self, spots: Spots) -> Spots:
        """Dust and hot pixels stay where they are while the slide moves."""
        seen_in = self._views_with_spot[spots[:, 1] + 1, spots[:, 0] + 1]
        moving: Spots = spots[seen_in < 3 + len(self._views) // 8]
        return moving

    def _shortlist(self, spots: Spots, offsets: NDArray[np.int32]) -> list[int]:
        """The views in which most pairs recur, all moved alike. Chance pairs scatter."""
        starts = np.zeros(_SPAN * _SPAN, np.uint8)  # the spot, from 1, that has this offset
        first, second = (ends[len(spots) > _SECOND, None] + 1 for ends in (_FIRST, _SECOND))
        starts[offsets[:, None] + _NEAR] = first
        starts[_SPAN * _SPAN - 1 - offsets[:, None] + _NEAR] = second
        starts[0] = 0  # pads the rows of views that have few spots
        recurring = starts.take(self._offsets[: len(self._views)]).ravel()
        found = np.flatnonzero(recurring > 0)
        views, pairs = np.divmod(found, len(_FIRST))
        shifts = spots[recurring[found] - 1, :2] - self._paired[views, _FIRST[pairs]]
        moves = views * _SPAN**2 + _offset_index((shifts + _SLIDE // 2) // _SLIDE)
        moves, votes = np.unique(moves, return_counts=True)
        best = moves[np.argsort(-votes, kind="stable")[: 4 * _SHORTLIST]] // _SPAN**2
        return list(dict.fromkeys(best.tolist()))[:_SHORTLIST]


def _offset_index(offsets: NDArray[np.int32]) -> NDArray[np.int32]:
    index: NDArray[np.int32] = (offsets[..., 1] + _GRID + 1) * _SPAN + offsets[..., 0] + _GRID + 1
    return index


def _pair_offsets(spots: Spots) -> NDArray[np.int32]:
    present = len(spots) > _SECOND
    return _offset_index(spots[_FIRST[present]] - spots[_SECOND[present]])


def _same_view(new: Spots, old: Spots, width: int, height: int) -> bool:
    if min(len(new), len(old)) < 2:
        return False
    return _same_place(new, old, width, height) or _shifted_copy(new, old, width, height)


def _same_place(new: Spots, old: Spots, width: int, height: int) -> bool:
    """Dust alone can match without a shift, so hardly any strong spot may be missing."""
    both = np.vstack([new, old])

    def found(slack: int) -> NDArray[np.bool_]:
        matched = _coincide(new, old, (0, 0), slack)
        return np.concatenate([matched.any(axis=1), matched.any(axis=0)])

    matches, listed = found(2).sum() / 2, min(len(new), len(old))
    if matches < min(3 + 0.2 * listed, 0.6 * listed):
        return False
    weakest = max(spots[-1, 2] if len(spots) == _MAX_SPOTS else _FAINT for spots in (new, old))
    # A spot may slide along an edge, or out of the picture.
    is_inner = ((both[:, :2] > _SLIDE) & (both[:, :2] < (width - _SLIDE, height - _SLIDE))).all(1)
    is_strong = is_inner & (both[:, 2] >= 4 * weakest)
    return bool((is_strong & ~found(_SLIDE)).sum() <= 1 + 0.06 * is_strong.sum())


def _shifted_copy(new: Spots, old: Spots, width: int, height: int) -> bool:
    shifts = new[:_VOTERS, None, :2] - old[None, :_VOTERS, :2]
    is_moved = np.abs(shifts).max(axis=2) > 1
    if not is_moved.any():
        return False
    nearby = _offset_index(shifts[is_moved])[:, None] + _NEAR.astype(np.int32)
    shift_indices, votes = np.unique(nearby, return_counts=True)
    dy, dx = (step - _GRID - 1 for step in divmod(int(shift_indices[votes.argmax()]), _SPAN))
    if max(width - abs(dx), 0) * max(height - abs(dy), 0) <= _MOSTLY * width * height:
        return False
    size = (width, height)
    shared = min(
        _count_inside(new[:, :2] - (dx, dy), size), _count_inside(old[:, :2] + (dx, dy), size)
    )
    return bool(
        (_coincide(new, old, (dx, dy), 1) & ~_coincide(new, old, (0, 0), 1)).any(1).sum()
        >= 4 + 0.12 * shared
    )


def _coincide(new: Spots, old: Spots, shift: tuple[int, int], slack: int) -> NDArray[np.bool_]:
    across, down = (
        np.abs(new[:, axis, None] - shift[axis] - old[:, axis]) <= slack for axis in (0, 1)
    )
    return np.asarray(across & down)


def _count_inside(positions: NDArray[np.int32], size: tuple[int, int]) -> int:
    return int(((positions >= 0) & (positions < size)).all(axis=1).sum())
