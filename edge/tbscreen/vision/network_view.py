"""A frame as the detection network sees it: at the network's pixel size, evenly exposed."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from tbscreen.bundle.manifest import Stain
from tbscreen.core.errors import BadInput
from tbscreen.vision.detector import Frame

MAX_VIEW_PIXELS = 40_000_000  # over 2 mm²
WHITE = 235  # where a bright field's brightest glass is put
GLOW = 24  # where a fluorescent field's background is put


@dataclass(frozen=True, slots=True)
class View:
    pixels: Frame  # (height, width) or (height, width, 3), still in the camera's counts
    to_frame: NDArray[np.float32]  # multiplies a box in these pixels into the frame's


def rescale(frame: Frame, frame_um_per_px: float, um_per_px: float) -> View:
    pixels, shrink, halved = frame, um_per_px / frame_um_per_px, 1
    if frame.shape[0] * frame.shape[1] > MAX_VIEW_PIXELS * shrink**2:
        raise BadInput(
            f"At {frame_um_per_px:g} µm a pixel this frame is larger than any microscope field. "
            "Check the pixel size, or cut the picture into fields."
        )
    # Halving is vectorised, and gives the same bits on ARM and x86.
    while shrink > 1.99 and min(pixels.shape[:2]) >= 2:
        height, width = (side // 2 for side in pixels.shape[:2])
        pixels = cv2.resize(
            pixels[: 2 * height, : 2 * width], (width, height), None, 0, 0, cv2.INTER_AREA
        )
        shrink, halved = shrink / 2, halved * 2
    before = np.array(pixels.shape[1::-1])
    after = np.maximum(np.round(before / shrink), 1).astype(int)
    if (after != before).any():
        method = cv2.INTER_AREA if shrink > 1.4 else cv2.INTER_CUBIC
        pixels = cv2.resize(pixels, tuple(after), interpolation=method)
    pixels = pixels[..., :3] if pixels.ndim == 3 else pixels
    return View(pixels, np.tile(halved * before / after, 2).astype(np.float32))


def expose(pixels: Frame, stain: Stain) -> NDArray[np.uint8]:
    """Eight bits at a standard exposure: three bands for Ziehl-Neelsen, one for auramine."""
    if stain == "zn":
        gain = WHITE / max(float(np.percentile(pixels[::4, ::4].max(axis=2), 99)), 1)
    else:
        pixels = pixels if pixels.ndim == 2 else pixels[..., 1]
        gain = GLOW / max(float(np.percentile(pixels[::4, ::4], 75)), 1)
    return np.atleast_3d(cv2.convertScaleAbs(pixels, alpha=gain)).astype(np.uint8, copy=False)
