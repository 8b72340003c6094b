"""The quality gate for Ziehl-Neelsen: which part of a bright field counts, and whether any does.

It works on the network's view, whose pixels are about a quarter of a micrometre.
"""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from tbscreen.core.refusal import Refusal
from tbscreen.vision.detector import Frame
from tbscreen.vision.quality import full_scale

Blocks = NDArray[np.bool_]
Floats = NDArray[np.float32]

BLOCK_PX = 8
_DARK, _GLASS = 60, 235  # the least and the usual level of bare glass, in 8-bit counts
_OPAQUE = 0.1  # of the glass
_CLIPPED = 0.97  # of the camera's range
_LEAST_SHARE = 0.1  # of the frame inside the field stop
_MOST_GLARE = 0.2
_MOST_RED_CLIPPED = 0.5
_MOST_WHITE = 0.2  # beyond this, even an overexposed field's plain bacilli are fading
_LEAST_COVERAGE = 0.33
_LEAST_FOCUS = 0.455
_ENOUGH_BACILLI = 2
_SQUARE = np.ones((5, 5), np.uint8)


@dataclass(frozen=True, slots=True)
class Brightfield:
    lit: Blocks  # inside the field stop
    usable: Blocks  # and neither opaque nor saturated
    focus: float
    reason: Refusal | None  # set when the frame is not worth searching
    doubt: Refusal | None

    def verdict(self, bacilli: int) -> Refusal | None:
        """Finding bacilli settles a doubt, since it shows that they could be seen."""
        return self.reason or (self.doubt if bacilli < _ENOUGH_BACILLI else None)


def assess_brightfield(view: Frame) -> Brightfield:
    colour = view if view.ndim == 3 else cv2.cvtColor(view, cv2.COLOR_GRAY2BGR)
    full = 255 if view.itemsize == 1 else full_scale(int(view.max()))
    count = min(full, 4095) / 255
    blocks = _block_means(colour.astype(np.float32))
    brightness = blocks.max(axis=2)
    white = max(float(np.percentile(brightness, 99)), count)
    opaque = brightness < _OPAQUE * white
    lit = _inside_field_stop(opaque, brightness < white / 2)
    clipped = blocks >= _CLIPPED * full
    glare, red_clipped, blank = clipped[..., 1], clipped[..., 2], clipped.all(axis=2)
    overexposed = _covers(glare, lit, _MOST_GLARE) or _covers(red_clipped, lit, _MOST_RED_CLIPPED)
    # An overexposed field counts only if it shows bacilli, and then they show in its glare too.
    usable = lit & ~opaque & ~(blank if overexposed else glare)
    judged = usable if usable.any() else np.ones_like(usable)

    green = cv2.medianBlur(np.ascontiguousarray(colour[..., 1]), 3).astype(np.float32) / count
    # Texture is judged as if the glass were fully lit, unless that would only magnify noise.
    texture = _texture(green * min(_GLASS * count / white, _GLASS / _DARK), judged)
    blue, glow, red = blocks[judged].mean(axis=0)
    is_dark = white < _DARK * count
    reason = None
    if texture.emits_light or (is_dark and glow > max(1.3 * red, 1.3 * blue, 8 * count)):
        reason = Refusal.WRONG_STAIN
    elif is_dark or lit.mean() < _LEAST_SHARE:
        reason = Refusal.DARK
    elif _covers(blank, lit, _MOST_WHITE):
        reason = Refusal.SATURATED
    elif not usable.any():
        reason = Refusal.DARK
    elif np.ptp(blocks, axis=2).max() < count:
        # Without colour, fuchsin cannot be told from the counterstain.
        reason = Refusal.WRONG_STAIN if texture.coverage >= _LEAST_COVERAGE else Refusal.EMPTY
    doubt = None
    if overexposed:
        doubt = Refusal.SATURATED
    elif texture.coverage < _LEAST_COVERAGE:
        doubt = Refusal.EMPTY
    elif texture.focus < _LEAST_FOCUS:
        doubt = Refusal.BLURRED
    return Brightfield(lit, usable, texture.focus, reason, doubt)


def _covers(marked: Blocks, lit: Blocks, share: float) -> bool:
    return bool(marked[lit].sum() > share * lit.sum())


def _inside_field_stop(opaque: Blocks, dim: Blocks) -> Blocks:
    """All but broad black regions and their rims."""
    outside = np.asarray(cv2.morphologyEx(opaque.view(np.uint8), cv2.MORPH_OPEN, _SQUARE) > 0)
    if outside[[0, 0, -1, -1], [0, -1, 0, -1]].sum() >= 2:
        # Where the stop comes close to the frame's edge, only a sliver of it shows.
        outside[[0, -1]] |= dim[[0, -1]]
        outside[:, [0, -1]] |= dim[:, [0, -1]]
    return np.asarray(cv2.dilate(outside.view(np.uint8), _SQUARE) == 0)


def _block_means(image: Floats) -> Floats:
    height, width = (side // BLOCK_PX for side in image.shape[:2])
    whole = image[: height * BLOCK_PX, : width * BLOCK_PX]
    return np.asarray(cv2.resize(whole, (width, height), interpolation=cv2.INTER_AREA), np.float32)


class _Texture(NamedTuple):
    focus: float
    coverage: float  # the contrast that a quarter of the blocks reach; dust on glass covers less
    emits_light: bool


def _texture(green: Floats, judged: Blocks) -> _Texture:
    """Focus is fine detail against coarser detail where the ratio is best, as smears are thick."""
    fine, middle, coarse = (cv2.GaussianBlur(green, (0, 0), sigma) for sigma in (0.8, 1.5, 2.8))
    bands = fine - middle, middle - coarse
    narrow, broad = (cv2.blur(_block_means(band * band), (2, 2))[judged] for band in bands)
    noise = np.percentile(narrow, 5)
    # The floor keeps noise and rounding, which are all fine detail, from passing for sharpness.
    focus = np.sqrt(np.percentile((narrow - noise) / (broad + 6 * noise + 0.1), 99))
    # Stain darkens its details; fluorescence lights them up.
    third_moment = _block_means(bands[1] * bands[1] * bands[1])[judged].mean()
    emits_light = third_moment > max(3 * broad.mean() ** 1.5, 0.5)
    return _Texture(float(focus), float(np.sqrt(np.percentile(broad, 75))), bool(emits_light))
