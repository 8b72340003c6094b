"""What is waiting, delivered or refused; enrolment, USB sticks, feedback and name sharing."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from flask import Blueprint, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from tbscreen.core.errors import TbscreenError
from tbscreen.kiosk import forms
from tbscreen.kiosk.context import (
    State,
    StatusRow,
    Tile,
    Workplace,
    current_store,
    current_user,
    supervisor_only,
    workplace,
)
from tbscreen.kiosk.language import N_, _, error_text, look_up
from tbscreen.kiosk.wording import day_and_time
from tbscreen.station import syncing
from tbscreen.station.background_sync import BackgroundSync
from tbscreen.station.doubts import disputed_by_the_lab
from tbscreen.station.entry import Refused
from tbscreen.station.usb import usb_drive, usb_files
from tbscreen.sync import names
from tbscreen.sync.backlog import backlog_of, waiting_subjects
from tbscreen.sync.enrolling import INVITATION_SUFFIX, enrol_from_file
from tbscreen.sync.errors import LinkDown
from tbscreen.sync.ledger import Ledger

blueprint = Blueprint("sync", __name__, url_prefix="/sync")

TILES = [Tile(N_("Sync"), "sync.page", "sync", order=20)]

_MOST_COUNTED = 100
_REASONS = {
    "too-large": N_("Too large to send"),
    "damaged": N_("Damaged on this station"),
    "too-new": N_("The lab's software is too old for it"),
}
_ERRORS = {
    "HFP": N_("High false positive"),
    "HFN": N_("High false negative"),
    "LFP": N_("Low false positive"),
    "LFN": N_("Low false negative"),
    "QE": N_("Quantification error"),
}


@contextmanager
def running(place: Workplace) -> Iterator[None]:
    if place.practice:
        yield
        return
    background = place.services["sync"] = BackgroundSync(place.home)
    background.start()
    try:
        yield
    finally:
        background.stop()


def home_rows() -> Iterator[StatusRow]:
    ledger = _ledger()
    state: State = "info"
    if ledger.enrolment() is None:
        detail = _("Not enrolled")
    elif ledger.refusals() or _stopped(ledger):
        state, detail = "failed", _("Needs attention")
    elif ledger.unopened_feedback():
        state, detail = "warning", _("New feedback")
    elif waiting := len(waiting_subjects(ledger, _MOST_COUNTED)):
        detail = _("Waiting: %(count)s", count=waiting if waiting < _MOST_COUNTED else "99+")
    elif any(held.wanted for held in ledger.comparison().held):
        detail = _("Pictures waiting")
    elif ready := [one for one in syncing.offered_bundles(workplace().home, ledger) if one.path]:
        detail = _("New model: %(name)s", name=ready[0].offer.name)
    else:
        state, detail = "ok", _("All delivered")
    yield StatusRow(_("Sync"), state, detail, url=url_for("sync.page"))


status_rows = home_rows


@blueprint.get("")
def page() -> str:
    shown, sharing = _state(), names.is_sharing(current_store())
    listed = [one.offer.file_hash for one in shown["offers"] if one.path]
    return render_template("sync.html", sharing=sharing, listed=listed, **shown)


@blueprint.get("/state")
def state() -> str:
    """The half of the page that refreshes. It points to models that the other has not `listed`."""
    return render_template("sync_state.html", listed=request.args.getlist("listed"), **_state())


@blueprint.post("/now")
def now() -> ResponseReturnValue:
    _background().sync_now()
    return _back()


@blueprint.post("/usb")
def by_usb() -> ResponseReturnValue:
    backlog = syncing.sync_by_usb(workplace().home, usb_drive())
    if backlog.waiting or backlog.pictures_waiting:
        flash(
            _("Written. Take the USB drive to the lab, and bring it back for the receipts."), "ok"
        )
    else:
        flash(_("Nothing more is waiting. You can remove the USB drive."), "ok")
    return _back()


@blueprint.get("/enrol")
@supervisor_only
def enrol_form() -> str:
    enrolment = _ledger().enrolment()
    url = enrolment.url if enrolment else ""
    return render_template("sync_enrol.html", url=url, invitations=_invitations())


@blueprint.post("/enrol")
@supervisor_only
def enrol() -> ResponseReturnValue:
    background, ledger = _background(), _ledger()
    if "file" in request.form:
        enrolment = enrol_from_file(ledger, forms.usb_file(_invitations()))
    else:
        url, before = request.form["address"].strip(), ledger.enrolment()
        authority = before.authority if before and before.url == url else ""
        enrolment = syncing.enrol(workplace().home, url, request.form["code"], authority)
        background.sync_now()
    flash(_("Enrolled as %(name)s.", name=enrolment.name), "ok")
    return _back()


@blueprint.post("/names")
@supervisor_only
def share_names() -> ResponseReturnValue:
    _ledger().require_enrolment()
    names.set_sharing(current_store(), request.form["share"] == "yes", current_user().name)
    return _back()


@blueprint.get("/feedback")
def feedback() -> str:
    ledger = _ledger()
    ledger.open_feedback()
    errors = {code: look_up(words) for code, words in _ERRORS.items()}
    disputed = sorted(disputed_by_the_lab(ledger.store))
    return render_template(
        "sync_feedback.html", feedback=ledger.feedback(), errors=errors, disputed=disputed
    )


def _ledger() -> Ledger:
    return Ledger(current_store())


def _background() -> BackgroundSync:
    if workplace().practice:
        raise Refused("Practice results are never sent. Leave practice to sync.")
    background: BackgroundSync = workplace().services["sync"]
    return background


def _back() -> ResponseReturnValue:
    return redirect(url_for(".page"), 303)


def _invitations() -> list[Path]:
    return usb_files(f"*{INVITATION_SUFFIX}")


def _stopped(ledger: Ledger) -> str:
    """Why syncing has stopped, if waiting will not cure it. Having no link is ordinary."""
    failure = ledger.failure()
    if failure is None or failure.code == LinkDown.code:
        return ""
    error = TbscreenError(failure.message)
    error.code = failure.code
    return error_text(error)


def _state() -> dict[str, Any]:
    ledger, place = _ledger(), workplace()
    known = ledger.comparison()
    return {
        "enrolment": ledger.enrolment(),
        "known": known,
        "compared": day_and_time(known.at) if known.at else _("Never"),
        "backlog": backlog_of(ledger, known),
        "waiting": waiting_subjects(ledger, 20),
        "reasons": {code: look_up(words) for code, words in _REASONS.items()},
        "busy": not place.practice and _background().busy,
        "failure": ledger.failure(),
        "stopped": _stopped(ledger),
        "offers": syncing.offered_bundles(place.home, ledger),
        "unopened": ledger.unopened_feedback(),
    }
