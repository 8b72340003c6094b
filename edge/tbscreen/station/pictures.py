"""Whole-field pictures. They only give context, so they are the first to go from a full card."""

from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np

from tbscreen.station.home import Home
from tbscreen.vision.detector import Frame

_DIM_BACKGROUND_SHOWN = 56
_MOST_GAIN = 8


def picture_path(home: Home, scan: str, field_number: int) -> Path:
    """Only fields with candidates have a picture, and it may since have been dropped."""
    return home.folder / "pictures" / scan / f"{field_number}.jpg"


def keep_picture(home: Home, scan: str, field_number: int, frame: Frame) -> None:
    path = picture_path(home, scan, field_number)
    draft = path.with_suffix(".part")
    with suppress(OSError):
        try:
            path.parent.parent.mkdir(mode=0o700, exist_ok=True)
            path.parent.mkdir(exist_ok=True)
            draft.write_bytes(viewable_jpeg(frame))
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def background_of(frame: Frame) -> float:
    """The usual level of the brightest colour, in camera counts."""
    return float(np.median(frame[::8, ::8], axis=(0, 1)).max())


def viewable_jpeg(frame: Frame) -> bytes:
    """A fluorescence frame is nearly black as taken, so its background is raised to dark grey."""
    full = 255 if frame.itemsize == 1 else 2 ** max(8, int(frame.max()).bit_length()) - 1
    background = background_of(frame) * 255 / full
    gain = min(max(_DIM_BACKGROUND_SHOWN / max(background, 1), 1), _MOST_GAIN)
    shown = cv2.convertScaleAbs(frame, alpha=gain * 255 / full)
    return cv2.imencode(".jpg", shown, (cv2.IMWRITE_JPEG_QUALITY, 70))[1].tobytes()
