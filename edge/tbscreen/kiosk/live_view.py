"""What the scan page and the microscope page share: the scanner, and its view as JSON."""

import base64
from typing import Any

from flask import abort, request

from tbscreen.kiosk.context import Workplace, workplace
from tbscreen.station.pictures import viewable_jpeg
from tbscreen.station.scanning import Scanner
from tbscreen.station.scanning_view import LiveView, Sight

_WAIT_FOR_FRAME_S = 0.3
_DULLEST, _SHARPEST = 0.1, 0.55
_LONGEST_NUDGE = 20


def scanner(place: Workplace | None = None) -> Scanner:
    held: Scanner = (place or workplace()).services["scanner"]
    return held


def next_sight(view: LiveView) -> Sight | None:
    """Wait briefly for a frame other than the one that the page already shows."""
    return view.watch(request.args.get("after", -1, type=int), _WAIT_FOR_FRAME_S)


def sight_json(sight: Sight | None) -> dict[str, Any]:
    if sight is None or sight.number == request.args.get("after", type=int):
        return {}
    focus = (sight.view.sharpness - _DULLEST) / (_SHARPEST - _DULLEST)
    return {
        "number": sight.number,
        "picture": jpeg_address(viewable_jpeg(sight.preview)),
        "grey": sight.preview.ndim == 2,
        "focus": round(min(max(focus, 0), 1), 3),
        "quiet": sight.view.quiet,
    }


def jpeg_address(jpeg: bytes) -> str:
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"


def nudge_as_posted(view: LiveView) -> None:
    steps = [request.form.get(axis, 0.0, type=float) for axis in ("across", "down", "focus")]
    if not all(abs(step) <= _LONGEST_NUDGE for step in steps):
        abort(400)
    view.nudge(*steps)
