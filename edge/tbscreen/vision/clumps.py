"""From accepted objects to bacilli: a clump counts as several."""

import numpy as np

from tbscreen.vision.detector import Box
from tbscreen.vision.features import Pose
from tbscreen.vision.segmentation import UM_PER_PX, Floats, Indices, Objects

_ROD_AREA_UM2 = 3.3
_CLUMP_AREA_UM2 = 5.5
_CLUMP_CONTRAST = 9  # noise frays the outline of anything fainter
_CLUMP_BREADTH_UM = 2.55
_MARGIN_PX = 1


def object_boxes(objects: Objects) -> Indices:
    """Rows of xmin, ymin, xmax, ymax in the frame's pixels."""
    points = np.column_stack([objects.x, objects.y])
    low, high = (edge.reduceat(points, objects.starts) for edge in (np.minimum, np.maximum))
    return _in_frame(low, high, objects.corners, objects.scale)


def bacillus_boxes(objects: Objects, pose: Pose, chosen: Indices) -> list[list[Box]]:
    """For each chosen object its box, or, if it is too broad for one rod, a box for each part."""
    boxes: list[list[Box]] = [[tuple(box)] for box in object_boxes(objects)[chosen].tolist()]
    areas_px = objects.areas_px[chosen]
    areas = areas_px * UM_PER_PX**2
    is_clump = (areas >= _CLUMP_AREA_UM2) & (pose.breadth_um[chosen] >= _CLUMP_BREADTH_UM)
    is_clump &= objects.contrast[chosen] >= _CLUMP_CONTRAST
    for place in np.flatnonzero(is_clump).tolist():
        index = chosen[place]
        own = slice(objects.starts[index], objects.starts[index] + areas_px[place])
        x, y, angle = objects.x[own], objects.y[own], pose.angle[index]
        points = np.column_stack([x, y])[np.argsort(x * np.cos(angle) + y * np.sin(angle))]
        members = max(2, int(areas[place] / _ROD_AREA_UM2))
        starts = np.arange(members) * len(points) // members
        low, high = (edge.reduceat(points, starts) for edge in (np.minimum, np.maximum))
        parts = _in_frame(low, high, objects.corners[index], objects.scale)
        boxes[place] = [tuple(box) for box in parts.tolist()]
    return boxes


def _in_frame(low: Floats, high: Floats, corners: Indices, scale: float) -> Indices:
    # Outlines keep one pixel from their patch's edge, so the margin stays inside the frame.
    edges = np.hstack([low - _MARGIN_PX, high + 1 + _MARGIN_PX]) * scale
    return np.asarray(np.rint(edges).astype(np.intp) + np.tile(corners, 2))
