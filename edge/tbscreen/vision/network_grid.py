"""From the detection network's output grid to boxes.

Each cell holds: the logit that a bacillus is centred near it, the offset from the cell's centre to
the box's (in cells), and the logarithms of the box's width and height (in typical sides).
"""

import numpy as np
from numpy.typing import NDArray

OUTPUTS = 5
CELL_PX = 4
TYPICAL_SIDE_PX = 14.0
LOWEST_SCORE = 0.02
_SAME_BACILLUS_IOU = 0.6
_RIVALRY = 1.6
_EDGE_PX, _SCORE_AT_EDGE = 10, 0.4
_REACH = 2  # cells; no cell farther away answers for the same bacillus
_NEIGHBOURS = np.mgrid[-_REACH : _REACH + 1, -_REACH : _REACH + 1].reshape(2, 1, -1)

Floats = NDArray[np.float32]


def find_bacilli(grid: Floats, size: tuple[int, int]) -> tuple[Floats, NDArray[np.float64]]:
    """Boxes (xmin, ymin, xmax, ymax) and scores in a view of `size`, which is width and height."""
    boxes, heat = read_grid(grid)
    centres = (boxes[:, :2] + boxes[:, 2:]) / 2
    to_edge = np.minimum(centres, size - centres).min(axis=1)
    # A rod that the frame cuts shows less of itself, and may be in the next field too.
    scores = heat * np.interp(to_edge, (0, _EDGE_PX), (_SCORE_AT_EDGE, 1))
    return boxes[to_edge > 0], scores[to_edge > 0]


def read_grid(grid: Floats) -> tuple[Floats, Floats]:
    """Each bacillus once.

    A cell speaks for a bacillus unless a surer neighbour draws much the same box; the neighbours
    that agree then vote on the box. All of it is local, so time grows only with the count.
    """
    heat = np.pad(1 / (1 + np.exp(-grid[0].clip(-30, 30))), _REACH)
    rows, columns = np.nonzero(heat >= LOWEST_SCORE)
    scores = heat[rows, columns]
    shape = grid[1:, rows - _REACH, columns - _REACH].T
    centres = (np.stack([columns, rows], axis=1) - _REACH + 0.5 + shape[:, :2]) * CELL_PX
    halves = np.exp(shape[:, 2:].clip(-3, 3)) * TYPICAL_SIDE_PX / 2
    boxes = np.hstack([centres - halves, centres + halves]).astype(np.float32)

    own = np.arange(len(boxes))[:, None]
    index = np.full(heat.shape, -1, np.int32)
    index[rows, columns] = own[:, 0]
    near = index[rows[:, None] + _NEIGHBOURS[0], columns[:, None] + _NEIGHBOURS[1]]
    overlap = (near >= 0) * _overlap(boxes[:, None], boxes[near])
    agree = overlap > _SAME_BACILLUS_IOU
    votes = np.where(agree, scores[near], 0)
    surer = (votes > scores[:, None]) | ((votes == scores[:, None]) & (near < own))
    kept = ~surer.any(axis=1)
    # A box that half covers a surer one is often the same bacillus, drawn in another way.
    rivalry = (overlap * kept[near] * (scores[near] > scores[:, None])).max(axis=1)
    votes = votes[kept]
    voted = np.einsum("nk,nkc->nc", votes, boxes[near[kept]]) / votes.sum(axis=1, keepdims=True)
    return voted, scores[kept] * (1 - _RIVALRY * rivalry[kept] ** 2)


def _overlap(a: Floats, b: Floats) -> Floats:
    width = np.minimum(a[..., 2], b[..., 2]) - np.maximum(a[..., 0], b[..., 0])
    height = np.minimum(a[..., 3], b[..., 3]) - np.maximum(a[..., 1], b[..., 1])
    shared = width.clip(0) * height.clip(0)
    areas = sum((box[..., 2] - box[..., 0]) * (box[..., 3] - box[..., 1]) for box in (a, b))
    ratio: Floats = shared / (areas - shared)
    return ratio
