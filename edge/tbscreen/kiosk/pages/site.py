"""The site's settings."""

from flask import Blueprint, flash, redirect, render_template, request, session, url_for
from flask.typing import ResponseReturnValue
from msgspec.structs import replace

from tbscreen.kiosk import forms
from tbscreen.kiosk.context import (
    Tile,
    current_site,
    current_store,
    current_user,
    supervisor_only,
    workplace,
)
from tbscreen.kiosk.language import N_, _
from tbscreen.station import clock
from tbscreen.station.entry import required
from tbscreen.station.site import MAX_LOCK_MINUTES, FluorescenceScale, Language, write_site
from tbscreen.station.specimens import MAX_SERIAL, continue_numbering
from tbscreen.store import register

blueprint = Blueprint("site", __name__, url_prefix="/settings")

TILES = [Tile(N_("Settings"), "site.page", "settings", order=85)]


@blueprint.get("")
@supervisor_only
def page() -> str:
    serial = register.next_serial(current_store(), clock.now().year)
    return render_template("site.html", serial=serial)


@blueprint.post("")
@supervisor_only
def save() -> ResponseReturnValue:
    site = replace(
        current_site(),
        name=required(request.form["name"]),
        language=forms.chosen("language", Language),
        lock_after_minutes=forms.number("lock_after_minutes", 1, MAX_LOCK_MINUTES),
        fluorescence_scale=forms.chosen("fluorescence_scale", FluorescenceScale),
        keep_fields=request.form.get("keep_fields") == "yes",
    )
    serial = forms.number("serial", 1, MAX_SERIAL)
    continue_numbering(current_store(), current_user(), clock.now().year, serial)
    write_site(workplace().home, site)
    if site.language != current_site().language:
        session.pop("language", None)
    else:
        flash(_("Saved."), "ok")
    return redirect(url_for("home.more"), 303)
