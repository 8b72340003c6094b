"""Stand-ins for picamera2 and OpenCV's video capture, which show one known scene."""

import sys
import time
from types import SimpleNamespace

import cv2
import numpy as np

from tbscreen.devices.pi_camera import PiCamera
from tbscreen.devices.profile import CameraSettings

SIZE = (1280, 960)
SETTINGS = CameraSettings(size=SIZE, exposure_us=20_000, gain=2)
LEFT_BGR, RIGHT_BGR = (30, 90, 200), (3, 12, 6)  # the second is as dim as a smear's background


def scene(size=SIZE):
    picture = np.full((size[1], size[0], 3), LEFT_BGR, np.uint8)
    picture[:, size[0] // 2 :] = RIGHT_BGR
    return picture


class Picamera2:
    """Its first frames keep an old exposure, and it has four buffers, as the real one does."""

    model = "imx477"
    lagging_frames = 3
    last = None

    @staticmethod
    def load_tuning_file(name):
        contrast = {"ce_enable": 1, "gamma_curve": [0, 0, 1024, 5040, 65535, 65535]}
        steps = {"rpi.agc": {}, "rpi.alsc": {}, "rpi.dpc": {}, "rpi.contrast": contrast}
        return {"version": 2.0, "algorithms": [{name: step} for name, step in steps.items()]}

    def __init__(self, tuning):
        Picamera2.last = self
        self.tuning = tuning
        self.camera_properties = {"Model": self.model}
        names = "AeEnable ExposureTime AnalogueGain AwbEnable ColourGains NoiseReductionMode"
        self.camera_controls = dict.fromkeys(names.split())
        self.frames = self.held = self.flushes = 0
        self.stalled = self.cancelled = self.closed = False
        self.drift = {}

    def create_still_configuration(self, main, lores, **rest):
        return {"main": {"format": "BGR888"} | main, "lores": {"format": "YUV420"} | lores, **rest}

    def configure(self, configuration):
        assert set(configuration["controls"]) <= set(self.camera_controls)
        self.camera_configuration = lambda: configuration

    def start(self):
        self.controls = self.camera_configuration()["controls"]

    def capture_request(self, wait, flush):
        assert isinstance(wait, float), "it would wait for ever"
        if self.stalled or self.held == self.camera_configuration()["buffer_count"]:
            raise TimeoutError
        self.frames, self.held = self.frames + 1, self.held + 1
        self.flushes += flush is True
        metadata = self.controls | {"ExposureTime": self.controls["ExposureTime"] - 11} | self.drift
        stale = self.frames <= self.lagging_frames
        if stale:
            metadata["ExposureTime"] = 66_000
        return SimpleNamespace(
            get_metadata=lambda: metadata,
            make_array=lambda stream: self._array(stream) // (4 if stale or self.drift else 1),
            release=lambda: setattr(self, "held", self.held - 1),
        )

    def cancel_all_and_flush(self):
        self.cancelled = True

    def close(self):
        self.closed = True

    def _array(self, stream):
        shape = self.camera_configuration()[stream]
        picture = scene(shape["size"])
        if shape["format"] == "YUV420":
            luma, red, blue = cv2.split(cv2.cvtColor(picture, cv2.COLOR_BGR2YCrCb))
            planes = [luma, blue[::2, ::2], red[::2, ::2]]
            return np.concatenate(planes, axis=None).reshape(-1, luma.shape[1])
        return picture if shape["format"] == "RGB888" else picture[..., ::-1]


class VideoCapture:
    """Holds old exposures in its buffers until they are grabbed."""

    def __init__(self, number, backend):
        self.number = number
        self.properties = {}
        self.stale = 0
        self.unplugged = False
        VideoCapture.last = self

    def isOpened(self):
        return self.number == 0

    def set(self, name, value):
        self.properties[name] = value
        return True

    def get(self, name):
        return self.properties[name]

    def grab(self):
        self.stale = max(self.stale - 1, 0)

    def read(self):
        picture = scene() // (4 if self.stale else 1)
        self.grab()
        return (False, None) if self.unplugged else (True, picture)

    def release(self):
        self.unplugged = True


def pi_camera_in_this_process():
    sys.modules["picamera2"] = sys.modules[__name__]
    return PiCamera(SETTINGS)


def pi_camera_that_hangs():
    camera = pi_camera_in_this_process()
    camera.look = camera.close = lambda **_: time.sleep(3600)
    return camera


def pi_camera_of_another_kind():
    sys.modules["picamera2"] = sys.modules[__name__]
    return PiCamera(CameraSettings(sensor="imx296"))
