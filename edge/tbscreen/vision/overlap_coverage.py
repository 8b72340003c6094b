"""Which parts of a slide have been counted, so that none counts twice.

Each new view is compared with every counted one, which needs no tracking. Views whose places are
known relative to each other form an island; that accounts for overlaps too thin to match.
"""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.typing import NDArray

from tbscreen.vision.detector import FieldAnalysis
from tbscreen.vision.overlap import MATCH, Shift, Texture, compare, spectrum_of
from tbscreen.vision.overlap_tracking import Place, View

Mask = NDArray[np.bool_]

_MOST_DUST = 0.65  # the largest share of a view's likeness that is put down to the camera
_SAME_PLACE = 0.4  # of the likeness that is left
_MOST_UNMATCHED = 0.6  # beyond this, the detector's fingerprint recognises a view


@dataclass(slots=True)
class _Counted:
    texture: Texture
    cells: Mask
    island: int
    corner: NDArray[np.float64]


class Coverage:
    """Call `unseen` for a still view, then `count` if any of it was counted."""

    def __init__(self) -> None:
        self._views: list[_Counted] = []
        self._islands = 0
        self._lit: dict[tuple[int, ...], Mask] = {}  # by shape: the cells inside any field stop
        # Where the last view lay: by the tracker, and on its island.
        self._place: Place | None = None
        self._island = 0
        self._corner = np.zeros(2)

    def restore(self, texture: Texture, cells: Mask) -> None:
        """Add a view from before an interruption, when the slide may have been turned round."""
        for turns in (0, 2):
            turned = np.rot90(texture, turns), np.rot90(cells, turns)
            self._add(_Counted(*turned, self._new_island(), np.zeros(2)))

    def unseen(self, view: View) -> Mask:
        """The cells of `view` that have not been counted, less any in doubt."""
        matches, dust = self._matches(view)
        self._locate(view.place, matches)
        unseen = np.ones(view.texture.shape, bool)
        for counted, shift in matches:
            _clear(unseen, counted.cells, -shift.x, -shift.y)
        matched = {id(counted) for counted, _ in matches}
        for counted in self._views:
            if counted.island == self._island and id(counted) not in matched:
                _clear(unseen, counted.cells, *(counted.corner - self._corner))
        if any(counted.island != self._island for counted in self._views):
            # A match's score grows with the root of the share that overlaps.
            too_thin = min((MATCH / max(view.likeness - dust, 1.0)) ** 2, _MOST_UNMATCHED)
            unseen &= ~_rim(self._lit_like(unseen), too_thin / 2)
        return unseen

    def share(self, cells: Mask) -> float:
        """How much of a whole view these cells are."""
        return float(cells[self._lit_like(cells)].mean())

    def count(self, view: View, cells: Mask) -> None:
        self._add(_Counted(view.texture, cells, self._island, self._corner))

    def corners(self) -> list[Place]:
        """The counted views that can be placed on the last view's track."""
        if self._place is None:
            return []
        offset = (self._place.x, self._place.y) - self._corner
        near = (counted for counted in self._views if counted.island == self._island)
        return [Place(self._place.track, *(counted.corner + offset).tolist()) for counted in near]

    def _add(self, counted: _Counted) -> None:
        self._views.append(counted)
        shape = counted.cells.shape
        self._lit[shape] = counted.cells | self._lit.get(shape, False)

    def _lit_like(self, cells: Mask) -> Mask:
        return self._lit.get(cells.shape, np.ones_like(cells))

    def _matches(self, view: View) -> tuple[list[tuple[_Counted, Shift]], float]:
        """The counted views that share texture with this one, best first, and the dust's score."""
        spectrum, shape = spectrum_of(view.texture), view.texture.shape
        found = [
            (counted, compare(spectrum_of(counted.texture), spectrum, shape))
            for counted in self._views
            if counted.texture.shape == shape
        ]
        least = min((comparison.in_place.score for _, comparison in found), default=0.0)
        dust = min(max(least, 0.0), _MOST_DUST * view.likeness)
        matches = []
        for counted, comparison in found:
            if comparison.in_place.score >= dust + _SAME_PLACE * (view.likeness - dust):
                matches.append((counted, comparison.in_place))
            elif comparison.elsewhere.score >= MATCH:
                matches.append((counted, comparison.elsewhere))
        return sorted(matches, key=lambda match: -match[1].score), dust

    def _locate(self, place: Place, matches: list[tuple[_Counted, Shift]]) -> None:
        """Join every island on which the view has a place into one."""
        corners: dict[int, NDArray[np.float64]] = {}
        for counted, shift in matches:
            corners.setdefault(counted.island, np.add(counted.corner, (shift.x, shift.y)))
        if self._place is not None and self._place.track == place.track:
            moved = (place.x - self._place.x, place.y - self._place.y)
            corners.setdefault(self._island, self._corner + moved)
        self._place, self._island, self._corner = place, self._new_island(), np.zeros(2)
        for counted in self._views:
            if counted.island in corners:
                counted.corner = counted.corner - corners[counted.island]
                counted.island = self._island

    def _new_island(self) -> int:
        self._islands += 1
        return self._islands


def part_of(
    analysis: FieldAnalysis, unseen: Mask, frame_shape: tuple[int, ...]
) -> tuple[FieldAnalysis, Mask]:
    """A usable analysis cut down to the `unseen` cells, and the cells that it then counts."""
    rows, columns = unseen.shape
    usable = np.ones_like(unseen)
    if analysis.usable_map is not None:
        coarse = analysis.usable_map.astype(np.uint8)
        usable = cv2.resize(coarse, (columns, rows), interpolation=cv2.INTER_NEAREST_EXACT) > 0
    height, width = frame_shape[:2]

    def is_unseen(x0: int, y0: int, x1: int, y1: int) -> bool:
        row, column = (y0 + y1) * rows // (2 * height), (x0 + x1) * columns // (2 * width)
        return bool(unseen[min(max(row, 0), rows - 1), min(max(column, 0), columns - 1)])

    cells = usable & unseen
    part = replace(
        analysis,
        area_mm2=analysis.area_mm2 * int(cells.sum()) / max(int(usable.sum()), 1),
        detections=tuple(found for found in analysis.detections if is_unseen(*found.box)),
    )
    return part, cells


def _clear(unseen: Mask, counted: Mask, x: float, y: float) -> None:
    """Clear what `counted` covers when its corner lies at (x, y)."""
    left, top = round(x), round(y)
    target = unseen[max(top, 0) : max(top + len(counted), 0)]
    target = target[:, max(left, 0) : max(left + counted.shape[1], 0)]
    target &= ~counted[max(-top, 0) :, max(-left, 0) :][: len(target), : target.shape[1]]


def _rim(lit: Mask, margin: float) -> Mask:
    """The edge of the lit cells, where an unplaced view could overlap by too little to match."""
    rows, columns = (max(1, round(margin * side)) for side in lit.shape)
    outline = np.zeros(lit.shape, np.uint8)
    cv2.fillConvexPoly(outline, cv2.convexHull(cv2.findNonZero(lit.astype(np.uint8))), (1,))
    reach = np.ones((2 * rows + 1, 2 * columns + 1), np.uint8)
    return np.asarray(cv2.erode(outline, reach, borderValue=(0,)) == 0)
