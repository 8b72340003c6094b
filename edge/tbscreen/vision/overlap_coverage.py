"""Which parts of a slide have been counted, so that none counts twice.

Each new view is compared with every counted one, which needs no tracking. Views whose places are
known relative to each other form an island; that accounts for overlaps too thin to match.
"""

from dataclasses import dataclass, field, replace

import cv2
import numpy as np
from numpy.typing import NDArray

from tbscreen.vision.detector import FieldAnalysis
from tbscreen.vision.overlap import MATCH, Shift, Texture, compare, spectrum_of
from tbscreen.vision.overlap_specks import Specks, match_specks, turned_round
from tbscreen.vision.overlap_tracking import Place, View

Mask = NDArray[np.bool_]

_MOST_DUST = 0.65  # the largest share of a view's likeness that is put down to the camera
_SAME_PLACE = 0.4  # of the likeness that is left
_RICH_LIKENESS = 90  # above this, texture matches thinner overlaps than specks can
_MOST_UNMATCHED = 0.6  # beyond this, the detector's fingerprint recognises a view


@dataclass(slots=True)
class _Counted:
    texture: Texture
    specks: Specks
    cells: Mask
    island: int
    corner: NDArray[np.float64] = field(default_factory=lambda: np.zeros(2))


class Coverage:
    """Call `unseen` for a still view, then `count` if any of it was counted."""

    def __init__(self) -> None:
        self._views: list[_Counted] = []
        self._islands = 0
        self._lit: dict[tuple[int, ...], Mask] = {}  # by shape: the cells inside any field stop
        self._counted_twice = 0  # cells, as found when islands join
        # The last view's place by the tracker, and its island, whose origin is that view's corner.
        self._place: Place | None = None
        self._island = 0

    def restore(self, texture: Texture, specks: Specks, cells: Mask) -> None:
        """Add a view from before an interruption, when the slide may have been turned round."""
        turned = np.rot90(texture, 2), turned_round(specks, texture.shape), np.rot90(cells, 2)
        for way in ((texture, specks, cells), turned):
            self._add(_Counted(*way, self._new_island()))

    def unseen(self, view: View, specks: Specks) -> Mask:
        """The cells of `view` that have not been counted, less any in doubt."""
        matches, dust = self._matches(view, specks)
        self._locate(view.place, matches)
        unseen = np.ones(view.texture.shape, bool)
        for counted, shift in matches:
            _clear(unseen, counted.cells, -shift.x, -shift.y)
        matched = {id(counted) for counted, _ in matches}
        for counted in self._views:
            if counted.island == self._island and id(counted) not in matched:
                _clear(unseen, counted.cells, *counted.corner)
        if any(counted.island != self._island for counted in self._views):
            # A match's score grows with the root of the share that overlaps.
            too_thin = min((MATCH / max(view.likeness - dust, 1.0)) ** 2, _MOST_UNMATCHED)
            unseen &= ~_rim(self._lit_like(unseen), too_thin / 2)
        return unseen

    def share(self, cells: Mask) -> float:
        """How much of a whole view these cells are."""
        return float(cells[self._lit_like(cells)].mean())

    def count(self, view: View, specks: Specks, cells: Mask) -> float:
        """Returns the share of their area to credit. The rest repays area counted twice."""
        self._add(_Counted(view.texture, specks, cells, self._island))
        new = int(cells.sum())
        repaid = min(self._counted_twice, new - 1)
        self._counted_twice -= repaid
        return 1 - repaid / new

    def corners(self) -> list[Place]:
        """The counted views that can be placed on the last view's track."""
        if self._place is None:
            return []
        offset = self._place.x, self._place.y
        near = (counted for counted in self._views if counted.island == self._island)
        return [Place(self._place.track, *(counted.corner + offset).tolist()) for counted in near]

    def _add(self, counted: _Counted) -> None:
        self._views.append(counted)
        shape = counted.cells.shape
        self._lit[shape] = counted.cells | self._lit.get(shape, False)

    def _lit_like(self, cells: Mask) -> Mask:
        return self._lit.get(cells.shape, np.ones_like(cells))

    def _matches(self, view: View, specks: Specks) -> tuple[list[tuple[_Counted, Shift]], float]:
        """The counted views that share texture with this one, best first, and the dust's score."""
        spectrum, shape = spectrum_of(view.texture), view.texture.shape
        found = [
            (counted, compare(spectrum_of(counted.texture), spectrum, shape))
            for counted in self._views
            if counted.texture.shape == shape
        ]
        least = min((comparison.in_place.score for _, comparison in found), default=0.0)
        dust = min(max(least, 0.0), _MOST_DUST * view.likeness)
        faint = view.likeness - dust < _RICH_LIKENESS
        matches = []
        for counted, comparison in found:
            if comparison.in_place.score >= dust + _SAME_PLACE * (view.likeness - dust):
                matches.append((counted, comparison.in_place))
            elif comparison.elsewhere.score >= MATCH:
                matches.append((counted, comparison.elsewhere))
            elif faint and (shift := match_specks(counted.specks, specks, shape)):
                matches.append((counted, shift))
        return sorted(matches, key=lambda match: -match[1].score), dust

    def _locate(self, place: Place, matches: list[tuple[_Counted, Shift]]) -> None:
        """Join every island on which the view has a place into one."""
        corners: dict[int, NDArray[np.float64]] = {}
        for counted, shift in matches:
            corners.setdefault(counted.island, np.add(counted.corner, (shift.x, shift.y)))
        if self._place is not None and self._place.track == place.track:
            moved = np.array([place.x - self._place.x, place.y - self._place.y])
            corners.setdefault(self._island, moved)
        self._place, self._island = place, self._new_island()
        joined: list[_Counted] = []
        for island, corner in corners.items():
            members = [counted for counted in self._views if counted.island == island]
            for counted in members:
                counted.island, counted.corner = self._island, counted.corner - corner
                self._counted_twice += _cells_shared(counted, joined)
            joined += members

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


def _cells_shared(counted: _Counted, others: list[_Counted]) -> int:
    alone = counted.cells.copy()
    for other in others:
        _clear(alone, other.cells, *(other.corner - counted.corner))
    return int(np.count_nonzero(counted.cells) - np.count_nonzero(alone))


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
