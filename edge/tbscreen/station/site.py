"""The settings that a supervisor chooses for a site."""

import os
import time
from contextlib import suppress
from typing import Annotated, Literal
from zoneinfo import ZoneInfo

import msgspec

from tbscreen.core.grading import SCALES, Scale
from tbscreen.settings import BadSettings, read_settings, write_settings
from tbscreen.station.home import Home

SITE_FILE = "site.toml"
MAX_LOCK_MINUTES = 60

Language = Literal["en", "fr", "es"]
FluorescenceScale = Literal["who", "older"]


class Site(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    name: str = ""
    language: Language = "en"
    time_zone: str = ""  # an IANA name; empty for the system's
    lock_after_minutes: Annotated[int, msgspec.Meta(ge=1, le=MAX_LOCK_MINUTES)] = 5
    fluorescence_scale: FluorescenceScale = "who"
    keep_fields: bool = False  # every counted frame, as taken, to calibrate or train with

    def __post_init__(self) -> None:
        try:
            if self.time_zone:
                ZoneInfo(self.time_zone)
        except (KeyError, OSError):
            # The C library would silently keep UTC.
            raise ValueError(
                f"time_zone {self.time_zone!r} is not a name like Africa/Kampala"
            ) from None

    def scale_like(self, name: str) -> Scale:
        """This site's grading scale for the stain and magnification of the scale `name`."""
        method = name.partition("-")[2]
        return SCALES.get(f"{self.fluorescence_scale}-{method}", SCALES[name])


def read_site(home: Home) -> Site:
    path = home.folder / SITE_FILE
    return read_settings(path, Site) if path.exists() else Site()


def write_site(home: Home, site: Site) -> None:
    home.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    write_settings(home.folder / SITE_FILE, site)


def keep_site_time(home: Home) -> None:
    """Make this process keep the site's local time. Faulty settings are left to their readers."""
    with suppress(BadSettings, OSError):
        if (zone := read_site(home).time_zone) and os.environ.get("TZ") != zone:
            os.environ["TZ"] = zone
            time.tzset()
