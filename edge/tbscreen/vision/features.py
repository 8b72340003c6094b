"""What the first two SVMs see: 44 invariant features, and the object's pixels turned upright."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from tbscreen.vision.segmentation import PATCH_PX, PEAK, UM_PER_PX, Floats, Indices, Objects

FEATURES = 44
LOG_ELONGATION = 2  # the column with the major axis over the minor
LOG_CONTRAST = 34  # the column with the green maximum over the noise
ALIGNED_SHAPE = (12, 26)
_MARGIN = np.ones((7, 7), np.uint8)

_BOUNDARY_POINTS = 32
_HARMONICS = np.array([1, -1, 2, -2, 3, -3, 4, -4, 5])
_FOURIER = np.exp(
    -2j * np.pi * np.outer(np.arange(_BOUNDARY_POINTS), _HARMONICS) / _BOUNDARY_POINTS
).astype(np.complex64)

# The weights whose moments the colour invariants use, as products of bands (3 is no band).
_ONE, _R, _G, _B, _RR, _GG, _BB, _RG, _GB, _BR = range(10)
_FACTORS = np.array([[3, 0, 1, 2, 0, 1, 2, 0, 1, 2], [3, 3, 3, 3, 0, 1, 2, 1, 2, 0]])
_GREY_FACTORS = np.array([[1, 0, 0], [1, 1, 0]])
_GREY_WEIGHTS = np.array([0, 1, 1, 1, 2, 2, 2, 2, 2, 2])
_PAIRS = ((_R, _G, _RG, _RR, _GG), (_G, _B, _GB, _GG, _BB), (_B, _R, _BR, _BB, _RR))
_RATIOS = np.array([t for a, b, ab, aa, _ in _PAIRS for t in ((aa, a, a), (ab, a, b))]).T
_TRIANGLES = np.array(
    [t for a, b, ab, aa, bb in _PAIRS for t in ((a, aa), (a, b), (a, ab), (b, ab), (a, bb))]
).T


@dataclass(frozen=True, slots=True)
class Pose:
    """Each object's centre within its patch and its direction, from its moments."""

    x: Floats
    y: Floats
    angle: Floats


class LevelView:
    """A grid of points centred on each object and turned to lie along it."""

    def __init__(self, shape: tuple[int, int], step_px: float) -> None:
        self.shape = shape
        cells = np.indices(shape).reshape(2, -1).T - (np.array(shape) - 1) / 2
        self.across, self.along = (cells.T * step_px).astype(np.float32)
        self._grid = np.array([self.along, self.across, np.ones_like(self.along)])

    def sample(
        self, strip: NDArray[np.uint8], objects: Objects, pose: Pose, chosen: Indices
    ) -> NDArray[np.uint8]:
        """One row of brightness for each chosen object."""
        cos, sin = np.cos(pose.angle[chosen]), np.sin(pose.angle[chosen])
        turns = np.array([[cos, -sin, pose.x[chosen]], [sin, cos, pose.y[chosen]]])
        # One small product for each object: a large one wakes BLAS's threads, which then spin.
        x, y = points = np.empty((2, len(chosen), len(self.along)), np.float32)
        np.matmul(turns.transpose(2, 0, 1).copy(), self._grid, out=points.swapaxes(0, 1))
        np.clip(x, 0, PATCH_PX - 1, out=x)
        x += (objects.patches[chosen, None] * PATCH_PX).astype(np.float32)
        return np.asarray(cv2.remap(strip, x, y, cv2.INTER_LINEAR), np.uint8)


_ALIGNED = LevelView(ALIGNED_SHAPE, 1.2)
_LOPSIDEDNESS = np.column_stack([_ALIGNED.along**3, _ALIGNED.along**2 * _ALIGNED.across])


