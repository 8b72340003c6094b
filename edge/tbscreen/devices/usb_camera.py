"""USB cameras through OpenCV. A read can hang, so run this inside an IsolatedCamera."""

import cv2

from tbscreen.devices.camera import preview_of
from tbscreen.devices.errors import CameraError
from tbscreen.devices.profile import CameraSettings
from tbscreen.vision.detector import Frame

_V4L2_MANUAL_EXPOSURE = 1
_V4L2_EXPOSURE_UNIT_US = 100
_BUFFERS = 2
_LARGEST = (8192, 8192)  # the driver answers with the nearest size that it has


class UsbCamera:
    def __init__(self, number: int, settings: CameraSettings) -> None:
        self._video = cv2.VideoCapture(number, cv2.CAP_V4L2)
        if not self._video.isOpened():
            raise CameraError(f"There is no USB camera {number}. Plug it in and try again.")
        width, height = settings.size or _LARGEST
        self._video.set(cv2.CAP_PROP_FOURCC, cv2.VideoWriter.fourcc(*"MJPG"))
        self._video.set(cv2.CAP_PROP_FRAME_WIDTH, width)
        self._video.set(cv2.CAP_PROP_FRAME_HEIGHT, height)
        self._video.set(cv2.CAP_PROP_BUFFERSIZE, _BUFFERS)
        self._video.set(cv2.CAP_PROP_AUTO_WB, 0)
        self._video.set(cv2.CAP_PROP_AUTOFOCUS, 0)
        fixed = self._video.set(cv2.CAP_PROP_AUTO_EXPOSURE, _V4L2_MANUAL_EXPOSURE)
        fixed &= self._video.set(
            cv2.CAP_PROP_EXPOSURE, settings.exposure_us // _V4L2_EXPOSURE_UNIT_US
        )
        self.look()
        size = self._frame.shape[1], self._frame.shape[0]
        if settings.size not in (None, size):
            self.close()
            raise CameraError(
                f"The USB camera gives {size[0]}x{size[1]} pixels, not {width}x{height}. "
                "Correct the size in the profile, then measure the pixel size again."
            )
        exposure_us = round(self._video.get(cv2.CAP_PROP_EXPOSURE)) * _V4L2_EXPOSURE_UNIT_US
        exposure = f"{exposure_us}us" if fixed else "automatic exposure"
        self.description = f"usb {number} {size[0]}x{size[1]} {exposure}"

    def look(self, *, fresh: bool = False) -> Frame:
        # Each buffer may hold an old exposure, and one more may be under way.
        for _ in range(_BUFFERS + 1 if fresh else 0):
            self._video.grab()
        received, self._frame = self._video.read()
        if not received:
            raise CameraError("The USB camera has stopped sending pictures. Plug it in again.")
        return preview_of(self._frame)

    def frame(self) -> Frame:
        return self._frame

    def close(self) -> None:
        self._video.release()
