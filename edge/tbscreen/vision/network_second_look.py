"""A second reading of the least certain bacilli, turned by a quarter.

The network errs a little differently in each direction, so the mean of two readings is better.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from tbscreen.vision.network_grid import CELL_PX, OUTPUTS, Floats, read_grid

_PATCH_PX = 64
_LEAST_SCORE = 0.15
_MOST_SHARE = 0.27  # of the view's pixels, which bounds the time that a crowded field takes
_CELLS = np.arange(-2, 3)  # those that answer for a bacillus, from the one at its centre
_AXIS = np.arange(_PATCH_PX) - _PATCH_PX // 2


def with_second_look(
    grid: Floats, pixels: NDArray[np.uint8], read: Callable[[NDArray[np.uint8]], Floats]
) -> Floats:
    """`read` is what gave `grid` for `pixels`."""
    height, width, bands = pixels.shape
    boxes, scores = read_grid(grid)
    most = int(_MOST_SHARE * height * width / _PATCH_PX**2)
    doubtful_first = np.argsort(scores, kind="stable")
    boxes = boxes[doubtful_first[scores[doubtful_first] >= _LEAST_SCORE][:most]]
    if not len(boxes):
        return grid
    x, y = ((boxes[:, :2] + boxes[:, 2:]) // (2 * CELL_PX)).astype(int).T[..., None, None]
    rows = (y * CELL_PX + _AXIS[:, None]).clip(0, height - 1)
    columns = (x * CELL_PX + _AXIS).clip(0, width - 1)
    strip = pixels[rows, columns].reshape(-1, _PATCH_PX, bands)

    again = np.rot90(read(np.rot90(strip)), -1, (1, 2))[[0, 2, 1, 4, 3]]
    again[1] *= -1
    side = _PATCH_PX // CELL_PX
    middle = side // 2 + _CELLS
    again = again.reshape(OUTPUTS, -1, side, side)[:, :, middle[:, None], middle]

    rows, columns = np.broadcast_arrays(y + _CELLS[:, None], x + _CELLS)
    inside = (rows >= 0) & (rows < grid.shape[1]) & (columns >= 0) & (columns < grid.shape[2])
    cells = np.s_[:, rows[inside], columns[inside]]
    both = grid.copy()
    both[cells] = (grid[cells] + again[:, inside]) / 2
    return both
