"""A camera, a stage and a light, opened together from `--camera` and a profile."""

import re
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Literal, Self

from tbscreen.core.errors import BadInput
from tbscreen.core.folders import images_in
from tbscreen.devices import simulated
from tbscreen.devices.camera import Camera
from tbscreen.devices.errors import DeviceError
from tbscreen.devices.grbl import Grbl
from tbscreen.devices.isolated_camera import IsolatedCamera
from tbscreen.devices.light import GpioLight, Light, ManualLight, SangaboardLight
from tbscreen.devices.pi_camera import PiCamera
from tbscreen.devices.profile import Profile
from tbscreen.devices.replay import REPLAY, ReplayCamera
from tbscreen.devices.sangaboard import Sangaboard
from tbscreen.devices.serial_line import SerialLine
from tbscreen.devices.stage import Stage
from tbscreen.devices.usb_camera import UsbCamera
from tbscreen.simulate.optics import Optics
from tbscreen.simulate.smear import Smear

_CAMERA_TIMEOUT_S = 5.0
_EXPOSURES_PER_LOOK = 15  # the most that a camera may drop before it answers


@dataclass(frozen=True, slots=True)
class CameraChoice:
    kind: Literal["sim", "replay", "pi", "usb"]
    folder: Path = Path()
    number: int = 0

    @classmethod
    def parse(cls, text: str) -> Self:
        if text == "sim":
            return cls("sim")
        if text == "pi":
            return cls("pi")
        if usb := re.fullmatch(r"usb(?::([0-9]{1,3}))?", text):
            return cls("usb", number=int(usb[1] or 0))
        if replay := re.fullmatch(r"replay:(.+)", text):
            folder = Path(replay[1]).expanduser()
            images_in(folder)
            return cls("replay", folder)
        raise BadInput(f"{text!r} is not a camera. Give pi, usb, usb:NUMBER, sim or replay:FOLDER.")


@dataclass(frozen=True, slots=True)
class Microscope:
    camera: Camera
    stage: Stage | None = None  # None where a hand moves it
    light: Light = field(default_factory=ManualLight)
    opened: ExitStack = field(default_factory=ExitStack)

    def close(self) -> None:
        with suppress(DeviceError):
            self.opened.close()


def is_live(camera: str) -> bool:
    """False for a scan's `camera` if its frames were simulated or replayed."""
    return not camera.startswith((simulated.SIMULATED, REPLAY))


def simulated_microscope(simulation: simulated.SimulatedMicroscope) -> Microscope:
    return Microscope(simulation, Stage(simulation, simulated.STAGE), simulation)


def open_microscope(choice: CameraChoice, profile: Profile) -> Microscope:
    """Raises DeviceError, with nothing left open, if any part fails."""
    if choice.kind == "sim":
        optics = Optics(um_per_px=profile.um_per_px)
        return simulated_microscope(simulated.SimulatedMicroscope(Smear(seed=0), optics))
    if choice.kind == "replay":
        return Microscope(ReplayCamera(choice.folder))
    with ExitStack() as opened:
        stage, light = open_stage_and_light(profile, opened)
        driver = partial(PiCamera) if choice.kind == "pi" else partial(UsbCamera, choice.number)
        timeout_s = _CAMERA_TIMEOUT_S + _EXPOSURES_PER_LOOK * profile.camera.exposure_us / 1e6
        camera = IsolatedCamera(partial(driver, profile.camera), timeout_s)
        opened.enter_context(closing(camera))
        return Microscope(camera, stage, light, opened.pop_all())


def open_stage_and_light(profile: Profile, opened: ExitStack) -> tuple[Stage | None, Light]:
    """Both are closed with `opened`."""
    stage = None
    light: Light = ManualLight()
    if profile.stage.kind != "hand":
        line = opened.enter_context(closing(SerialLine(profile.stage.port)))
        motors = (Grbl if profile.stage.kind == "grbl" else Sangaboard)(line, profile.stage)
        stage = Stage(opened.enter_context(closing(motors)), profile.stage)
        if isinstance(motors, Sangaboard) and profile.light.kind == "sangaboard":
            light = SangaboardLight(motors, profile.light.level)
    if profile.light.kind == "gpio":
        light = GpioLight(profile.light.pin)
    return stage, opened.enter_context(closing(light))
