"""What one of the doctor's checks says, in a form that the kiosk can translate."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from tbscreen.core.errors import TbscreenError


def N_(message: str) -> str:
    """Mark text that the kiosk translates later, when the language is known."""
    return message


LABELS = {
    "software": N_("Software"),
    "camera": N_("Camera"),
    "stage": N_("Stage and light"),
    "smear-model": N_("Smear model"),
    "xray-model": N_("X-ray model"),
    "speed": N_("Time per field"),
    "store": N_("Records"),
    "backup": N_("Automatic backup"),
    "disk": N_("Free space"),
    "clock": N_("Clock"),
    "power": N_("Power"),
    "heat": N_("Heat"),
    "system": N_("System"),
    "sync": N_("Last sync"),
}


@dataclass(frozen=True, slots=True)
class Finding:
    """It goes into the report for support, so it never names a patient or a specimen."""

    check: str
    state: Literal["ok", "warning", "failed", "info"]
    detail: str | TbscreenError  # an error carries its own remedy
    remedy: str = ""
    figures: Mapping[str, object] = field(default_factory=dict)  # for the detail's blanks

    @property
    def text(self) -> str:
        return self.detail % self.figures if isinstance(self.detail, str) else str(self.detail)

    def as_line(self) -> dict[str, object]:
        facts = {"check": self.check, "state": self.state, "detail": self.text}
        return {**facts, "remedy": self.remedy, **self.figures}
