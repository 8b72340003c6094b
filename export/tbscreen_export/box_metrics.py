"""How well detections agree with marked boxes."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

# "iou": intersection over union of at least a half. "centre": the centre lies in the marked box.
Rule = Literal["iou", "centre"]


@dataclass(frozen=True, slots=True)
class ScoredField:
    """One field's detections and marked boxes, as rows of xmin, ymin, xmax, ymax."""

    boxes: ArrayLike
    scores: ArrayLike
    truth: ArrayLike
    area_mm2: float


@dataclass(frozen=True, slots=True)
class Ranking:
    """Every detection of some fields, best first, and whether each found a marked bacillus."""

    scores: NDArray[np.float64]
    hits: NDArray[np.bool_]
    bacilli: int
    area_mm2: float

    def found(self, min_score: float = 0) -> int:
        return int(self.hits[self.scores >= min_score].sum())

    def false_alarms(self, min_score: float = 0) -> int:
        return int((~self.hits[self.scores >= min_score]).sum())

    def sensitivity(self, min_score: float = 0) -> float:
        return self.found(min_score) / max(self.bacilli, 1)

    def precision(self, min_score: float = 0) -> float:
        return self.found(min_score) / max(int((self.scores >= min_score).sum()), 1)

    def false_alarms_per_mm2(self, min_score: float = 0) -> float:
        return self.false_alarms(min_score) / self.area_mm2 if self.area_mm2 else 0.0

    def curve(self) -> tuple[NDArray[np.float64], NDArray[np.float64], NDArray[np.float64]]:
        """Threshold, sensitivity and precision at each distinct score, from the highest down."""
        last_of_ties = np.flatnonzero(np.diff(self.scores, append=-np.inf))
        found = np.cumsum(self.hits)[last_of_ties]
        return self.scores[last_of_ties], found / max(self.bacilli, 1), found / (last_of_ties + 1)

    def average_precision(self) -> float:
        """The area under the precision envelope at every point, as in Pascal VOC since 2010."""
        _, sensitivity, precision = self.curve()
        envelope = np.maximum.accumulate(precision[::-1])[::-1]
        return float(np.diff(sensitivity, prepend=0) @ envelope)


def rank_detections(fields: Iterable[ScoredField], rule: Rule) -> Ranking:
    scores, hits, bacilli, area_mm2 = [np.empty(0)], [np.empty(0, np.bool_)], 0, 0.0
    for field in fields:
        scores.append(np.asarray(field.scores, np.float64))
        hits.append(match(field, rule))
        bacilli += len(_rows(field.truth))
        area_mm2 += field.area_mm2
    order = np.argsort(-np.concatenate(scores), kind="stable")
    return Ranking(np.concatenate(scores)[order], np.concatenate(hits)[order], bacilli, area_mm2)


def match(field: ScoredField, rule: Rule) -> NDArray[np.bool_]:
    """Which detections find a bacillus. Better scores choose first; a box is found only once."""
    boxes, truth = _rows(field.boxes), _rows(field.truth)
    overlap = intersection_over_union(boxes, truth)
    allowed = overlap >= 0.5 if rule == "iou" else centres_inside(boxes, truth)
    hits = np.zeros(len(boxes), np.bool_)
    order = np.argsort(-np.asarray(field.scores, np.float64), kind="stable")
    for index in order[allowed.any(axis=1)[order]]:
        if allowed[index].any():
            allowed[:, np.where(allowed[index], overlap[index], -1).argmax()] = False
            hits[index] = True
    return hits


def intersection_over_union(boxes: ArrayLike, others: ArrayLike) -> NDArray[np.float64]:
    """A matrix with a row for each of `boxes` and a column for each of `others`."""
    a, b = _rows(boxes)[:, None], _rows(others)[None]
    sides = np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])
    shared = sides.clip(0).prod(axis=-1)
    areas = (a[..., 2:] - a[..., :2]).prod(axis=-1) + (b[..., 2:] - b[..., :2]).prod(axis=-1)
    ratio: NDArray[np.float64] = shared / np.maximum(areas - shared, 1e-9)
    return ratio


def centres_inside(boxes: ArrayLike, others: ArrayLike) -> NDArray[np.bool_]:
    """A matrix: is the centre of this row's box inside this column's box?"""
    a, b = _rows(boxes)[:, None], _rows(others)[None]
    centres = (a[..., :2] + a[..., 2:]) / 2
    inside: NDArray[np.bool_] = ((b[..., :2] <= centres) & (centres <= b[..., 2:])).all(axis=-1)
    return inside


def _rows(boxes: ArrayLike) -> NDArray[np.float64]:
    return np.asarray(boxes, np.float64).reshape(-1, 4)
