"""Training examples, made by the station's own candidate and feature code."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tbscreen.vision.candidates import Preprocessor
from tbscreen.vision.cascade import is_searchable, outlined
from tbscreen.vision.clumps import object_boxes
from tbscreen.vision.detector import Frame
from tbscreen.vision.features import ALIGNED_SHAPE, FEATURES, aligned_pixels, invariant_features
from tbscreen.vision.quality import assess_lighting
from tbscreen.vision.segmentation import Floats, Indices


@dataclass(frozen=True, slots=True)
class Examples:
    features: Floats
    pixels: Floats
    is_bacillus: NDArray[np.bool_]
    groups: NDArray[np.str_]  # the slide; validation never splits one

    def __len__(self) -> int:
        return len(self.is_bacillus)

    def __getitem__(self, rows: NDArray[np.bool_] | Indices) -> "Examples":
        return Examples(
            self.features[rows], self.pixels[rows], self.is_bacillus[rows], self.groups[rows]
        )


@dataclass(frozen=True, slots=True)
class Candidates:
    """A frame's objects before either SVM."""

    boxes: Indices
    features: Floats
    pixels: Floats
    area_mm2: float

    def labelled(self, is_bacillus: ArrayLike, group: str) -> Examples:
        labels = np.broadcast_to(np.asarray(is_bacillus, bool), len(self.boxes))
        return Examples(self.features, self.pixels, labels, np.full(len(labels), group))


def describe(frame: Frame, um_per_px: float, colour: bool = False) -> Candidates:
    """Every object that the station would score. The quality gate's verdict is not applied."""
    boxes = [np.empty((0, 4), np.intp)]
    features = [np.empty((0, FEATURES), np.float32)]
    pixels = [np.empty((0, math.prod(ALIGNED_SHAPE)), np.float32)]
    area_mm2 = 0.0
    if is_searchable(frame, um_per_px):
        survey = Preprocessor(um_per_px).survey(frame)
        lighting = assess_lighting(survey)
        area_mm2 = lighting.area_mm2
        for objects, _ in outlined(survey, lighting, colour):
            if len(objects):
                rows, pose = invariant_features(objects)
                boxes.append(object_boxes(objects))
                features.append(rows)
                pixels.append(aligned_pixels(objects, pose, np.arange(len(objects))))
    return Candidates(np.vstack(boxes), np.vstack(features), np.vstack(pixels), area_mm2)


def from_boxed_field(candidates: Candidates, truth: ArrayLike, group: str) -> Examples:
    """With no boxes, every object is a negative. Objects that only graze a box are left out."""
    marked = np.asarray(truth, np.float32).reshape(1, -1, 4)
    boxes = candidates.boxes[:, None].astype(np.float32)
    shared = np.minimum(boxes[..., 2:], marked[..., 2:]) - np.maximum(
        boxes[..., :2], marked[..., :2]
    )
    covered = np.maximum(shared, 0).prod(axis=2).sum(axis=1)
    covered /= (boxes[:, 0, 2:] - boxes[:, 0, :2]).prod(axis=1)
    return candidates.labelled(covered >= 0.6, group)[(covered >= 0.6) | (covered == 0)]


def from_crop(
    crop: Frame, um_per_px: float, is_bacillus: bool, group: str, colour: bool = False
) -> Examples:
    """The object at the middle of a small picture; no example if there is none."""
    candidates = describe(crop, um_per_px, colour)
    centres = (candidates.boxes[:, :2] + candidates.boxes[:, 2:]) / 2
    away_um = np.hypot(*(centres - np.array(crop.shape[1::-1]) / 2).T) * um_per_px
    nearest = np.argsort(away_um)[:1]
    return candidates.labelled(is_bacillus, group)[nearest[away_um[nearest] < 3]]


def joined(parts: Iterable[Examples]) -> Examples:
    every: Sequence[Examples] = list(parts)
    return Examples(
        np.vstack([part.features for part in every]),
        np.vstack([part.pixels for part in every]),
        np.concatenate([part.is_bacillus for part in every]),
        np.concatenate([part.groups for part in every]),
    )
