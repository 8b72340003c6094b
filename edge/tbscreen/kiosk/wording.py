"""Stored values as people read them."""

from datetime import date, datetime
from typing import Any

from babel.dates import get_month_names
from babel.numbers import get_decimal_symbol

from tbscreen.kiosk.language import N_, current_language, look_up
from tbscreen.station import clock

_LABELS = {
    "positive": N_("Positive"),
    "negative": N_("Negative"),
    "inconclusive": N_("Inconclusive"),
    "incomplete": N_("Incomplete"),
    "confirmation required": N_("Confirmation required"),
    "scanty": N_("Scanty"),
    "female": N_("Female"),
    "male": N_("Male"),
    "other": N_("Other"),
    "unknown": N_("Unknown"),
    "yes": N_("Yes"),
    "no": N_("No"),
    "diagnosis": N_("Diagnosis"),
    "follow-up": N_("Follow-up"),
    "mucopurulent": N_("Mucopurulent"),
    "blood-stained": N_("Blood-stained"),
    "saliva": N_("Saliva"),
    "technician": N_("Technician"),
    "supervisor": N_("Supervisor"),
    "auramine": N_("Auramine"),
    "zn": "Ziehl-Neelsen",
    "xray": N_("Chest X-ray"),
    "who-fm-200x": N_("WHO, fluorescence 200×"),
    "who-fm-400x": N_("WHO, fluorescence 400×"),
    "who-zn-1000x": N_("WHO, Ziehl-Neelsen 1000×"),
    "older-fm-200x": N_("Older scale, fluorescence 200×"),
    "older-fm-400x": N_("Older scale, fluorescence 400×"),
}


def label(value: str) -> str:
    """The translated name of a grade, decision, role or other fixed choice."""
    return look_up(_LABELS[value]) if value in _LABELS else str(value)


def day(moment: str | date) -> str:
    """A date with its month in letters, which no country misreads."""
    when = datetime.fromisoformat(moment) if isinstance(moment, str) else moment
    month = get_month_names("abbreviated", locale=current_language())[when.month]
    return f"{when.day} {month} {when.year}"


def day_and_time(moment: str | datetime) -> str:
    when = datetime.fromisoformat(moment) if isinstance(moment, str) else moment
    return f"{day(when)}, {when:%H:%M}"


def decimal(number: float, places: int = 1) -> str:
    return f"{number:.{places}f}".replace(".", get_decimal_symbol(current_language()))


def file_name(path: object) -> str:
    """A name from a drive in another encoding holds surrogates, which no page can carry."""
    return str(path).encode(errors="backslashreplace").decode()


FILTERS: dict[str, Any] = {
    "file_name": file_name,
    "label": label,
    "translated": look_up,
    "day": day,
    "day_and_time": day_and_time,
    "decimal": decimal,
}
GLOBALS: dict[str, Any] = {"now": clock.now}
