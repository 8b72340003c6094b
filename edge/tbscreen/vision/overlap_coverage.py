"""Which parts of a slide have been counted, so that none counts twice.

Each new view is compared with counted ones, which needs no tracking: with all of them at first, and
with a shortlist once there are many. Views whose places are known relative to each other form an
island; that accounts for overlaps too thin to match.
"""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.typing import NDArray

from tbscreen.vision.detector import FieldAnalysis
from tbscreen.vision.overlap import MATCH, SURE_MATCH, Shift, Texture, compare, spectrum_of
from tbscreen.vision.overlap_index import ViewIndex
from tbscreen.vision.overlap_specks import Specks, match_specks, turned_round
from tbscreen.vision.overlap_tracking import Place, View

Mask = NDArray[np.bool_]

_MOST_DUST = 0.65  # the largest share of a view's likeness that is put down to the camera
_SAME_PLACE = 0.4  # of the likeness that is left
_RICH_LIKENESS = 90  # above this, texture matches thinner overlaps than specks can
_MOST_UNMATCHED = 0.6  # beyond this, the detector's fingerprint recognises a view
_MOST_COMPARED = 64
_NEWEST, _SHORTLISTED = 4, 24
_TOO_THIN_TO_LIST = 0.04


@dataclass(slots=True)
class _Counted:
    texture: Texture
    specks: Specks
    cells: Mask


class Coverage:
    """Call `unseen` for a still view, then `count` if any of it was counted."""

    def __init__(self) -> None:
        self._views: list[_Counted] = []
        self._index = ViewIndex()
        self._corners = np.zeros((0, 2))  # of each view, on its island
        self._island_of = np.zeros(0, int)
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
            self._add(_Counted(*way), self._new_island())

    def unseen(self, view: View, specks: Specks) -> Mask:
        """The cells of `view` that have not been counted, less any in doubt."""
        compared = self._worth_comparing(view.texture)
        matches, dust = self._matches(view, specks, compared)
        # Among many views two crumbs will look alike, and a false join blots out distant views.
        last = len(self._views) - 1
        sure = {n: shift for n, shift in matches.items() if shift.score >= SURE_MATCH or n == last}
        self._locate(view.place, sure)
        unseen = np.ones(view.texture.shape, bool)
        for number, shift in matches.items():
            _clear(unseen, self._views[number].cells, -shift.x, -shift.y)
        unplaced = self._island_of != self._island
        by_place = ~unplaced
        by_place[list(sure)] = False
        self._clear_near(unseen, np.zeros(2), by_place)
        if unplaced.any():
            # A match's score grows with the root of the share that overlaps.
            too_thin = min((MATCH / max(view.likeness - dust, 1.0)) ** 2, _MOST_UNMATCHED)
            if unplaced.sum() > unplaced[compared].sum():
                too_thin = max(too_thin, _TOO_THIN_TO_LIST)
            unseen &= ~_rim(self._lit_like(unseen), too_thin / 2)
        return unseen

    def share(self, cells: Mask) -> float:
        """How much of a whole view these cells are."""
        return float(cells[self._lit_like(cells)].mean())

    def count(self, view: View, specks: Specks, cells: Mask) -> float:
        """Returns the share of their area to credit. The rest repays area counted twice."""
        self._add(_Counted(view.texture, specks, cells), self._island)
        new = int(cells.sum())
        repaid = min(self._counted_twice, new - 1)
        self._counted_twice -= repaid
        return 1 - repaid / new

    def corners(self) -> list[Place]:
        """The counted views that can be placed on the last view's track."""
        if self._place is None:
            return []
        near = self._corners[self._island_of == self._island] + (self._place.x, self._place.y)
        return [Place(self._place.track, x, y) for x, y in near.tolist()]

    def _add(self, counted: _Counted, island: int) -> None:
        self._views.append(counted)
        self._corners = np.vstack([self._corners, (0, 0)])
        self._island_of = np.append(self._island_of, island)
        shape = counted.cells.shape
        self._lit[shape] = counted.cells | self._lit.get(shape, False)

    def _lit_like(self, cells: Mask) -> Mask:
        return self._lit.get(cells.shape, np.ones_like(cells))

    def _worth_comparing(self, texture: Texture) -> list[int]:
        """The newest, those that look alike, and the latest of those that are unplaced."""
        numbers = range(len(self._views))
        if len(numbers) <= _MOST_COMPARED:
            return list(numbers)
        for counted in self._views[self._index.views :]:
            self._index.add(counted.texture)
        alike = self._index.likeliest(texture, _SHORTLISTED)
        unplaced = np.flatnonzero(self._island_of != self._island)[::-1][:_MOST_COMPARED].tolist()
        return list(dict.fromkeys([*numbers[-_NEWEST:], *alike, *unplaced]))[:_MOST_COMPARED]

    def _matches(
        self, view: View, specks: Specks, numbers: list[int]
    ) -> tuple[dict[int, Shift], float]:
        """The views that share texture with this one, best first, and the dust's score."""
        spectrum, shape = spectrum_of(view.texture), view.texture.shape
        found = {
            number: compare(spectrum_of(texture), spectrum, shape)
            for number in numbers
            if (texture := self._views[number].texture).shape == shape
        }
        least = min((comparison.in_place.score for comparison in found.values()), default=0.0)
        dust = min(max(least, 0.0), _MOST_DUST * view.likeness)
        faint = view.likeness - dust < _RICH_LIKENESS
        matches = {}
        for number, comparison in found.items():
            if comparison.in_place.score >= dust + _SAME_PLACE * (view.likeness - dust):
                matches[number] = comparison.in_place
            elif comparison.elsewhere.score >= SURE_MATCH:
                matches[number] = comparison.elsewhere
            elif faint and (shift := match_specks(self._views[number].specks, specks, shape)):
                matches[number] = shift
            elif comparison.elsewhere.score >= MATCH:
                matches[number] = comparison.elsewhere
        return dict(sorted(matches.items(), key=lambda match: -match[1].score)), dust

    def _locate(self, place: Place, matches: dict[int, Shift]) -> None:
        """Join every island on which the view has a place into one."""
        corners: dict[int, NDArray[np.float64]] = {}
        for number, shift in matches.items():
            corners.setdefault(self._island_of[number], self._corners[number] + (shift.x, shift.y))
        if self._place is not None and self._place.track == place.track:
            moved = np.array([place.x - self._place.x, place.y - self._place.y])
            corners.setdefault(self._island, moved)
        self._place, self._island = place, self._new_island()
        # The largest goes first, since its views then need no checking.
        for island in sorted(corners, key=lambda one: -np.count_nonzero(self._island_of == one)):
            members, joined = self._island_of == island, self._island_of == self._island
            self._corners[members] -= corners[island]
            for number in np.flatnonzero(members) if joined.any() else ():
                alone = (cells := self._views[number].cells).copy()
                self._clear_near(alone, self._corners[number], joined)
                self._counted_twice += np.count_nonzero(cells) - np.count_nonzero(alone)
            self._island_of[members] = self._island

    def _clear_near(self, cells: Mask, corner: NDArray[np.float64], views: Mask) -> None:
        """Clear from the cells at `corner` what the chosen views of their island cover."""
        offsets = self._corners - corner
        for number in np.flatnonzero(views & (np.abs(offsets) < cells.shape[::-1]).all(axis=1)):
            _clear(cells, self._views[number].cells, *offsets[number])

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
