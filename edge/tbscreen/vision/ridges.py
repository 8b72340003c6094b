"""What the third SVM sees: how an object's brightness slopes and bends, level by level.

A bacillus is a ridge of one width and height that ends abruptly. Debris with the same outline has
a peak, a haze or a broader crest. Pooling by brightness makes that plain on curved rods too.
"""

import numpy as np
from numpy.typing import NDArray

from tbscreen.vision.features import LevelView, Pose
from tbscreen.vision.segmentation import PEAK, Floats, Indices, Objects

_VIEW = LevelView((18, 28), 1.25)
_WIDTH = _VIEW.shape[1]
_LEVELS = np.array([0, 0.07, 0.17, 0.3, 0.45, 0.62, 0.8, 0.95, 1.15]) * PEAK
_MEASURES = 8
_BATCH = 32  # keeps the maps within the processor's cache
RIDGE_FEATURES = _MEASURES * (len(_LEVELS) - 1)
# Each brightness is shared between the two nearest levels. The background belongs to none.
_SHARES = np.array(
    [np.interp(np.arange(256), _LEVELS, level) for level in np.eye(len(_LEVELS))[1:]], np.float32
).T.copy()
_NEARNESS = np.exp(-((_VIEW.along / 16) ** 4) - (_VIEW.across / 10) ** 4).reshape(_VIEW.shape)
_NEARNESS = np.pad(_NEARNESS[1:-1, 1:-1], 1).ravel()  # the rim has no neighbours to differ from
_INSIDE = slice(_WIDTH, -_WIDTH)


def ridge_features(objects: Objects, pose: Pose, chosen: Indices) -> Floats:
    """For each level: its area, and the means of two slopes and five curvatures there."""
    views = _VIEW.sample(objects.strip, objects, pose, chosen)
    return np.vstack([_pooled(views[at : at + _BATCH]) for at in range(0, len(views), _BATCH)])


def _pooled(views: NDArray[np.uint8]) -> Floats:
    # The views lie end to end, so that each step is one pass over contiguous memory.
    margin = _WIDTH + 1
    padded = np.zeros(views.size + 2 * margin, np.float32)
    padded[margin:-margin] = views.ravel()

    def shifted(step: int) -> Floats:
        return padded[margin + step :][: views.size]

    twice = 2 * shifted(0)
    dx, dy = shifted(1) - shifted(-1), shifted(_WIDTH) - shifted(-_WIDTH)
    xx, yy = shifted(1) + shifted(-1) - twice, shifted(_WIDTH) + shifted(-_WIDTH) - twice
    xy = shifted(margin) + shifted(-margin) - shifted(_WIDTH - 1) - shifted(1 - _WIDTH)
    total, gap = xx + yy, np.sqrt(np.square(xx - yy) + np.square(xy) / 4)

    maps = np.empty((_MEASURES, views.size), np.float32)
    maps[0], maps[1] = 1, xx
    np.sqrt(dx * dx + dy * dy, out=maps[2])
    np.abs(dx, out=maps[3])
    np.subtract(total, gap, out=maps[4])  # twice the Hessian's eigenvalues
    np.add(total, gap, out=maps[5])
    np.abs(maps[4:6], out=maps[6:])
    by_object = maps.reshape(_MEASURES, *views.shape)
    by_object *= _NEARNESS
    pooled = by_object[..., _INSIDE].swapaxes(0, 1) @ _SHARES.take(views[:, _INSIDE], axis=0)
    pooled[:, 1:] /= PEAK * (pooled[:, :1] + 1)
    pooled[:, 0] = np.log(pooled[:, 0] + 2)
    return np.asarray(pooled.reshape(len(views), RIDGE_FEATURES), np.float32)
