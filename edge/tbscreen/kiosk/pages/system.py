"""Switching an installed station off, and updating its software."""

import threading

from flask import Blueprint, abort, g, render_template, request

from tbscreen.kiosk import access
from tbscreen.kiosk.context import Tile, supervisor_only, workplace
from tbscreen.kiosk.language import N_, _, error_text
from tbscreen.station.entry import Refused
from tbscreen.station.installation import UPDATE_UNIT, Installation, edition_of, systemctl

blueprint = Blueprint("system", __name__, url_prefix="/system")

INSTALLATION = Installation()

_PAGE_LOADS_S = 2.0
_TILES = [
    Tile(N_("Update"), "system.update", "bundle", order=90),
    Tile(N_("Switch off"), "system.power", "stop", order=95),
]
TILES = _TILES if INSTALLATION.exists else []


@blueprint.before_request
def _only_when_installed() -> None:
    if not INSTALLATION.exists:
        abort(404)


@blueprint.route("/power", methods=["GET", "POST"])
def power() -> str:
    if request.method != "POST":
        return render_template("system_power.html")
    if "restart" in request.form:
        return _stop_for(["reboot"], _("Restarting."))
    return _stop_for(["poweroff"], _("Unplug the station once the screen is dark."))


@blueprint.route("/update", methods=["GET", "POST"])
@supervisor_only
def update() -> str:
    if request.method == "POST":
        if workplace().practice:
            abort(403)  # practice has a supervisor whose PIN everyone knows
        INSTALLATION.newer_kit()
        text = _("Updating. This takes several minutes. Leave the USB drive in.")
        return _stop_for(["start", UPDATE_UNIT], text)
    try:
        offered, refusal = INSTALLATION.newer_kit().edition, ""
    except Refused as error:
        offered, refusal = None, error_text(error)
    outcome = INSTALLATION.outcome()
    failed = outcome and outcome.failure and Refused(outcome.failure, **outcome.blanks)
    return render_template(
        "system_update.html",
        running=edition_of(INSTALLATION.release),
        offered=offered,
        refusal=refusal,
        failure=error_text(failed) if failed else "",
    )


def _stop_for(order: list[str], text: str) -> str:
    access.stop_work()
    # A signed-in page would leave for the browser's error page once the station stops answering.
    del g.user
    # systemd stops this program at once, so the page gets a moment to reach the browser first.
    threading.Timer(_PAGE_LOADS_S, systemctl, ["--no-block", *order]).start()
    return render_template("system_wait.html", text=text)
