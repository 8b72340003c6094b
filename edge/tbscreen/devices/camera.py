"""What every camera offers."""

from typing import Protocol

import cv2

from tbscreen.vision.detector import Frame

PREVIEW_WIDTH = 640


class Camera(Protocol):
    """Call from one thread at a time. A failure is a CameraError."""

    @property
    def description(self) -> str:
        """The camera and its settings, as stored with each scan."""

    def look(self, *, fresh: bool = False) -> Frame:
        """Wait for an exposure, and return all of it at about PREVIEW_WIDTH pixels across.

        With `fresh`, the exposure begins after this call.
        """

    def frame(self) -> Frame:
        """The exposure that `look` last returned, at full size. The caller may keep it."""

    def close(self) -> None: ...


def preview_of(frame: Frame) -> Frame:
    """Shrink by a whole factor, for which OpenCV's averaging is several times quicker."""
    factor = max(1, round(frame.shape[1] / PREVIEW_WIDTH))
    height, width = frame.shape[0] // factor, frame.shape[1] // factor
    whole = frame[: height * factor, : width * factor]
    return cv2.resize(whole, (width, height), interpolation=cv2.INTER_AREA)
