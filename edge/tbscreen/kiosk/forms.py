"""Reading the fields that several forms share."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, get_args

from flask import request

from tbscreen.kiosk.wording import file_name
from tbscreen.station.entry import Refused, one_of, whole_number


def chosen(name: str, choices: Any) -> Any:
    """The field's value, which must be one of a Literal's."""
    return one_of(request.form.get(name, ""), get_args(choices))


def number(name: str, least: int, most: int) -> int:
    value = whole_number(request.form.get(name, ""), least, most)
    if value is None:
        raise Refused("A number is missing. Type it and try again.")
    return value


def reason() -> str:
    """The reason tapped, the one typed, or both."""
    given = (request.form.get(name, "").strip() for name in ("why", "why_typed"))
    return ": ".join(filter(None, given))


def new_pin() -> str:
    if request.form["pin"] != request.form["pin_again"]:
        raise Refused("The two PINs differ. Type them again.")
    return request.form["pin"]


def usb_file(offered: Iterable[Path]) -> Path:
    """The file named in the field `file`, which must be one of those that the page offers."""
    for path in offered:
        if file_name(path) == request.values.get("file"):
            return path
    raise Refused("That file is no longer there. Plug the USB drive in again.")
