"""Whole-field pictures. No result rests on them, so they are the first to go from a full card."""

from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

import cv2
import numpy as np

from tbscreen.core.durable import write_durably
from tbscreen.devices.profile import PROFILE_FILE
from tbscreen.settings import write_settings
from tbscreen.station.home import Home
from tbscreen.store.scans import Scan
from tbscreen.vision.detector import Frame

_DIM_BACKGROUND_SHOWN = 56
_MOST_GAIN = 8


def picture_path(home: Home, scan: str, field_number: int) -> Path:
    """Only fields with candidates have a picture, and it may since have been dropped."""
    return home.pictures_folder / scan / f"{field_number}.jpg"


def keep_picture(home: Home, scan: str, field_number: int, frame: Frame) -> None:
    _keep(picture_path(home, scan, field_number), viewable_jpeg(frame))


def keep_field(home: Home, scan: str, field_number: int, frame: Frame) -> None:
    """Keep the frame as it was taken."""
    path = picture_path(home, scan, field_number).with_suffix(".png")
    _keep(path, cv2.imencode(".png", frame)[1].tobytes())


def copy_fields(home: Home, scan: Scan, folder: Path) -> Path | None:
    """Copy a scan's kept fields into a slide's folder, skipping those that are already there."""
    kept = sorted(picture_path(home, scan.name, 0).parent.glob("*.png"))
    if not kept:
        return None
    slide = folder / f"{quote(scan.started.specimen, safe='')}-{scan.name[:8]}"
    slide.mkdir(parents=True, exist_ok=True)
    # A guess written down would pass for a measurement, and allow a negative.
    if not scan.started.pixel_size_guessed:
        profile = {"um_per_px": scan.started.pm_per_px / 1e6}
        write_settings(slide / PROFILE_FILE, profile, mode=0o644)
    for path in kept:
        if not (slide / path.name).exists():
            write_durably(slide / path.name, path.read_bytes(), mode=0o644)
    return slide


def _keep(path: Path, content: bytes) -> None:
    draft = path.with_suffix(".part")
    with suppress(OSError):
        try:
            path.parent.parent.mkdir(mode=0o700, exist_ok=True)
            path.parent.mkdir(exist_ok=True)
            draft.write_bytes(content)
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
