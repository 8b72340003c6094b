"""Training examples, made by the station's own candidate and feature code."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tbscreen.vision.candidates import Preprocessor
from tbscreen.vision.cascade import is_searchable, outlined
from tbscreen.vision.clumps import VIEW, object_boxes
from tbscreen.vision.detector import Frame
from tbscreen.vision.features import ALIGNED_SHAPE, FEATURES, aligned_pixels, invariant_features
from tbscreen.vision.quality import assess_lighting
from tbscreen.vision.ridges import RIDGE_FEATURES, ridge_features
from tbscreen.vision.segmentation import Floats, Indices, Objects

_LEAST_COVERED = 0.6


@dataclass(frozen=True, slots=True)
class Examples:
    features: Floats
    pixels: Floats
    ridges: Floats
    is_bacillus: NDArray[np.bool_]
    groups: NDArray[np.str_]  # the slide; validation never splits one

    def __len__(self) -> int:
        return len(self.is_bacillus)

    def __getitem__(self, rows: NDArray[np.bool_] | Indices) -> "Examples":
        return Examples(*(getattr(self, column.name)[rows] for column in fields(self)))


class Candidates(NamedTuple):
    """A frame's objects before any SVM."""

    boxes: Indices = np.empty((0, 4), np.intp)
    features: Floats = np.empty((0, FEATURES), np.float32)
    pixels: Floats = np.empty((0, math.prod(ALIGNED_SHAPE)), np.float32)
    ridges: Floats = np.empty((0, RIDGE_FEATURES), np.float32)
    views: NDArray[np.uint8] = np.empty((0, math.prod(VIEW.shape)), np.uint8)
    # A point p of a view, as x + iy, lies at centre + p * axis in the frame.
    centres: NDArray[np.complex128] = np.empty(0, complex)
    axes: NDArray[np.complex128] = np.empty(0, complex)

    def labelled(self, is_bacillus: ArrayLike, group: str) -> Examples:
        labels = np.broadcast_to(np.asarray(is_bacillus, bool), len(self.boxes))
        groups = np.full(len(labels), group)
        return Examples(self.features, self.pixels, self.ridges, labels, groups)


def describe(frame: Frame, um_per_px: float, colour: bool = False) -> Candidates:
    """Every object that the station would score. The quality gate's verdict is not applied."""
    batches = [Candidates()]
    if is_searchable(frame, um_per_px):
        survey = Preprocessor(um_per_px).survey(frame)
        found = outlined(survey, assess_lighting(survey), colour)
        batches += (_described(objects) for objects, _ in found if len(objects))
    return Candidates(*map(np.concatenate, zip(*batches, strict=True)))


def _described(objects: Objects) -> Candidates:
    features, pose = invariant_features(objects)
    every = np.arange(len(objects))
    within_patch = pose.x + 1j * pose.y + (0.5 + 0.5j)
    return Candidates(
        object_boxes(objects),
        features,
        aligned_pixels(objects, pose, every),
        ridge_features(objects, pose, every),
        VIEW.sample(objects.strip, objects, pose, every),
        objects.corners @ np.array([1, 1j]) + within_patch * objects.scale,
        np.exp(1j * pose.angle) * objects.scale,
    )


def marked_objects(
    candidates: Candidates, truth: ArrayLike
) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Which objects lie mostly within the marked boxes, and which touch none."""
    marked = np.asarray(truth, np.float32).reshape(1, -1, 4)
    boxes = candidates.boxes[:, None].astype(np.float32)
    shared = np.minimum(boxes[..., 2:], marked[..., 2:]) - np.maximum(
        boxes[..., :2], marked[..., :2]
    )
    covered = np.maximum(shared, 0).prod(axis=2).sum(axis=1)
    covered /= (boxes[:, 0, 2:] - boxes[:, 0, :2]).prod(axis=1)
    return covered >= _LEAST_COVERED, covered == 0


def from_boxed_field(candidates: Candidates, truth: ArrayLike, group: str) -> Examples:
    """With no boxes, every object is a negative. Objects that only graze a box are left out."""
    is_marked, is_clear = marked_objects(candidates, truth)
    return candidates.labelled(is_marked, group)[is_marked | is_clear]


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
    every = list(parts)
    columns = ([getattr(part, column.name) for part in every] for column in fields(Examples))
    return Examples(*map(np.concatenate, columns))
