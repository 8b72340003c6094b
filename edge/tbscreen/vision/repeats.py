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
_GRID = 384  # positions are given on a grid of this many steps along the longer side
_MAP_SIDE = 200
_FAINT, _CLEAR = 5, 8  # in robust standard deviations of the band-passed view
_PAIRED = 20
_FIRST, _SECOND = np.triu_indices(_PAIRED, 1)
_SPAN = 2 * _GRID + 3  # offsets along one axis, with a margin for their neighbours
_NEAR = (np.arange(-1, 2)[:, None] * _SPAN + np.arange(-1, 2)).ravel()
_SHORTLIST = 4
_MOSTLY = 0.5


def fingerprint(grey: NDArray[Any], usable: NDArray[np.bool_] | None = None) -> bytes:
    """At most 572 bytes. Give an already shrunken view, for speed.

    `usable` is a map of any size over the view; it keeps a field stop's rim out.
    """
    view = grey.astype(np.float32)
    if max(view.shape) > _MAP_SIDE:
        shrink = _MAP_SIDE / max(view.shape)
        size = [max(1, round(side * shrink)) for side in view.shape[::-1]]
        view = cv2.resize(view, size, interpolation=cv2.INTER_AREA)
    height, width = view.shape
    smooth = cv2.GaussianBlur(view, (5, 5), 0.9)
    detail = np.abs(smooth - cv2.blur(smooth, (5, 5)))
    inner = np.zeros(view.shape, np.uint8)
    inner[2:-2, 2:-2] = 1
    if usable is not None and not usable.all():
        lit = cv2.resize(usable.astype(np.uint8), (width, height), interpolation=cv2.INTER_NEAREST)
        inner &= cv2.erode(lit, np.ones((7, 7), np.uint8))
    sample = np.sort(detail[::3, ::3][inner[::3, ::3] > 0])
    # The lowest quarter stays background even when the view is crowded.
    spread = float(sample[len(sample) // 4]) / 0.32 + 1e-3 if len(sample) else 1.0
    is_spot = (detail == cv2.dilate(detail, np.ones((5, 5), np.uint8))) & (detail > _FAINT * spread)
    at = np.flatnonzero(is_spot & inner.view(bool))
    flat = detail.ravel()
    at = at[np.argsort(-flat[at], kind="stable")[:_MAX_SPOTS]]
    steps = _GRID / max(view.shape)
    spots = np.empty(len(at), _SPOT)
    for axis, whole, stride in (("x", at % width, 1), ("y", at // width, width)):
        before, after = flat[at - stride], flat[at + stride]
        vertex = (after - before) / (4 * flat[at] - 2 * before - 2 * after + 1e-6)
        spots[axis] = np.rint((whole + vertex) * steps)
    spots["strength"] = np.minimum(flat[at] / spread, 255)
    digest = hashlib.sha256(view[::2].tobytes()).digest()
    return _HEADER.pack(digest, round(width * steps), round(height * steps)) + spots.tobytes()


class SeenFields:
    """The views of one slide so far."""

    def __init__(self) -> None:
        self._headers: set[bytes] = set()
        self._views: list[Spots] = []
        self._offsets = np.zeros((64, len(_FIRST)), np.int32)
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
        for earlier in self._shortlist(offsets):
            if _same_view(moving, self._without_dust(self._views[earlier]), width, height):
                return False
        count = len(self._views)
        if count == len(self._offsets):
            self._offsets = np.vstack([self._offsets, np.zeros_like(self._offsets)])
        self._offsets[count, : len(offsets)] = offsets
        self._views.append(spots)
        for x, y, _ in spots.tolist():
            self._views_with_spot[y : y + 3, x : x + 3] += 1
        return True

    def _without_dust(self, spots: Spots) -> Spots:
        """Dust and hot pixels stay where they are while the slide moves."""
        seen_in = self._views_with_spot[spots[:, 1] + 1, spots[:, 0] + 1]
        moving: Spots = spots[seen_in < 3 + len(self._views) // 8]
        return moving

    def _shortlist(self, offsets: NDArray[np.int32]) -> list[int]:
        wanted = np.zeros(_SPAN * _SPAN, np.uint8)
        for signed in (offsets, _SPAN * _SPAN - 1 - offsets):
            wanted[signed[:, None] + _NEAR] = 1
        wanted[0] = 0  # pads the rows of views that have few spots
        votes = wanted.take(self._offsets[: len(self._views)]).sum(axis=1, dtype=np.int16)
        return [int(view) for view in np.argsort(-votes, kind="stable")[:_SHORTLIST] if votes[view]]


def _offset_index(offsets: NDArray[np.int32]) -> NDArray[np.int32]:
    index: NDArray[np.int32] = (offsets[..., 1] + _GRID + 1) * _SPAN + offsets[..., 0] + _GRID + 1
    return index


def _pair_offsets(spots: Spots) -> NDArray[np.int32]:
    present = len(spots) > _SECOND
    return _offset_index(spots[_FIRST[present]] - spots[_SECOND[present]])


def _same_view(new: Spots, old: Spots, width: int, height: int) -> bool:
    if min(len(new), len(old)) < 2:
        return False
    offsets = _offset_index(new[:, None, :2] - old[None, :, :2])
    votes = np.zeros(_SPAN * _SPAN, np.uint8)
    np.add.at(votes, offsets.ravel(), np.uint8(1))
    still = _SPAN * _SPAN // 2
    # Dust alone can match without a shift, so then nearly every clear spot has to.
    matched = np.isin(offsets, still + _NEAR)
    clear = np.concatenate([matched.any(1)[_is_clear(new)], matched.any(0)[_is_clear(old)]])
    if len(clear) >= 4 and clear.mean() >= 0.85:
        return True
    votes[still + _NEAR] = 0
    support = cv2.boxFilter(votes.reshape(_SPAN, _SPAN), -1, (3, 3), normalize=False)
    best = int(support.argmax())
    dy, dx = (step - _GRID - 1 for step in divmod(best, _SPAN))
    if max(width - abs(dx), 0) * max(height - abs(dy), 0) <= _MOSTLY * width * height:
        return False
    size = (width, height)
    shared = min(
        _count_inside(new[:, :2] - (dx, dy), size), _count_inside(old[:, :2] + (dx, dy), size)
    )
    return bool(support.flat[best] >= 4 + 0.25 * shared)


def _is_clear(spots: Spots) -> NDArray[np.bool_]:
    """The spots too strong to drop off the list of a second picture."""
    weakest = spots[-1, 2] if len(spots) else 0
    return np.asarray(spots[:, 2] >= min(max(_CLEAR, 1.3 * weakest), spots[len(spots) // 4, 2]))


def _count_inside(positions: NDArray[np.int32], size: tuple[int, int]) -> int:
    return int(((positions >= 0) & (positions < size)).all(axis=1).sum())
