"""Teaching the SVM cascade."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tbscreen.vision.crops import CROP_UM_PER_PX
from tbscreen.vision.detector import FieldAnalysis, Frame
from tbscreen_export.box_metrics import centres_inside
from tbscreen_export.cascade.examples import Examples, describe, from_boxed_field, from_crop, joined
from tbscreen_export.cascade.fitting import FOLDS, fit_cascade
from tbscreen_export.cascade.synthetic import simulated_examples
from tbscreen_export.learning.learner import REVIEWED, Model
from tbscreen_export.learning.purity import unlike_false_alarms

_SITE_WEIGHT = 5.0  # of a site's example, beside a simulated one
_EASY_PER_FIELD = 30
_MOST_EASY = 60_000


class CascadeLearner:
    """`simulated_fields` adds that many simulated ones, so that dim rods are not forgotten."""

    def __init__(self, colour: bool = False, simulated_fields: int = 0, seed: int = 0) -> None:
        self._colour, self._seed = colour, seed
        self._random = np.random.default_rng(seed)
        self._simulated_fields = 0 if colour else simulated_fields
        self._simulated: list[Examples] = []
        self._known: list[Examples] = []
        self._easy: list[Examples] = []
        self._alarms: list[Examples] = []
        self._probable: list[Examples] = []
        self._areas_mm2: dict[str, float] = {}

    def add_boxed(self, frame: Frame, um_per_px: float, boxes: ArrayLike, group: str) -> None:
        self._known.append(from_boxed_field(describe(frame, um_per_px, self._colour), boxes, group))

    def add_negative(self, frame: Frame, um_per_px: float, seen: FieldAnalysis, group: str) -> None:
        objects, detected = self._objects(frame, um_per_px, seen, 0, group, is_bacillus=False)
        self._alarms.append(objects[detected])
        self._easy.append(
            objects[self._random.permutation(np.flatnonzero(~detected))[:_EASY_PER_FIELD]]
        )

    def add_positive(
        self, frame: Frame, um_per_px: float, seen: FieldAnalysis, min_score: float, group: str
    ) -> None:
        objects, detected = self._objects(
            frame, um_per_px, seen, min_score, group, is_bacillus=True
        )
        self._probable.append(objects[detected])

    def add_reviewed(self, crop: Frame, is_bacillus: bool) -> None:
        self._known.append(from_crop(crop, CROP_UM_PER_PX, is_bacillus, REVIEWED, self._colour))

    def fit(self, left_out: Collection[str] = ()) -> Model:
        def kept(parts: list[Examples]) -> list[Examples]:
            return [part for part in parts if len(part) and part.groups[0] not in left_out]

        if not self._simulated:
            self._simulated = list(simulated_examples(self._simulated_fields, self._seed))
        alarms, probable, easy = kept(self._alarms), kept(self._probable), kept(self._easy)
        if alarms and probable:
            found, false = joined(probable), joined(alarms)
            areas = {name: area for name, area in self._areas_mm2.items() if name not in left_out}
            probable = [found[unlike_false_alarms(found, false, areas)]]
        easy = easy[:: 1 + len(easy) * _EASY_PER_FIELD // _MOST_EASY]
        site = [*kept(self._known), *alarms, *probable, *easy]
        examples = joined([*self._simulated, *site] or [_no_examples()])
        if min(len(set(examples.groups[examples.is_bacillus == side])) for side in (0, 1)) < FOLDS:
            examples = _in_stretches(examples)
        weights = np.ones(len(examples), np.float32)
        if self._simulated:
            weights[sum(map(len, self._simulated)) :] = _SITE_WEIGHT
        trained = fit_cascade(examples, weights, self._colour, self._seed)
        description = (
            f"The SVM cascade, fitted to {len(examples):,} objects, {examples.is_bacillus.sum():,} "
            f"of them bacilli; {sum(map(len, self._simulated)):,} of the objects are simulated."
        )
        return Model("cascade", trained.model, trained.files, description)

    def _objects(
        self,
        frame: Frame,
        um_per_px: float,
        seen: FieldAnalysis,
        min_score: float,
        group: str,
        *,
        is_bacillus: bool,
    ) -> tuple[Examples, NDArray[np.bool_]]:
        """A frame's objects under one label, and which of them were detected."""
        self._areas_mm2[group] = self._areas_mm2.get(group, 0) + seen.area_mm2
        candidates = describe(frame, um_per_px, self._colour)
        boxes = [detection.box for detection in seen.detections if detection.score >= min_score]
        detected = centres_inside(boxes, candidates.boxes).any(axis=0)
        return candidates.labelled(is_bacillus, group), detected


def _in_stretches(examples: Examples) -> Examples:
    """With too few slides for the cascade's own folds, consecutive objects stand in for them."""
    groups = np.empty(len(examples), int)
    for side in (examples.is_bacillus, ~examples.is_bacillus):
        groups[side] = np.linspace(0, FOLDS, side.sum(), endpoint=False)
    return replace(examples, groups=groups.astype(str))


def _no_examples() -> Examples:
    return describe(np.zeros((1, 1), np.uint8), 1).labelled(False, "")
