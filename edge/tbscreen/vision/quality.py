"""The quality gate for fluorescence: which part of a frame counts, and whether any does.

Clean area is evidence only if a bacillus would have been seen there, so a frame has to show
enough light and some objects in sharp focus.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from tbscreen.core.refusal import Refusal
from tbscreen.vision.candidates import Survey, background_spread
from tbscreen.vision.detector import Frame
from tbscreen.vision.segmentation import Spots

Blocks = NDArray[np.bool_]

WIDEST_UM = 1.33  # when points of light are wider than this, most bacilli are missed
_BLACK, _DARK, _DIM = 1, 4, 7  # background levels, in the counts of an 8-bit camera
_WELL_EXPOSED = 20
_CLEAR_CONTRAST, _CLEAR_SPREADS = 6, 12
_SHARP_IN_DIM_PER_MM2 = 80
_CROWD = 8  # this many bacilli prove a frame readable, whatever else is wrong with it
_SQUARE = np.ones((5, 5), np.uint8)


@dataclass(frozen=True, slots=True)
class Lighting:
    lit: Blocks  # inside the field stop
    usable: Blocks  # and neither black nor saturated
    area_mm2: float
    level: float  # the typical background, in camera counts
    spread: float
    count: float  # camera counts in one count of an 8-bit camera
    glare: float  # the share of the lit area that is saturated
    is_washed_out: bool  # so bright that bacilli would clip into blobs
    narrowest_um: float  # a finer spot is a fault of the sensor, and says nothing of focus
    reason: Refusal | None  # set when the frame is not worth searching


def assess_lighting(survey: Survey) -> Lighting:
    background = survey.background
    lit = _inside_field_stop(background)
    inside = background[lit]
    sample = np.sort(inside[:: 1 + len(inside) // 1500], kind="stable")  # a radix sort
    level = float(sample[len(sample) // 2])
    full = 255 if background.itemsize == 1 else full_scale(int(survey.green[::2].max()))
    # A 16-bit camera seldom fills its range, so its exposure is judged on 12 bits at most.
    count = min(full, 4095) / 255
    saturated = background >= 0.94 * full
    glare = np.count_nonzero(saturated & lit) / len(inside)
    usable = lit & ~saturated
    if level >= _DARK * count:
        usable &= background > _BLACK * count
    excess = survey.sample(usable if usable.any() else lit)
    spread = background_spread(excess)
    reason = None
    if level > 0.15 * full and glare < 0.9 and _is_brightfield(survey, usable, excess, spread):
        reason = Refusal.WRONG_STAIN
    elif glare > 0.5:
        reason = Refusal.SATURATED if glare > 0.9 else Refusal.SMEAR_EDGE
    area_mm2 = survey.area_mm2 * int(np.count_nonzero(usable)) / usable.size
    is_washed_out = level > 0.4 * full and background.itemsize == 1
    narrowest_um = max(0.76, 1.7 * survey.um_per_px)
    return Lighting(
        lit, usable, area_mm2, level, spread, count, glare, is_washed_out, narrowest_um, reason
    )


def focus_of(lighting: Lighting, spots: Spots) -> float:
    """The bright spots' height over the background's level; defocus lowers it."""
    peaks = spots.peaks[spots.widths_um > lighting.narrowest_um].astype(np.float64)
    # The fourth power lets the strongest lead: a defocused ring breaks into many weak spots.
    height = math.pow(float((peaks**4).sum()) + lighting.spread**4, 0.25)
    return height / max(lighting.level, lighting.count)


def refusal_of(lighting: Lighting, spots: Spots, bacilli: int, widest_um: float) -> Refusal | None:
    """`widest_um` is the width of a point of light at which bacilli begin to be missed."""
    is_clear = (spots.contrast > _CLEAR_CONTRAST) & (spots.peaks > _CLEAR_SPREADS * lighting.spread)
    is_clear &= spots.widths_um > lighting.narrowest_um
    is_sharp = is_clear & (spots.widths_um <= widest_um)
    clear, sharp = np.count_nonzero(is_clear), np.count_nonzero(is_sharp)
    level = lighting.level / lighting.count
    if level < _DIM:
        # Some cameras subtract the background, so bright objects prove the exposure too.
        exposed = sharp and np.median(spots.peaks[is_sharp]) >= _WELL_EXPOSED * lighting.count
        plenty = sharp >= _SHARP_IN_DIM_PER_MM2 * lighting.area_mm2
        if not ((exposed and bacilli) or (plenty and (exposed or level >= _DARK))):
            return Refusal.DARK
    if bacilli >= _CROWD:
        return None
    if lighting.glare > 0.03:
        return Refusal.SMEAR_EDGE
    if lighting.is_washed_out:
        return Refusal.SATURATED
    if (clear >= 3 and sharp < 0.2 * clear) or _is_soft(spots, is_clear, widest_um):
        return Refusal.BLURRED
    if sharp < 3 and not bacilli:
        return Refusal.BLURRED if clear - sharp >= 3 else Refusal.EMPTY
    return None


def _is_soft(spots: Spots, is_clear: NDArray[np.bool_], widest_um: float) -> bool:
    """Whether clearly under half the small spots are sharp; large ones are broad anyway."""
    is_small = is_clear & (spots.widths_um <= 1.5 * widest_um)
    # A faint spot's width is mostly noise, so it has less say.
    votes = np.minimum(spots.contrast[is_small], 25)
    chance = 0.6 * math.sqrt(votes @ votes)
    return bool(votes @ (spots.widths_um[is_small] <= widest_um) < 0.5 * votes.sum() - chance)


def full_scale(brightest: int) -> int:
    return next(2**bits - 1 for bits in (8, 10, 12, 14, 16) if brightest < 2**bits)


def _is_brightfield(
    survey: Survey, usable: Blocks, excess: NDArray[np.float32], spread: float
) -> bool:
    """Its marked details are dark, or it has few bright ones and a colour that is not green."""
    dark, bright = (np.square(excess[way * excess > 3 * spread]).sum() for way in (-1, 1))
    if survey.frame.ndim == 3 and bright <= 2 * dark:
        step = 4 * survey.cell_px
        pixels = survey.frame[::step, ::step][: len(usable), : usable.shape[1]]
        blue, green, red, _ = cv2.mean(pixels, usable.view(np.uint8))
        if green > blue and red < 0.5 * green:
            return False
        if max(blue, red) > 1.03 * green and min(blue, red) > 0.5 * green:
            return True
    return bool(dark > 1.5 * bright and dark > 0.03 * len(excess) * max(spread, 1) ** 2)


def _inside_field_stop(background: Frame) -> Blocks:
    """The convex lit region if the corners are dark, less its rim; otherwise everything."""
    height, width = background.shape
    everything = np.ones((height, width), bool)
    if min(height, width) < 16:
        return everything
    middle = np.sort(background[height // 3 : -height // 3 : 2, width // 3 : -width // 3 : 2], None)
    level = float(middle[len(middle) * 3 // 4])
    corners = np.sort(background[[1, 1, -2, -2], [1, -2, 1, -2]])
    outside = float(corners[2])
    if outside >= 0.4 * level:
        return everything
    bright = (background > outside + 0.3 * (level - outside)).view(np.uint8)
    points = cv2.findNonZero(cv2.morphologyEx(bright, cv2.MORPH_OPEN, _SQUARE))
    if points is None:
        return everything
    hull = cv2.fillConvexPoly(np.zeros_like(bright), cv2.convexHull(points), (1,))
    lit: Blocks = cv2.erode(hull, _SQUARE[:3, :3]).view(bool)
    return lit if lit.any() else everything
