"""Describing the station's microscope from the touchscreen."""

from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec.structs import replace

from tbscreen.devices.profile import PROFILE_FILE, Profile
from tbscreen.settings import read_settings, write_settings
from tbscreen.station.entry import Refused, tidy
from tbscreen.station.home import Home
from tbscreen.station.micrometer import find_ruling
from tbscreen.station.usb import usb_files
from tbscreen.vision.detector import Frame
from tbscreen.vision.loading import UM_PER_PX_RANGE

# Only its pixel size is a guess, and that is never saved.
UNMEASURED = Profile(um_per_px=0.25)


def with_choices(profile: Profile, typed: Mapping[str, str]) -> Profile:
    """`profile` with the set-up form's answers; whatever the form does not ask is kept."""
    table: dict[str, Any] = msgspec.to_builtins(profile)
    camera, chosen = table["camera"], typed.get("camera")
    if chosen != camera_of(profile):
        camera |= {"kind": "usb"} if chosen == "usb" else {"kind": "pi", "sensor": chosen}
        camera |= {"size": None, "tuning": None}
    camera["exposure_us"] = round(number_between(typed.get("exposure_ms", ""), 0.1, 1000) * 1000)
    camera["gain"] = number_between(typed.get("gain", ""), 1, 16)
    table["stage"] |= {"kind": typed.get("stage"), "port": tidy(typed.get("port", ""))}
    table["light"]["kind"] = typed.get("light")
    if typed.get("light") == "sangaboard" and typed.get("stage") != "sangaboard":
        raise Refused("Only a Sangaboard stage can switch that light. Choose another light.")
    try:
        return msgspec.convert(table, Profile)
    except msgspec.ValidationError:
        raise Refused("This page is out of date. Open it again.") from None


def camera_of(profile: Profile) -> str:
    return "usb" if profile.camera.kind == "usb" else profile.camera.sensor


def shares_pixel_size(one: Profile, other: Profile) -> bool:
    """Whether a measurement made with one profile's camera and optics holds for the other's."""

    def optics(profile: Profile) -> object:
        return camera_of(profile), profile.camera.size, profile.um_per_px

    return optics(one) == optics(other)


def with_frame_size(profile: Profile, frame: Frame | None) -> Profile:
    """With no size, a USB camera gives its largest, and a change of model would go unnoticed."""
    size = None if frame is None else (frame.shape[1], frame.shape[0])
    return replace(profile, camera=replace(profile.camera, size=size))


def profile_on_usb() -> Profile:
    found = usb_files(PROFILE_FILE)
    if len(found) != 1:
        raise Refused("Put exactly one file named microscope.toml on the USB drive, and try again.")
    return read_settings(found[0], Profile)


def measured_pixel_size(frame: Frame, division_um: str) -> tuple[float, int]:
    """Micrometres per pixel, and the number of lines that it rests on."""
    division = number_between(division_um, 1, 1000)
    ruling = find_ruling(frame)
    return division / ruling.px_per_division, ruling.lines


def save_profile(home: Home, profile: Profile, um_per_px: str) -> None:
    size = number_between(um_per_px, *UM_PER_PX_RANGE)
    write_settings(home.folder / PROFILE_FILE, replace(profile, um_per_px=size))


def number_between(text: str, least: float, most: float) -> float:
    """A number typed with a decimal point or comma."""
    digits = tidy(text).replace(",", ".")
    if digits.replace(".", "", 1).isdecimal() and least <= float(digits) <= most:
        return float(digits)
    raise Refused(
        "“%(typed)s” does not fit. Type a number from %(least)g to %(most)g.",
        typed=tidy(text),
        least=least,
        most=most,
    )
