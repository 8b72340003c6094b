"""From the detection network's output grid to boxes.

Each cell holds: the logit that a bacillus is centred near it, the same for a clump, the offset
from the cell's centre to the box's (in cells), and the logarithms of the box's width and height
(in typical sides).
"""

import cv2
import numpy as np
from numpy.typing import NDArray

OUTPUTS = 6
CELL_PX = 4
TYPICAL_SIDE_PX = 14.0
LOWEST_SCORE = 0.02
_SAME_BACILLUS_IOU = 0.5
_EDGE_PX, _SCORE_AT_EDGE = 10, 0.4
_CLUMP_LOGIT = -1.1  # a chance of a quarter
_CLUMP_SIDE_PX = 24
_CLUMP_WINDOW = np.ones((7, 7), np.uint8)
_REACH = 2  # cells; no cell farther away answers for the same bacillus
_NEIGHBOURS = np.mgrid[-_REACH : _REACH + 1, -_REACH : _REACH + 1].reshape(2, 1, -1)

Floats = NDArray[np.float32]


def find_bacilli(
    grid: Floats, size: tuple[int, int], min_score: float
) -> tuple[Floats, NDArray[np.float64]]:
    """Boxes (xmin, ymin, xmax, ymax) and scores in a view of `size`, which is width and height.

    No clump has ever been marked, so the network's word on them is taken only where it matters:
    they are added, at `min_score`, until the field counts as many bacilli as it has clumps.
    """
    boxes, heat = read_grid(grid)
    centres = (boxes[:, :2] + boxes[:, 2:]) / 2
    to_edge = np.minimum(centres, size - centres).min(axis=1)
    # A rod that the frame cuts shows less of itself, and may be in the next field too.
    scores = heat * np.interp(to_edge, (0, _EDGE_PX), (_SCORE_AT_EDGE, 1))
    boxes, scores = boxes[to_edge > 0], scores[to_edge > 0]
    clumps = _clump_centres(grid[1])
    clumps = clumps[(clumps < size).all(axis=1)]
    counted = boxes[scores >= min_score]
    missing = len(clumps) - len(counted)
    if missing <= 0:
        return boxes, scores
    taken = np.zeros(grid.shape[1:], np.uint8)
    taken[tuple(((counted[:, :2] + counted[:, 2:]) // (2 * CELL_PX)).astype(int).T[::-1])] = 1
    is_taken = cv2.dilate(taken, _CLUMP_WINDOW)[tuple((clumps // CELL_PX).astype(int).T[::-1])]
    clumps = clumps[is_taken == 0][:missing]
    added = np.hstack([clumps - _CLUMP_SIDE_PX / 2, clumps + _CLUMP_SIDE_PX / 2])
    return np.vstack([boxes, added]), np.append(scores, np.full(len(added), min_score))


def _clump_centres(logits: Floats) -> Floats:
    """Surest first."""
    rows, columns = np.nonzero(
        (logits > _CLUMP_LOGIT) & (logits == cv2.dilate(logits, _CLUMP_WINDOW))
    )
    order = np.argsort(-logits[rows, columns])
    return (np.stack([columns, rows], axis=1)[order].astype(np.float32) + 0.5) * CELL_PX


def read_grid(grid: Floats) -> tuple[Floats, Floats]:
    """The boxes and scores of single bacilli.

    A cell speaks for a bacillus unless a surer neighbour draws much the same box; the neighbours
    that agree then vote on the box. All of it is local, so time grows only with the count.
    """
    heat = np.pad(1 / (1 + np.exp(-grid[0].clip(-30, 30))), _REACH)
    rows, columns = np.nonzero(heat >= LOWEST_SCORE)
    scores = heat[rows, columns]
    shape = grid[2:, rows - _REACH, columns - _REACH].T
    centres = (np.stack([columns, rows], axis=1) - _REACH + 0.5 + shape[:, :2]) * CELL_PX
    halves = np.exp(shape[:, 2:].clip(-3, 3)) * TYPICAL_SIDE_PX / 2
    boxes = np.hstack([centres - halves, centres + halves]).astype(np.float32)

    own = np.arange(len(boxes))[:, None]
    index = np.full(heat.shape, -1, np.int32)
    index[rows, columns] = own[:, 0]
    near = index[rows[:, None] + _NEIGHBOURS[0], columns[:, None] + _NEIGHBOURS[1]]
    agree = (near >= 0) & (_overlap(boxes[:, None], boxes[near]) > _SAME_BACILLUS_IOU)
    votes = np.where(agree, scores[near], 0)
    surer = (votes > scores[:, None]) | ((votes == scores[:, None]) & (near < own))
    kept = ~surer.any(axis=1)
    votes = votes[kept]
    voted = np.einsum("nk,nkc->nc", votes, boxes[near[kept]]) / votes.sum(axis=1, keepdims=True)
    return voted, scores[kept]


def _overlap(a: Floats, b: Floats) -> Floats:
    width = np.minimum(a[..., 2], b[..., 2]) - np.maximum(a[..., 0], b[..., 0])
    height = np.minimum(a[..., 3], b[..., 3]) - np.maximum(a[..., 1], b[..., 1])
    shared = width.clip(0) * height.clip(0)
    areas = sum((box[..., 2] - box[..., 0]) * (box[..., 3] - box[..., 1]) for box in (a, b))
    ratio: Floats = shared / (areas - shared)
    return ratio
