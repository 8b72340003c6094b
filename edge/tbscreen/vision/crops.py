"""The small picture of each detection that is stored, reviewed and learnt from."""

import cv2
import numpy as np

from tbscreen.bundle.manifest import Stain
from tbscreen.vision.detector import Box, Frame

CROP_PX = 64
CROP_UM = 16.0
CROP_UM_PER_PX = CROP_UM / CROP_PX
_JPEG = (cv2.IMWRITE_JPEG_QUALITY, 80, cv2.IMWRITE_JPEG_OPTIMIZE, 1)
_BACKGROUND_SHOWN, _PEAK_SHOWN, _GLASS_SHOWN = 32, 240, 230
_LEAST_SPAN = 24  # camera counts; stretching less than this shows noise and fills the file


def encode_crop(frame: Frame, box: Box, um_per_px: float, stain: Stain) -> bytes:
    """A JPEG centred on `box`. Brightness is mapped linearly, alike in every band."""
    xmin, ymin, xmax, ymax = box
    side = max(2, round(CROP_UM / um_per_px))
    left, top = (xmin + xmax - side) // 2, (ymin + ymax - side) // 2
    inside = frame[max(top, 0) : top + side, max(left, 0) : left + side]
    above, before = max(-top, 0), max(-left, 0)
    below, after = side - above - inside.shape[0], side - before - inside.shape[1]
    # Padding with the background's level, since a mirror would invent a second rod.
    sample = inside[:: 1 + side // 12, :: 1 + side // 12]
    sample = np.sort(sample.reshape(sample.shape[0] * sample.shape[1], -1), axis=0)
    background = sample[len(sample) // 2].tolist()
    crop = cv2.copyMakeBorder(
        inside, above, below, before, after, cv2.BORDER_CONSTANT, value=background
    )
    method = cv2.INTER_AREA if side > CROP_PX else cv2.INTER_CUBIC
    crop = cv2.resize(crop, (CROP_PX, CROP_PX), interpolation=method)
    if stain == "zn":
        gain, offset = _GLASS_SHOWN / max(int(sample[-1].max()), 1), 0.0
    else:
        middle = crop[CROP_PX * 3 // 8 : CROP_PX * 5 // 8, CROP_PX * 3 // 8 : CROP_PX * 5 // 8]
        span = int(cv2.medianBlur(middle, 3).max()) - max(background)
        gain = (_PEAK_SHOWN - _BACKGROUND_SHOWN) / max(span, _LEAST_SPAN)
        offset = _BACKGROUND_SHOWN - gain * max(background)
    shown = cv2.addWeighted(crop, gain, crop, 0, offset, dtype=cv2.CV_8U)
    return cv2.imencode(".jpg", shown, _JPEG)[1].tobytes()
