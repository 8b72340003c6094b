"""What a Raspberry Pi says of its power supply, its temperature and its system."""

import re
import subprocess
from contextlib import suppress
from pathlib import Path

from tbscreen.station.finding import N_, Finding
from tbscreen.station.installation import Installation

TEMPERATURE = Path("/sys/class/thermal/thermal_zone0/temp")
MODEL = Path("/proc/device-tree/model")

_UNDERVOLTAGE = 0b0001
_SLOWED = 0b1110  # capped, throttled, or at the soft heat limit
_SINCE_BOOT = 16  # the shift of the same four flags
_HOT_C = 80  # where the firmware begins to slow the processor


def power_and_heat() -> list[Finding]:
    flags = _throttle_flags()
    return [_power(flags), _heat(flags or 0)]


def system() -> Finding:
    if not Installation().exists:
        return Finding("system", "info", N_("Not an installed station"))
    mounts = (line.split() for line in Path("/proc/self/mounts").read_text().splitlines())
    if any(mount[1:3] == ["/", "overlay"] for mount in mounts):
        return Finding("system", "ok", N_("Read-only"))
    remedy = N_("Ask whoever installed the station to run the installer again.")
    return Finding("system", "warning", N_("Not protected from power cuts"), remedy)


def board_name() -> str:
    return MODEL.read_text(errors="replace").rstrip("\0") if MODEL.exists() else ""


def _throttle_flags() -> int | None:
    with suppress(OSError, subprocess.SubprocessError):
        answer = subprocess.check_output(["vcgencmd", "get_throttled"], text=True, timeout=2)
        if flags := re.search(r"throttled=(0x[0-9a-f]+)", answer):
            return int(flags[1], 16)
    return None


def _power(flags: int | None) -> Finding:
    remedy = N_("Use the official power supply, and give the motors and light their own.")
    if flags is None:
        return Finding("power", "info", N_("Not measured on this computer"))
    if flags & _UNDERVOLTAGE:
        return Finding("power", "failed", N_("Voltage too low"), remedy)
    if flags >> _SINCE_BOOT & _UNDERVOLTAGE:
        return Finding("power", "warning", N_("Voltage dipped"), remedy)
    return Finding("power", "ok", N_("Steady"))


def _heat(flags: int) -> Finding:
    try:
        figures = {"celsius": int(TEMPERATURE.read_text()) // 1000}
    except (OSError, ValueError):
        return Finding("heat", "info", N_("Not measured on this computer"))
    # Low voltage slows the processor too.
    if figures["celsius"] >= _HOT_C or (flags & _SLOWED and not flags & _UNDERVOLTAGE):
        remedy = N_("Clear the vents, check the fan, and keep the station out of the sun.")
        return Finding("heat", "warning", N_("%(celsius)d °C, too hot"), remedy, figures)
    return Finding("heat", "ok", N_("%(celsius)d °C"), figures=figures)
