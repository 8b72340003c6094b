"""From accepted objects to bacilli: a small perceptron says how many rods each holds, and where.

It decides nothing about whether an object is a bacillus.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from tbscreen.bundle.archive import Bundle
from tbscreen.bundle.models import OnnxModel
from tbscreen.bundle.trust import open_bundle
from tbscreen.vision.features import LevelView, Pose
from tbscreen.vision.segmentation import PATCH_PX, PEAK, Floats, Indices, Objects

CLUMP_MODEL = "clumps.onnx"
MOST_RODS = 4  # in one object; a larger clump has several bright spots, and so several objects
VIEW = LevelView((24, 32), 1.25)
# The model gives the chance of a rod at each of these places, then of at least 2, 3 and 4 rods.
_GRID = LevelView((12, 16), 2.5)
PLACES = _GRID.along + 1j * _GRID.across
_APART = np.abs(PLACES[:, None] - PLACES) > 4  # 1 µm
_LEAST_CHANCE = 0.25
# The square root lifts a faint rod beside a bright one.
_ROOTS = np.sqrt(np.arange(256, dtype=np.float32) / PEAK)
_MARGIN_PX = 1
_HALF_ROD_PX = 6


def clump_inputs(views: NDArray[np.uint8]) -> Floats:
    return np.asarray(cv2.LUT(views, _ROOTS), np.float32)


def object_boxes(objects: Objects) -> Indices:
    """Rows of xmin, ymin, xmax, ymax in the frame's pixels."""
    points = np.array([objects.x, objects.y])
    low, high = (edge.reduceat(points, objects.starts, 1).T for edge in (np.minimum, np.maximum))
    # Outlines keep one pixel from their patch's edge, so the margin stays inside the frame.
    edges = np.hstack([low - _MARGIN_PX, high + 1 + _MARGIN_PX])
    return _in_frame(edges, objects.corners, objects.scale)


class ClumpSplitter:
    """Only simulation tells where a clump's rods lie, so sites use the built-in model."""

    def __init__(self, bundle: Bundle, threads: int) -> None:
        owner = bundle if CLUMP_MODEL in bundle.files else open_bundle("auramine")
        self._model = OnnxModel(owner, CLUMP_MODEL, threads)

    def bacilli(self, objects: Objects, pose: Pose, chosen: Indices) -> tuple[Indices, Indices]:
        """Each bacillus's box, and its object's place in `chosen`."""
        chances = self._model(clump_inputs(VIEW.sample(objects.strip, objects, pose, chosen)))
        boxes, owners = object_boxes(objects)[chosen], np.arange(len(chosen))
        more_rods = (chances[:, len(PLACES) :] > 0.5).sum(axis=1)
        if not len(clumps := np.flatnonzero(more_rods)):
            return boxes, owners
        places, is_rod = _rods_apart(chances[clumps, : len(PLACES)], 1 + more_rods[clumps])
        is_rod &= is_rod[:, 1:2]  # one rod alone keeps its outline's box
        members = np.repeat(clumps, is_rod.sum(axis=1))
        at = chosen[members]
        centres = pose.x[at] + 1j * pose.y[at] + places[is_rod] * np.exp(1j * pose.angle[at])
        middles = np.column_stack([centres.real, centres.imag]) + 0.5
        middles = middles.clip(_HALF_ROD_PX, PATCH_PX - _HALF_ROD_PX)
        edges = np.hstack([middles - _HALF_ROD_PX, middles + _HALF_ROD_PX])
        parts = _in_frame(edges, objects.corners[at], objects.scale)
        whole = np.delete(owners, members)
        return np.vstack([boxes[whole], parts]), np.concatenate([whole, members])


def _rods_apart(chances: Floats, rods: Indices) -> tuple[NDArray[np.complex64], NDArray[np.bool_]]:
    """Each clump's likeliest places, best first, and which of them hold one of its rods.

    Two rods in one place cannot be told from one broad rod, so they count once.
    """
    places, is_rod = np.empty((MOST_RODS, len(rods)), np.intp), np.arange(MOST_RODS) < rods[:, None]
    for best, is_there in zip(places, is_rod.T, strict=True):
        best[:] = chances.argmax(axis=1)
        is_there &= chances.max(axis=1) >= _LEAST_CHANCE
        chances *= _APART[best]
    return PLACES[places.T], is_rod


def _in_frame(edges: Floats, corners: Indices, scale: float) -> Indices:
    return np.asarray(np.rint(edges * scale).astype(np.intp) + np.tile(corners, 2))
