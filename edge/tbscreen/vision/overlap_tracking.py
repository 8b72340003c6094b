"""Following the live view from frame to frame: where it is, and whether it is still and sharp."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from tbscreen.vision.detector import Frame
from tbscreen.vision.overlap import (
    CELLS_ACROSS,
    MATCH,
    Comparison,
    Image,
    Shift,
    Texture,
    compare,
    grey_of,
    level_of,
    spectrum_of,
    texture_of,
)

_STILL_CELLS = 0.35
_MOVING_MATCH = 1.5 * MATCH  # streaks of motion blur are more alike than sharp views
_FAINTEST_COARSE = 4e-3  # keeps hot pixels in an empty view from passing for sharpness
_BROAD_CHANGE = 0.15  # noise alone gives 0.02


@dataclass(frozen=True, slots=True)
class Place:
    """A view's corner, in cells. Places compare only within one unbroken track."""

    track: int
    x: float
    y: float


@dataclass(frozen=True, slots=True)
class View:
    place: Place
    texture: Texture
    quiet: bool  # no movement shows, which is also true of darkness and bare glass
    still: bool  # quiet, with texture to prove it
    likeness: float  # its score against the frame before; when still, the most that it can score
    detail: float  # peaks in focus, but compares only within one place
    sharpness: float  # anywhere, about 0.45 in focus and under 0.2 well out of it


class Tracker:
    """A quick move smears the picture and breaks the track. Coverage finds the place again."""

    def __init__(self) -> None:
        self._place = Place(0, 0.0, 0.0)
        self._before: tuple[Image, Image] | None = None

    def forget(self) -> None:
        """The slide may move unseen before the next frame."""
        self._before = None

    def follow(self, preview: Frame) -> View:
        grey = grey_of(preview)
        level = level_of(grey)
        texture = texture_of(level)
        spectrum = spectrum_of(texture)
        shift, changed = None, True
        if self._before is not None and self._before[0].shape == level.shape:
            changed = _changed_broadly(self._before[0], level)
            shift = _movement(compare(self._before[1], spectrum, level.shape), changed)
        self._before = level, spectrum
        place, focus = self._place, _focus_of(grey)
        if shift is None:
            self._place = Place(place.track + 1, 0.0, 0.0)
            return View(self._place, texture, not changed, False, 0.0, *focus)
        self._place = Place(place.track, place.x + shift.x, place.y + shift.y)
        return View(self._place, texture, _is_nil(shift), _is_nil(shift), shift.score, *focus)


def _movement(found: Comparison, changed: bool) -> Shift | None:
    in_place, elsewhere = found.in_place, found.elsewhere
    # Dust on the camera goes on matching in place while the slide streaks past.
    only_dust = changed and _is_nil(in_place)
    if in_place.score >= max(MATCH, elsewhere.score) and not only_dust:
        return in_place
    nearby = math.hypot(elsewhere.x, elsewhere.y) < CELLS_ACROSS / 2
    return elsewhere if nearby and elsewhere.score >= _MOVING_MATCH else None


def _focus_of(grey: Image) -> tuple[float, float]:
    """The fine detail that stands above the noise, and its ratio to the coarse."""
    root = cv2.sqrt(grey)
    smooth = cv2.GaussianBlur(root, (9, 9), 1.6)
    fine = cv2.absdiff(cv2.GaussianBlur(root, (5, 5), 0.7), smooth)
    noise = 1.48 * float(np.median(fine[::8, ::8]))
    fine = cv2.threshold(fine - 3 * noise, 0, 0, cv2.THRESH_TOZERO)[1]
    half = np.ascontiguousarray(smooth[::2, ::2])
    coarse = cv2.norm(half, cv2.GaussianBlur(half, (13, 13), 1.8)) / math.sqrt(half.size)
    detail, level = cv2.norm(fine) / math.sqrt(fine.size), cv2.mean(half)[0] + 1e-3
    return detail / level, detail / (coarse + _FAINTEST_COARSE * level)


def _is_nil(shift: Shift) -> bool:
    return math.hypot(shift.x, shift.y) < _STILL_CELLS


def _changed_broadly(before: Image, after: Image) -> bool:
    change = after - before
    change -= change.mean(axis=1, keepdims=True)  # a lamp's flicker brightens whole rows
    return bool(cv2.GaussianBlur(change, (0, 0), 2.0).var() > _BROAD_CHANGE * change.var())
