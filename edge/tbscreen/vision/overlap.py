"""How two views of a slide lie on each other, judged by their faint background texture.

Bacilli are too rare to steer by. Mucus, cells and specks are everywhere, once each is given the
same weight whatever its brightness.
"""

from dataclasses import dataclass
from functools import cache
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from tbscreen.vision.detector import Frame

Image = NDArray[np.float32]
Texture = NDArray[np.int8]  # its elements are called cells

MATCH = 14.0  # a score that unrelated views seldom reach
SURE_MATCH = 19.0
CELLS_ACROSS = 160
_UNIT = 16  # a texture's standard deviation
_THINNEST = 4  # cells of overlap
_LEAST_SHARE = 0.03
_STILL_REACH = 3  # cells over which dust on the camera matches itself


@dataclass(frozen=True, slots=True)
class Shift:
    """Where one view's corner lies in another, in cells."""

    x: float
    y: float
    score: float  # correlation times the root of the number of cells shared


@dataclass(frozen=True, slots=True)
class Comparison:
    """Dust, hot pixels and the field stop match without a shift, so that match is kept apart."""

    in_place: Shift
    elsewhere: Shift


def grey_of(preview: Frame) -> Image:
    grey = cv2.cvtColor(preview, cv2.COLOR_BGR2GRAY) if preview.ndim == 3 else preview
    return grey.astype(np.float32)


def level_of(grey: Image) -> Image:
    """Log brightness, one value a cell."""
    height = round(CELLS_ACROSS * grey.shape[0] / grey.shape[1])
    small = cv2.resize(grey, (CELLS_ACROSS, height), interpolation=cv2.INTER_AREA)
    return np.asarray(cv2.log(small + 1), np.float32)


def texture_of(level: Image) -> Texture:
    detail = _blur(level, 0.6) - _blur(level, 1.5)
    # Black beyond a field stop says nothing about the noise within it.
    lit = np.abs(detail[::2, ::2][level[::2, ::2] >= level.mean() - 1e-3])
    noise = 3 * float(np.median(lit)) + 1e-4
    detail /= np.sqrt(_blur(detail * detail, 2.0) + noise**2)
    detail = _whitened(detail)
    detail *= _UNIT / max(float(detail.std()), 0.01)
    return np.asarray(np.rint(detail).clip(-127, 127), np.int8)


def spectrum_of(texture: Texture) -> Image:
    """What `compare` takes. Padding keeps a shift from wrapping round."""
    height, width = texture.shape
    padded = np.zeros((cv2.getOptimalDFTSize(2 * height), 2 * width), np.float32)
    padded[:height, :width] = texture
    return np.asarray(cv2.dft(padded, nonzeroRows=height), np.float32)


def compare(old: Image, new: Image, shape: tuple[int, ...]) -> Comparison:
    """Where the `new` view lies in the `old`, from the spectra of two textures of `shape`."""
    sums = cv2.idft(cv2.mulSpectrums(old, new, 0, conjB=True), flags=cv2.DFT_REAL_OUTPUT)
    scores = cv2.multiply(sums, _weights(shape, sums.shape))
    steps = np.arange(-_STILL_REACH, _STILL_REACH + 1)
    near = np.ix_(steps, steps)
    row, column = np.unravel_index(scores[near].argmax(), (len(steps), len(steps)))
    in_place = _peak(scores, int(steps[column]), int(steps[row]))
    scores[near] = 0
    return Comparison(in_place, _peak(scores, *cv2.minMaxLoc(scores)[3]))


def _peak(scores: NDArray[Any], column: int, row: int) -> Shift:
    height, width = scores.shape
    top = float(scores[row, column])
    x = column + vertex(scores[row, column - 1], top, scores[row, (column + 1) % width])
    y = row + vertex(scores[row - 1, column], top, scores[(row + 1) % height, column])
    return Shift((x + width / 2) % width - width / 2, (y + height / 2) % height - height / 2, top)


def vertex(before: float, top: float, after: float) -> float:
    """The peak of the parabola through three evenly spaced values, in steps from the middle."""
    bend = 2 * top - before - after
    return min(max(float((after - before) / (2 * bend)), -0.5), 0.5) if bend > 0 else 0.0


@cache
def _weights(shape: tuple[int, ...], padded: tuple[int, ...]) -> Image:
    down, across = (
        side - np.abs(np.fft.fftfreq(length, 1 / length))
        for side, length in zip(shape, padded, strict=True)
    )
    shared = np.outer(down * (down > _THINNEST), across * (across > _THINNEST))
    weights = (shared > _LEAST_SHARE * shape[0] * shape[1]) / np.sqrt(np.maximum(shared, 1))
    return np.asarray(weights / (_UNIT**2 * padded[0] * padded[1]), np.float32)


def _whitened(detail: Image) -> Image:
    """Tone down any dominant direction, since one streak of mucus matches any other."""
    spectrum = cv2.dft(detail, flags=cv2.DFT_COMPLEX_OUTPUT)
    strength = np.fft.ifftshift(_blur(np.fft.fftshift(cv2.magnitude(*cv2.split(spectrum))), 2.0))
    usual = float(np.percentile(strength[::3, ::3], 75)) + 1e-6
    spectrum = spectrum * (usual / np.maximum(strength, usual))[..., None]
    return np.asarray(cv2.idft(spectrum, flags=cv2.DFT_REAL_OUTPUT | cv2.DFT_SCALE), np.float32)


def _blur(image: NDArray[Any], sigma: float) -> Image:
    return np.asarray(cv2.GaussianBlur(image, (0, 0), sigma), np.float32)
