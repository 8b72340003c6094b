"""Raspberry Pi cameras through picamera2, with nothing left automatic.

A stalled picamera2 can hang even in `stop`, so run this inside an IsolatedCamera.
"""

import json
import math
from typing import Any

import cv2
import numpy as np

from tbscreen.core.records import digest
from tbscreen.devices.camera import PREVIEW_WIDTH
from tbscreen.devices.errors import CameraError
from tbscreen.devices.profile import CameraSettings, Sensor
from tbscreen.vision.detector import Frame

# The size and bit depth that show each sensor whole at over 15 frames a second.
MODES: dict[Sensor, tuple[tuple[int, int], int]] = {
    "imx477": ((2028, 1520), 12),
    "imx296": ((1456, 1088), 10),
    "imx219": ((1640, 1232), 10),
    "imx708": ((2304, 1296), 10),
}
_WAIT_S = 3.0
_MOST_DROPPED = 12  # controls take a few frames to reach the sensor
_SHORTEST_FRAME_US = 33_333
_LINE_US = 40  # exposure comes in whole sensor lines


class PiCamera:
    def __init__(self, settings: CameraSettings) -> None:
        try:
            from picamera2 import Picamera2
        except ImportError as error:
            raise CameraError(
                f"picamera2 cannot be loaded ({error}). Install python3-picamera2 with apt."
            ) from None
        self._settings = settings
        self._request: Any = None
        usual_size, bit_depth = MODES[settings.sensor]
        width, height = size = settings.size or usual_size
        preview_width = min(width, PREVIEW_WIDTH)
        try:
            tuning = _fixed_tuning(Picamera2, settings)
            self._sensor = Picamera2(tuning=tuning)
            self._require_model()
            self._sensor.configure(
                self._sensor.create_still_configuration(
                    main={"size": size, "format": "RGB888"},  # which is B, G, R in memory
                    lores={"size": (preview_width, round(height * preview_width / width / 2) * 2)},
                    sensor={"output_size": size, "bit_depth": bit_depth},
                    buffer_count=4,
                    controls=self._fixed_controls(),
                )
            )
            self._sensor.start()
        except (RuntimeError, OSError, IndexError, ValueError) as error:
            raise CameraError(
                f"The camera does not start ({error}). Power off and reseat its cable."
            ) from None
        self.description = (
            f"pi {settings.sensor} {width}x{height} {settings.exposure_us}us gain {settings.gain:g}"
            f" colour {settings.colour_gains[0]:g}/{settings.colour_gains[1]:g}"
            f" tuning {digest(json.dumps(tuning, sort_keys=True).encode())[:12]}"
        )

    def look(self, *, fresh: bool = False) -> Frame:
        for _ in range(_MOST_DROPPED):
            self._release()
            try:
                self._request = self._sensor.capture_request(wait=_WAIT_S, flush=fresh or None)
            except TimeoutError:
                self._sensor.cancel_all_and_flush()
                raise CameraError(
                    "The camera has stopped sending pictures. Try again; "
                    "if it stops again, power off and reseat its cable."
                ) from None
            if self._is_exposed_as_asked(self._request.get_metadata()):
                return self._picture("lores")
        raise CameraError(
            f"The camera does not keep to {self._settings.exposure_us} µs at gain "
            f"{self._settings.gain:g}. Lower them in the microscope set-up."
        )

    def frame(self) -> Frame:
        return self._picture("main")

    def close(self) -> None:
        self._release()
        self._sensor.close()

    def _require_model(self) -> None:
        model = self._sensor.camera_properties["Model"]
        if not model.startswith(self._settings.sensor):
            self._sensor.close()
            raise CameraError(
                f"The camera is an {model}, but the profile is for an {self._settings.sensor}. "
                "Choose it in the microscope set-up."
            )

    def _fixed_controls(self) -> dict[str, Any]:
        wanted = {
            "AeEnable": False,
            "ExposureTime": self._settings.exposure_us,
            "AnalogueGain": self._settings.gain,
            "AwbEnable": False,
            "ColourGains": self._settings.colour_gains,
            "NoiseReductionMode": 0,
            "Sharpness": 0.0,
            "AfMode": 0,
            "LensPosition": 0.0,
            "FrameDurationLimits": (_SHORTEST_FRAME_US, 2_000_000),
        }
        # A monochrome sensor has no colour controls, and only the v3 camera has a lens motor.
        return {name: wanted[name] for name in wanted if name in self._sensor.camera_controls}

    def _is_exposed_as_asked(self, metadata: dict[str, Any]) -> bool:
        exposure_us, gain = metadata.get("ExposureTime", 0), metadata.get("AnalogueGain", 0)
        return (
            math.isclose(exposure_us, self._settings.exposure_us, rel_tol=0.03, abs_tol=_LINE_US)
            and math.isclose(gain, self._settings.gain, rel_tol=0.05)
            # Digital gain makes up for whatever the sensor rounded off.
            and math.isclose(metadata.get("DigitalGain", 1), 1, rel_tol=0.2)
        )

    def _picture(self, stream: str) -> Frame:
        shape = self._sensor.camera_configuration()[stream]
        array: Frame = self._request.make_array(stream)
        if shape["format"] == "RGB888":
            return array
        width, height = shape["size"]
        return _bgr_of(array, height, planar=shape["format"] == "YUV420")[:, :width]

    def _release(self) -> None:
        if self._request is not None:
            self._request.release()
            self._request = None


def _bgr_of(yuv: Frame, height: int, *, planar: bool) -> Frame:
    """From full-range YUV420 or NV12. OpenCV's own conversions turn all below 16 to black."""
    luma, chroma = yuv[:height], yuv[height:]
    if planar:
        blue, red = chroma.reshape(2, height // 2, -1)
    else:
        blue, red = chroma[:, ::2], chroma[:, 1::2]
    colours = cv2.resize(np.dstack([red, blue]), luma.shape[::-1], interpolation=cv2.INTER_NEAREST)
    return cv2.cvtColor(cv2.merge([luma, colours]), cv2.COLOR_YCrCb2BGR)


def _fixed_tuning(picamera2: Any, settings: CameraSettings) -> dict[str, Any]:
    """The sensor's tuning without the steps that adapt to the scene or remove tiny spots."""
    tuning: dict[str, Any] = picamera2.load_tuning_file(
        settings.tuning or f"{settings.sensor}.json"
    )
    tuning["algorithms"] = [step for step in tuning["algorithms"] if "rpi.alsc" not in step]
    for step in tuning["algorithms"]:
        if "rpi.dpc" in step:
            step["rpi.dpc"]["strength"] = 0
        if "rpi.contrast" in step:
            step["rpi.contrast"]["ce_enable"] = 0
            if settings.linear:
                step["rpi.contrast"]["gamma_curve"] = [0, 0, 65535, 65535]
    return tuning
