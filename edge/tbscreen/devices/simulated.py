"""A simulated microscope: one slide, moved by its motors, lit by its light, seen by its camera."""

import math
import time

import cv2
import numpy as np

from tbscreen.devices.camera import preview_of
from tbscreen.devices.profile import StageSettings
from tbscreen.devices.stage import Position
from tbscreen.simulate.micrometer import Micrometer
from tbscreen.simulate.optics import Optics
from tbscreen.simulate.render import render
from tbscreen.simulate.smear import Smear
from tbscreen.vision.detector import Frame

SIMULATED = "simulated"
POSITIVE_SLIDE = f"{SIMULATED} positive slide"
STAGE = StageSettings(
    lowest_um=(-14_000, -9000, -60),
    highest_um=(14_000, 9000, 60),
    um_per_s=7000,
    settle_s=0,
    row_um=6000,
)
_TILT = (0.5e-3, -0.8e-3)  # how far the plane of focus rises per µm along x and y
_INTERVAL_S = 1 / 20
_RINGING_FRAMES = 2  # the motors report a long move as ended this much later
_SHUTTER_SHARE = 0.75  # of the time between frames


class SimulatedMicroscope:
    """A Camera, Motors and Light in one. Its time passes by frames, whatever the load."""

    resolution_um = 1e-6
    paced = True  # False gives frames as fast as they can be drawn

    def __init__(self, smear: Smear, optics: Optics) -> None:
        self.slide: Smear | Micrometer = smear
        self.optics = optics
        self.lit = False
        self.um_per_s = STAGE.um_per_s
        self._due = 0.0
        self._shots = self._ringing = 0
        self._position = self._target = Position(0, 0, 0)

    @property
    def description(self) -> str:
        positive = isinstance(self.slide, Smear) and self.slide.bacilli_per_mm2 > 0
        return POSITIVE_SLIDE if positive else f"{SIMULATED} negative slide"

    def place(self, position: Position) -> None:
        """Put the slide somewhere, unseen by the camera."""
        self._position = self._target = position

    @staticmethod
    def focus_at(x_um: float, y_um: float) -> float:
        return _TILT[0] * x_um + _TILT[1] * y_um

    def look(self, *, fresh: bool = False) -> Frame:
        if self.paced:
            time.sleep(max(0.0, self._due - time.monotonic()))
            self._due = max(self._due + _INTERVAL_S, time.monotonic())
        before = self._position
        self._advance()
        self._shots += 1
        self._swept_um = np.subtract(self._position, before)[:2] * _SHUTTER_SHARE
        middle = (self._position.x, self._position.y) - self._swept_um / 2
        self._frame = self._draw(Position(middle[0], middle[1], self._position.z))
        if not self.lit:
            self._frame = np.full_like(self._frame, self.optics.black_level)
        return self._smeared(preview_of(self._frame))

    def frame(self) -> Frame:
        return self._smeared(self._frame)

    def position(self) -> Position:
        return self._position

    def start_move(self, target: Position) -> None:
        self._target = target
        is_long = math.dist(self._position, target) > self.optics.field_um[1]
        self._ringing = _RINGING_FRAMES * is_long

    def is_moving(self) -> bool:
        return self._position != self._target or self._ringing > 0

    def stop(self) -> None:
        self._ringing = 0
        self._target = self._position

    def switch(self, on: bool) -> None:
        self.lit = on

    def close(self) -> None:
        self.lit = False

    def _advance(self) -> None:
        left_um = math.dist(self._position, self._target)
        step_um = self.um_per_s * _INTERVAL_S
        if left_um == 0:
            self._ringing -= 1
        elif left_um <= step_um:
            self._position = self._target
        else:
            axes = zip(self._position, self._target, strict=True)
            self._position = Position(*(now + (to - now) * step_um / left_um for now, to in axes))

    def _draw(self, at: Position) -> Frame:
        defocus_um = at.z - self.focus_at(at.x, at.y)
        if isinstance(self.slide, Micrometer):
            return self.slide.picture(self.optics, at.x, at.y, defocus_um, self._shots)
        return render(self.slide, self.optics, at.x, at.y, defocus_um, self._shots).frame

    def _smeared(self, picture: Frame) -> Frame:
        """Motion blur, taken along each axis in turn."""
        um_per_px = self.optics.field_um[0] / picture.shape[1]
        across, down = (abs(round(um / um_per_px / 2)) * 2 + 1 for um in self._swept_um)
        return picture if across == down == 1 else cv2.blur(picture, (across, down))
