"""Setting the date, and asking for it when the clock is earlier than the last record."""

from flask import Blueprint, flash, g, redirect, request, url_for
from flask.typing import ResponseReturnValue

from tbscreen.kiosk.access import is_page_request
from tbscreen.kiosk.context import Tile, current_store, workplace
from tbscreen.kiosk.date_form import apply_date_form, show_date_form
from tbscreen.kiosk.kiosk import current_kiosk
from tbscreen.kiosk.language import N_, _
from tbscreen.station import clock

blueprint = Blueprint("clock", __name__, url_prefix="/date")

TILES = [Tile(N_("Date and time"), "clock.page", "clock", order=90)]


@blueprint.before_app_request
def ask_for_date() -> ResponseReturnValue | None:
    working = "user" in g and request.blueprint not in ("clock", "sign_in") and is_page_request()
    if working and _in_doubt():
        return redirect(url_for("clock.page"), 303)
    return None


@blueprint.get("")
def page() -> str:
    return show_date_form(behind=clock.last_record_time(current_store()) if _in_doubt() else None)


@blueprint.post("")
def save() -> ResponseReturnValue:
    apply_date_form()
    if clock.is_behind(current_store(), clock.now()):
        # It may be the record that is wrong, so a person's word is taken.
        current_kiosk().date_confirmed_at = clock.last_record_time(current_store())
        flash(_("Some records carry a later date than this. Their order is kept."), "warning")
    else:
        flash(_("Saved."), "ok")
    return redirect(url_for("home.index"), 303)


def _in_doubt() -> bool:
    if workplace().practice or not clock.is_behind(current_store(), clock.now()):
        return False
    return current_kiosk().date_confirmed_at != clock.last_record_time(current_store())
