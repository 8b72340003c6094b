"""The cascade's preprocessor: one coarse pass over the frame that finds its bright spots."""

import math
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from tbscreen.vision.detector import Frame
from tbscreen.vision.repeats import MAP_SIDE

_CELL_UM = 1.0
_FINEST_UM_PER_PX = 0.14  # finer pixels add work and no detail
_SPREADS_ABOVE_BACKGROUND = 5.5
_ROUNDING_VARIANCE = 0.25  # of the cells and their background, both in whole counts
_LEAST_SPREAD = 0.4


@dataclass(frozen=True, slots=True)
class Survey:
    """A frame in cells of about 1 µm. Valid until the preprocessor sees its next frame."""

    frame: Frame  # binned, if its pixels were needlessly fine
    green: Frame
    um_per_px: float  # of `frame` and `green`
    binning: int
    cell_px: int
    excess: NDArray[Any]  # each cell's brightness above the background, signed
    overview: Frame  # small enough for a fingerprint
    background: Frame  # in blocks of 4 x 4 cells, without small objects

    @property
    def area_mm2(self) -> float:
        return self.excess.size * (self.cell_px * self.um_per_px) ** 2 / 1e6

    def sample(self, blocks: NDArray[np.bool_]) -> NDArray[np.float32]:
        """The excess of one cell in each chosen block."""
        return np.asarray(self.excess[3::4, 3::4][blocks], np.float32)


def halved(image: Frame, into: Frame | None = None) -> Frame:
    height, width = image.shape[0] // 2, image.shape[1] // 2
    even = image[: 2 * height, : 2 * width]
    return cv2.resize(even, (width, height), into, interpolation=cv2.INTER_AREA)


class Preprocessor:
    """Keeps its frame-sized buffers from one frame to the next."""

    def __init__(self, um_per_px: float) -> None:
        self._binnings = max(0, math.ceil(math.log2(_FINEST_UM_PER_PX / um_per_px)))
        self._um_per_px = um_per_px * 2**self._binnings
        self._halvings = max(0, round(math.log2(_CELL_UM / self._um_per_px)))
        self._buffers: dict[str, NDArray[Any]] = {}

    def survey(self, frame: Frame) -> Survey:
        for _ in range(self._binnings):
            frame = halved(frame)
        green = frame
        if frame.ndim == 3:
            green = cv2.extractChannel(
                frame, 1, self._buffer("green", frame.shape[:2], frame.dtype)
            )
        cell_px = 2**self._halvings
        height, width = (side - side % cell_px for side in green.shape)
        # The darker of two neighbouring pixels is never a hot one.
        cells = self._buffer("cool", (height, width), green.dtype)
        cv2.min(green[: height - 1, :width], green[1:height, :width], cells[:-1])
        cells[-1] = cells[-2]
        for step in range(self._halvings):
            shape = (cells.shape[0] // 2, cells.shape[1] // 2)
            cells = halved(cells, self._buffer(f"half {step}", shape, green.dtype))
        pairs = halved(cells)
        level = cv2.medianBlur(pairs, 5)
        under = cv2.resize(
            level, cells.shape[::-1], self._buffer("under", cells.shape, green.dtype)
        )
        depth, signed = (cv2.CV_16S, np.int16) if green.itemsize == 1 else (cv2.CV_32S, np.int32)
        excess = cv2.subtract(
            cells, under, self._buffer("excess", cells.shape, signed), dtype=depth
        )
        overview = (cells if max(cells.shape) <= 2 * MAP_SIDE else pairs).astype(np.float32)
        while max(overview.shape) > MAP_SIDE and min(overview.shape) > 1:
            overview = halved(overview)
        binning = 2**self._binnings
        return Survey(
            frame, green, self._um_per_px, binning, cell_px, excess, overview, halved(level)
        )

    def _buffer(self, name: str, shape: tuple[int, ...], dtype: Any) -> NDArray[Any]:
        buffer = self._buffers.get(name)
        if buffer is None or buffer.shape != shape or buffer.dtype != dtype:
            buffer = self._buffers[name] = np.empty(shape, dtype)
        return buffer


def background_spread(excess: NDArray[np.float32]) -> float:
    """Noise and texture, from the dark side alone so that a crowd of bacilli cannot raise it."""
    below = np.square(np.minimum(excess, 0))
    variance = 2 * float(below.mean())
    variance = 2 * float(np.minimum(below, max(9 * variance, 1)).mean())
    return math.sqrt(max(variance - _ROUNDING_VARIANCE, _LEAST_SPREAD**2))


def bright_spots(survey: Survey, lit: NDArray[np.bool_], spread: float) -> NDArray[np.intp]:
    """The cells, as flat indices, that stand out from the background and top their neighbours."""
    excess, width = survey.excess.ravel(), survey.excess.shape[1]
    cells = np.flatnonzero(excess > int(_SPREADS_ABOVE_BACKGROUND * spread))
    for steps in ((1, width), (width - 1, width + 1)):
        own = excess.take(cells)
        is_top = np.ones(len(cells), bool)
        for step in steps:
            is_top &= (own > excess.take(cells + step, mode="clip")) | (cells + step >= len(excess))
            is_top &= own >= excess.take(cells - step, mode="clip")
        cells = cells[is_top]
    rows, columns = np.divmod(cells, width)
    spots: NDArray[np.intp] = cells[
        lit[np.minimum(rows // 4, lit.shape[0] - 1), np.minimum(columns // 4, lit.shape[1] - 1)]
    ]
    return spots