def invariant_features(objects: Objects) -> tuple[Floats, Pose]:
    """Axes (3), size (3), colour-moment invariants (21), brightness (9) and boundary shape (8)."""
    areas = objects.areas_px
    area = areas.astype(np.float32)
    # Measuring from the patch's middle keeps float32 sums exact enough.
    x, y, green = (
        objects.x - PATCH_PX / 2,
        objects.y - PATCH_PX / 2,
        objects.bands[len(objects.bands) // 2],
    )
    terms = np.array([x, y, x * x, y * y, x * y]) * green
    mx, my, xx, yy, xy = np.add.reduceat(terms, objects.starts, axis=1) / np.add.reduceat(
        green, objects.starts
    )
    xx, yy, xy = xx - mx * mx, yy - my * my, xy - mx * my
    gap = np.hypot((xx - yy) / 2, xy)
    major, minor = (4 * UM_PER_PX * np.sqrt((xx + yy) / 2 + way * gap + 1 / 12) for way in (1, -1))
    perimeter, descriptors = _boundaries(objects)
    area_um2 = area * UM_PER_PX**2

    mean = np.add.reduceat(objects.bands, objects.starts, axis=1) / area
    power = np.add.reduceat(objects.bands**2, objects.starts, axis=1) / area
    deviation = np.sqrt(np.maximum(power - mean**2, 0))
    brightest = np.maximum.reduceat(objects.bands, objects.starts, axis=1)

    features = np.empty((FEATURES, len(objects)), np.float32)
    features[:6] = np.log([major, minor, major / minor, perimeter, area_um2, perimeter / area_um2])
    features[6:27] = colour_invariants(x, y, objects.bands, objects.starts)
    features[27:30], features[30:33] = mean, deviation
    features[33:36] = np.log(brightest * objects.contrast)
    features[36:] = descriptors.T
    pose = Pose(mx + PATCH_PX / 2, my + PATCH_PX / 2, np.arctan2(2 * xy, xx - yy) / 2)
    return np.ascontiguousarray(features.T), pose


def colour_invariants(x: Floats, y: Floats, bands: Floats, starts: Indices) -> Floats:
    """The 21 GPD invariants of Mindru et al. (2004), one column for each object.

    They do not change under an affine warp, nor when a band is scaled. A single band stands for
    three equal ones. The triangles' signs are dropped, since a mirrored rod is still a rod.
    """
    is_grey = len(bands) == 1
    first, second = _GREY_FACTORS if is_grey else _FACTORS
    factors = np.vstack([bands, np.ones_like(x)])
    weights = factors[first] * factors[second]
    moments = np.add.reduceat(np.array([weights, weights * x, weights * y]), starts, axis=2)
    total, x_total, y_total = moments[:, _GREY_WEIGHTS] if is_grey else moments
    ratios = total[_RATIOS[0]] * total[_ONE] / (total[_RATIOS[1]] * total[_RATIOS[2]])
    dx, dy = (centre - centre[_ONE] for centre in (x_total / total, y_total / total))
    a, b = _TRIANGLES
    triangles = np.sqrt(np.abs(dx[a] * dy[b] - dx[b] * dy[a]) / (2 * total[_ONE]))
    return np.vstack([np.log(ratios), triangles])


def _boundaries(objects: Objects) -> tuple[Floats, Floats]:
    """Each outline's length in µm, and 8 Fourier magnitudes relative to the first."""
    contours = cv2.findContours(objects.mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]
    points = np.concatenate(contours).astype(np.float32).view(np.complex64).ravel()
    lengths = np.fromiter(map(len, contours), np.intp, len(contours))
    starts = np.cumsum(lengths) - lengths
    # Every patch holds exactly one outline.
    wanted = np.argsort(points.real[starts])[objects.patches]
    starts, lengths = starts[wanted, None], lengths[wanted, None]
    at = lengths * np.arange(_BOUNDARY_POINTS + 1)
    before, part = at // _BOUNDARY_POINTS, (at % _BOUNDARY_POINTS).astype(np.float32)
    outline = points[starts + before % lengths]
    outline += (points[starts + (before + 1) % lengths] - outline) * (part / _BOUNDARY_POINTS)
    perimeter = np.abs(np.diff(outline)).sum(axis=1) * UM_PER_PX
    spectrum = np.abs((outline[:, None, 1:] - outline[:, None, :1]) @ _FOURIER)[:, 0]
    # OpenCV traces outlines anticlockwise on the screen, which makes -1 the leading harmonic.
    leading = np.maximum(spectrum[:, 1:2], 1e-3)
    return perimeter, np.delete(spectrum, 1, axis=1) / leading


def aligned_pixels(objects: Objects, pose: Pose, chosen: Indices) -> Floats:
    """The chosen objects masked, centred, laid level and mirrored to a standard side.

    The mask has a margin of 0.75 µm, since how an object fades tells much about it.
    """
    masked = objects.strip * np.asarray(cv2.dilate(objects.mask, _MARGIN), np.uint8)
    pixels = _ALIGNED.sample(masked, objects, pose, chosen) * np.float32(1 / PEAK)
    reverse, turn_over = (pixels @ _LOPSIDEDNESS < 0).T
    pictures = pixels.reshape(-1, *ALIGNED_SHAPE)
    pictures[reverse] = pictures[reverse, :, ::-1]
    pictures[turn_over] = pictures[turn_over, ::-1]
    return np.asarray(pixels, np.float32)
