"""Measuring the pixel size from a picture of a stage micrometer."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from tbscreen.station.entry import Refused
from tbscreen.vision.detector import Frame
from tbscreen.vision.overlap import Image, grey_of

_FEWEST_LINES = 6
_FEWEST_CYCLES = 4  # across the picture; anything slower is uneven lighting
_BANDS = 48
_EVEN = 0.12  # how far a gap may differ from the usual one
_STRAIGHT = 0.04  # how far the lines may lie from an even ruling, on average, in divisions
_CLEAR = 10  # a line's depth over the noise


@dataclass(frozen=True, slots=True)
class Ruling:
    lines: int
    px_per_division: float


def find_ruling(frame: Frame) -> Ruling:
    """The longest run of evenly spaced lines, dark or bright, at any angle."""
    upright = _with_lines_upright(grey_of(frame))
    profiles = cv2.resize(upright, (upright.shape[1], _BANDS), interpolation=cv2.INTER_AREA)
    rulings = [_even_run(_line_centres(way * band)) for band in profiles for way in (1, -1)]
    # Only the band through the shortest ticks holds them all, and so it holds the most.
    best = max(filter(None, rulings), key=lambda ruling: ruling.lines, default=None)
    if best is None:
        raise Refused(
            "No evenly spaced lines were found. Centre the micrometer's scale and focus on it."
        )
    return best


def _with_lines_upright(grey: Image) -> Image:
    height, width = grey.shape
    side = max(height, width)
    detail = grey - cv2.blur(grey, (side // _FEWEST_CYCLES,) * 2)
    windowed = detail * cv2.createHanningWindow((width, height), cv2.CV_32F)
    padded_height, padded_width = (cv2.getOptimalDFTSize(length) for length in grey.shape)
    padded = np.pad(windowed, ((0, padded_height - height), (0, padded_width - width)))
    strength = cv2.magnitude(*cv2.split(cv2.dft(padded, flags=cv2.DFT_COMPLEX_OUTPUT)))
    down, across = (np.fft.fftfreq(length).astype(np.float32) for length in strength.shape)
    # Weighting by frequency lets the ticks outdo the ruler's outline and its numbers.
    column, row = cv2.minMaxLoc(strength * np.sqrt(np.hypot(down[:, None], across)))[3]
    degrees = float(np.degrees(np.arctan2(down[row], across[column])))
    turn = cv2.getRotationMatrix2D((width / 2, height / 2), degrees, 1)
    turn[:, 2] = turn[:, 2] + np.subtract(side, (width, height)) / 2
    return np.asarray(cv2.warpAffine(detail, turn, (side, side)), np.float32)


def _line_centres(profile: Image) -> NDArray[np.float64]:
    present = profile[profile != 0]  # turning the picture leaves empty corners
    if len(present) < _FEWEST_LINES:
        return np.empty(0)
    low, high = np.percentile(present, (30, 99))
    if high - low < _CLEAR * np.percentile(np.abs(np.diff(present)), 30):
        return np.empty(0)
    edges = np.flatnonzero(np.diff(profile > (low + high) / 2, prepend=False, append=False))
    return np.asarray(edges.reshape(-1, 2).mean(axis=1))


def _even_run(centres: NDArray[np.float64]) -> Ruling | None:
    if len(centres) < _FEWEST_LINES:
        return None
    gaps = np.diff(centres)
    uneven = np.flatnonzero(np.abs(gaps / np.median(gaps) - 1) > _EVEN)
    run = max(np.split(centres, uneven + 1), key=len)
    if len(run) < _FEWEST_LINES:
        return None
    numbers = np.arange(len(run))
    pitch, start = np.polyfit(numbers, run, 1)
    straight = np.abs(start + pitch * numbers - run).mean() < _STRAIGHT * pitch
    return Ruling(len(run), float(pitch)) if straight else None
