"""The date and time form, shared by first set-up and the clock page."""

from datetime import datetime
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from babel.dates import get_month_names
from flask import render_template, request
from msgspec.structs import replace

from tbscreen.kiosk import forms
from tbscreen.kiosk.context import current_site, workplace
from tbscreen.kiosk.language import current_language
from tbscreen.station import clock
from tbscreen.station.entry import Refused, one_of
from tbscreen.station.site import keep_site_time, write_site

_YEARS = (2025, 2099)
_REGIONS = ("Africa", "America", "Asia", "Atlantic", "Australia", "Europe", "Indian", "Pacific")


def show_date_form(*, behind: datetime | None = None, step: int | None = None) -> str:
    """`behind` is the time of a record that the clock has fallen behind."""
    return render_template(
        "date_form.html",
        behind=behind,
        step=step,
        months=sorted(get_month_names("wide", "stand-alone", current_language()).items()),
        zones=[(zone, zone.replace("_", " ")) for zone in _zones()],
    )


def apply_date_form() -> None:
    if workplace().practice:
        raise Refused("Practice leaves the real clock alone. Leave practice to set it.")
    site = current_site()
    zone = one_of(request.form.get("zone", site.time_zone), ["", site.time_zone, *_zones()])
    limits = {"year": _YEARS, "month": (1, 12), "day": (1, 31), "hour": (0, 23), "minute": (0, 59)}
    year, month, day, hour, minute = (forms.number(name, *limits[name]) for name in limits)
    try:
        moment = datetime(year, month, day, hour, minute, tzinfo=ZoneInfo(zone) if zone else None)
    except ValueError:
        raise Refused("That month has no such day. Check the date.") from None
    # Left as it was shown, the form says that the clock is right, however long it stayed open.
    if f"{moment:%Y%m%d%H%M}" != request.form.get("shown") or zone != site.time_zone:
        clock.set_clock(moment.astimezone())
    if zone != site.time_zone:
        write_site(workplace().home, replace(site, time_zone=zone))
        keep_site_time(workplace().home)


@cache
def _zones() -> list[str]:
    return sorted(zone for zone in available_timezones() if zone.partition("/")[0] in _REGIONS)
