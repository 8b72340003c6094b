"""Setting up the microscope: its parts first, then its pixel size, measured on the live view."""

from collections.abc import Iterator
from typing import Any

from flask import Blueprint, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from tbscreen.devices.errors import CameraError
from tbscreen.devices.profile import Profile, find_profile
from tbscreen.kiosk.access import may_open
from tbscreen.kiosk.context import StatusRow, Tile, supervisor_only, workplace
from tbscreen.kiosk.language import N_, _, error_text
from tbscreen.kiosk.live_view import next_sight, nudge_as_posted, scanner, sight_json
from tbscreen.kiosk.wording import decimal
from tbscreen.settings import BadSettings
from tbscreen.station import microscope_setup as setup
from tbscreen.station.entry import Refused
from tbscreen.station.pictures import background_of
from tbscreen.station.scanning_view import LiveView, Mode
from tbscreen.vision.detector import Frame

blueprint = Blueprint("microscope", __name__, url_prefix="/microscope")

TILES = [Tile(N_("Microscope"), "microscope.page", "microscope", order=30)]


def home_rows() -> Iterator[StatusRow]:
    url = url_for("microscope.page") if may_open("microscope.page") else ""
    held = scanner()
    if not held.live:
        detail = _("Simulated") if held.simulated else _("Recording")
        yield StatusRow(_("Camera"), "info" if workplace().practice else "warning", detail, url=url)
    elif held.profile() is None:
        yield StatusRow(_("Camera"), "warning", _("Not set up"), url=url)
    elif held.fault:
        yield StatusRow(_("Camera"), "failed", _("Fault"), error_text(held.fault), url)
    else:
        yield StatusRow(_("Camera"), "ok", _("Set up"), url=url)


@blueprint.get("/")
@supervisor_only
def page() -> str:
    profile = _saved() or setup.UNMEASURED
    choice = scanner().choice
    camera = "usb" if choice and choice.kind == "usb" else setup.camera_of(profile)
    return render_template("microscope.html", profile=profile, camera=camera)


@blueprint.post("/")
@supervisor_only
def choose() -> ResponseReturnValue:
    if "usb" in request.form:
        draft = setup.profile_on_usb()
    else:
        draft = setup.with_choices(_saved() or setup.UNMEASURED, request.form)
    choice = scanner().choice
    if choice and scanner().live and choice.kind != draft.camera.kind:
        raise Refused("The kiosk was started with another camera. Choose that one.")
    try:
        scanner().show(draft)
    except CameraError:
        if draft.camera.kind != "usb" or "usb" in request.form:
            raise
        # It may be another model, whose pixel size then has to be measured anew.
        scanner().show(draft := setup.with_frame_size(draft, None))
    workplace().services["draft profile"] = draft
    return redirect(url_for(".pixel_size"), 303)


@blueprint.get("/pixel-size")
@supervisor_only
def pixel_size() -> ResponseReturnValue:
    if "draft profile" not in workplace().services:
        return redirect(url_for(".page"), 303)
    saved = _saved()
    known = (
        decimal(saved.um_per_px, 4) if saved and setup.shares_pixel_size(saved, _draft()) else ""
    )
    return render_template("microscope_pixel_size.html", um_per_px=known)


@blueprint.get("/state")
@supervisor_only
def state() -> dict[str, Any]:
    view = _view()
    sight = next_sight(view) if view else None
    hint = "info", _("Paused. The light is off.")
    if view and view.error:
        hint = "failed", error_text(view.error)
    elif view and view.mode is Mode.HAND:
        level = background_of(sight.preview) if sight else 0
        hint = "info", _("Background level: %(level)d", level=level)
    mode = view.mode if view else Mode.ENDED
    return {**sight_json(sight), "mode": mode, "stage": bool(view and view.has_stage), "hint": hint}


@blueprint.post("/<any(pause, resume, nudge):action>")
@supervisor_only
def control(action: str) -> dict[str, Any]:
    view = _view()
    if action == "resume":
        scanner().show(_draft())
    elif view and action == "pause":
        view.switch(Mode.PAUSED)
    elif view:
        nudge_as_posted(view)
    return {}


@blueprint.post("/measure")
@supervisor_only
def measure() -> dict[str, Any]:
    um_per_px, lines = setup.measured_pixel_size(_frame_in_view(), request.form["division"])
    size = decimal(um_per_px, 4)
    said = _("%(size)s µm per pixel, from %(lines)d lines.", size=size, lines=lines)
    # A simulated ruler says nothing about this station's real microscope.
    usable = scanner().live or workplace().practice
    return {"said": said, "um_per_px": size if usable else None}


@blueprint.post("/pixel-size")
@supervisor_only
def save() -> ResponseReturnValue:
    draft = _draft()
    if draft.camera.kind == "usb" and draft.camera.size is None and scanner().live:
        draft = setup.with_frame_size(draft, _frame_in_view(paused_too=True))
    setup.save_profile(workplace().home, draft, request.form["um_per_px"])
    scanner().leave()
    flash(_("The microscope is set up."), "ok")
    return redirect(url_for("home.index"), 303)


def _saved() -> Profile | None:
    """A damaged profile counts as none here, since this page is how it gets replaced."""
    try:
        return find_profile(workplace().home.folder)
    except BadSettings:
        return None


def _draft() -> Profile:
    draft: Profile | None = workplace().services.get("draft profile")
    if draft is None:
        raise Refused("This page is out of date. Open it again.")
    return draft


def _view() -> LiveView | None:
    held = scanner()
    return None if held.scan else held.view


def _frame_in_view(*, paused_too: bool = False) -> Frame:
    view, modes = _view(), (Mode.HAND, Mode.PAUSED) if paused_too else (Mode.HAND,)
    if view is None or view.sight is None or view.mode not in modes:
        raise Refused("There is no live picture. Tap Continue and try again.")
    return view.whole_frame()
