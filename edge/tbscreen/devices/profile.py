"""Microscope profiles."""

from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from tbscreen.settings import read_settings

PROFILE_FILE = "microscope.toml"

Sensor = Literal["imx477", "imx296", "imx219", "imx708"]
StageKind = Literal["hand", "sangaboard", "grbl"]
LightKind = Literal["manual", "gpio", "sangaboard"]
_Positive = Annotated[float, Meta(gt=0, le=1e6)]
_Length = Annotated[float, Meta(ge=0, le=1e6)]
_Place = Annotated[float, Meta(ge=-1e6, le=1e6)]
_Side = Annotated[int, Meta(ge=240, le=8192)]


class CameraSettings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    kind: Literal["pi", "usb"] = "pi"
    number: Annotated[int, Meta(ge=0, le=999)] = 0  # of a USB camera, as in /dev/video0
    sensor: Sensor = "imx477"
    size: tuple[_Side, _Side] | None = None  # None: the sensor's usual mode, or USB's largest
    exposure_us: Annotated[int, Meta(ge=100, le=1_000_000)] = 50_000
    gain: Annotated[float, Meta(ge=1, le=16)] = 4.0
    colour_gains: tuple[_Positive, _Positive] = (1.0, 1.0)  # red, blue
    linear: bool = True  # False keeps the sensor's gamma curve, as bright-field detectors expect
    tuning: str | None = None  # a libcamera tuning file, if not the sensor's own


class StageSettings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Triples are x, y and z, in the controller's own coordinates."""

    kind: StageKind = "hand"
    port: str = "/dev/ttyACM0"
    um_per_step: tuple[_Place, _Place, _Place] = (0.07, 0.07, 0.05)  # Sangaboard; minus reverses
    um_per_s: _Positive = 2000.0  # GRBL
    home: bool = False  # GRBL
    lowest_um: tuple[_Place, _Place, _Place] = (-5000.0, -5000.0, -500.0)
    highest_um: tuple[_Place, _Place, _Place] = (5000.0, 5000.0, 500.0)
    backlash_um: tuple[_Length, _Length, _Length] = (0.0, 0.0, 0.0)
    settle_s: Annotated[float, Meta(ge=0, le=5)] = 0.1
    row_um: _Positive = 5000.0
    focus_step_um: _Positive = 2.0

    def __post_init__(self) -> None:
        if any(low >= high for low, high in zip(self.lowest_um, self.highest_um, strict=True)):
            raise ValueError("lowest_um must be below highest_um on every axis")
        if 0 in self.um_per_step:
            raise ValueError("um_per_step cannot be 0")


class LightSettings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    kind: LightKind = "manual"
    pin: Annotated[int, Meta(ge=2, le=27)] = 17  # BCM number; high is on
    level: Annotated[float, Meta(gt=0, le=1)] = 1.0  # Sangaboard


class Profile(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    um_per_px: Annotated[float, Meta(gt=0)]
    camera: CameraSettings = CameraSettings()
    stage: StageSettings = StageSettings()
    light: LightSettings = LightSettings()

    def __post_init__(self) -> None:
        if self.light.kind == "sangaboard" and self.stage.kind != "sangaboard":
            raise ValueError("a Sangaboard light needs a Sangaboard stage")


def find_profile(*folders: Path) -> Profile | None:
    """The profile in the first of `folders` that has one."""
    for folder in folders:
        if (folder / PROFILE_FILE).is_file():
            return read_settings(folder / PROFILE_FILE, Profile)
    return None
