"""Clumps of fuchsin-stained bacilli.

People who mark single bacilli pass over clumps, so a network learns them as background. They are
found here by colour and shape instead, on a view with pixels of about a quarter of a micrometre.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

_LOG = np.log(np.arange(256, dtype=np.float32) + 8)
_BACKGROUND_PX = (31, 31)
_LEAST_PINK = 0.16  # log of red over green, above its surroundings
_LEAST_PEAK = 0.25
_AREA_PX = (45, 900)
_MOST_RED_LOST = 0.3  # of the green lost; dye crystals and blood are dark in every band
_NUCLEUS = -0.5  # in red; a lens draws a pink fringe round anything so dark
_MOST_ROUND = 0.45  # the share of its enclosing circle that it fills
_MOST_HALF_WIDTH_PX = 5.5


def clumps_to_add(pixels: NDArray[np.uint8], counted: NDArray[np.float32]) -> NDArray[np.float32]:
    """Enough clumps, beside the `counted` boxes, that a field has a bacillus for each clump.

    No marked clumps exist to prove the rule, so it is heeded only where single bacilli are few.
    """
    clumps = find_clumps(pixels)
    missing = len(clumps) - len(counted)
    if missing <= 0:
        return clumps[:0]
    taken = np.zeros(pixels.shape[:2], bool)
    x, y = ((counted[:, :2] + counted[:, 2:]) / 2).astype(int).T
    taken[y, x] = True
    free = [
        not taken[top:bottom, left:right].any() for left, top, right, bottom in clumps.astype(int)
    ]
    return clumps[free][:missing]


def find_clumps(pixels: NDArray[np.uint8]) -> NDArray[np.float32]:
    """The boxes of pink shapes too heavy for one rod, but neither round nor broad."""
    green, red = (cv2.LUT(cv2.extractChannel(pixels, band), _LOG) for band in (1, 2))
    green, red = (band - cv2.blur(band, _BACKGROUND_PX) for band in (green, red))
    pink = np.minimum(red - green, -1.2 * green)
    outlines, _ = cv2.findContours(
        (pink > _LEAST_PINK).view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE
    )
    boxes = []
    for outline in outlines:
        area = cv2.contourArea(outline) + cv2.arcLength(outline, True) / 2
        if not _AREA_PX[0] <= area <= _AREA_PX[1]:
            continue
        x, y, width, height = cv2.boundingRect(outline)
        place = np.s_[y : y + height, x : x + width]
        shape = np.zeros((height + 2, width + 2), np.uint8)
        cv2.drawContours(shape, [outline], 0, (1,), cv2.FILLED, offset=(1 - x, 1 - y))
        inside = shape[1:-1, 1:-1] > 0
        if (
            pink[place][inside].max() >= _LEAST_PEAK
            and red[place][inside].mean() >= _MOST_RED_LOST * green[place][inside].mean()
            and red[max(y - 3, 0) : y + height + 3, max(x - 3, 0) : x + width + 3].min() > _NUCLEUS
            and area <= _MOST_ROUND * np.pi * (cv2.minEnclosingCircle(outline)[1] + 0.5) ** 2
            and cv2.distanceTransform(shape, cv2.DIST_L2, 3).max() <= _MOST_HALF_WIDTH_PX
        ):
            boxes.append((x, y, x + width, y + height))
    return np.array(boxes, np.float32).reshape(-1, 4)
