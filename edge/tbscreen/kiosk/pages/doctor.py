"""The doctor's checks on the touchscreen, and the upkeep that runs behind every page."""

import json
import logging
from collections.abc import Iterator
from contextlib import closing, contextmanager

from flask import Blueprint, flash, redirect, render_template, url_for
from flask.typing import ResponseReturnValue

from tbscreen.core.durable import write_durably
from tbscreen.core.errors import TbscreenError
from tbscreen.kiosk import access
from tbscreen.kiosk.context import StatusRow, Tile, Workplace, supervisor_only, workplace
from tbscreen.kiosk.kiosk import current_kiosk
from tbscreen.kiosk.language import N_, _, error_text, look_up
from tbscreen.kiosk.live_view import scanner
from tbscreen.kiosk.watchdog import watched
from tbscreen.station import clock, doctor, recovery
from tbscreen.station.automatic_backup import AutomaticBackups
from tbscreen.station.entry import Refused
from tbscreen.station.finding import LABELS, Finding
from tbscreen.station.restoring import SERIALS_SKIPPED
from tbscreen.station.usb import usb_drive

blueprint = Blueprint("doctor", __name__, url_prefix="/doctor")

TILES = [Tile(N_("Full check"), "doctor.page", "ok", order=11)]

_LAST_CHECK = "doctor"


@contextmanager
def running(place: Workplace) -> Iterator[None]:
    if place.practice:
        yield
        return
    try:
        recovery.recover(place.home)
    except (TbscreenError, OSError) as error:
        # The pages can show this fault; a kiosk that does not start can show nothing.
        logging.getLogger(__name__).error("Recovery: %s", error)
    with watched(), closing(AutomaticBackups(place.home)):
        yield


def home_rows() -> Iterator[StatusRow]:
    yield from _store_rows()
    yield _row(doctor.disk(workplace().home), url_for("home.status"))


def status_rows() -> Iterator[StatusRow]:
    yield from _store_rows()
    yield from map(_row, doctor.quick_check(workplace().home))
    for finding in _last_check():
        if finding.check in ("stage", "smear-model", "xray-model", "speed"):
            yield _row(finding, url_for("doctor.page"))
    if not _last_check():
        detail = _("Camera, stage, models, records and speed")
        yield StatusRow(_("Full check"), "info", detail, url=url_for("doctor.page"))


@blueprint.get("")
def page() -> str:
    home = workplace().home
    return render_template(
        "doctor.html",
        rows=[_row(finding) for finding in _last_check()],
        notice=recovery.notice(home),
        skipped=SERIALS_SKIPPED,
        damaged=recovery.is_suspect(home),
    )


@blueprint.post("")
def check() -> ResponseReturnValue:
    scanner().close()
    findings = list(doctor.full_check(workplace().home, scanner().choice))
    workplace().services[_LAST_CHECK] = findings
    return redirect(url_for(".page"), 303)


@blueprint.post("/report")
def report() -> ResponseReturnValue:
    if not _last_check():
        raise Refused("There is nothing to save yet. Run the check first.")
    lines = "".join(f"{json.dumps(finding.as_line())}\n" for finding in _last_check())
    name = f"tbscreen-report-{clock.now():%Y%m%d-%H%M%S}.jsonl"
    write_durably(usb_drive() / name, lines.encode())
    flash(_("The report is on the USB drive. It holds no patient data."), "ok")
    return redirect(url_for(".page"), 303)


@blueprint.post("/restore")
@supervisor_only
def restore() -> ResponseReturnValue:
    if not recovery.is_suspect(workplace().home):
        raise Refused("The records are not damaged, so there is nothing to restore.")
    access.stop_work()
    recovery.restore_automatic_backup(workplace().home)
    workplace().services.pop(_LAST_CHECK, None)
    # The restored store has its own users.
    current_kiosk().sittings.clear()
    return redirect(url_for("sign_in.choose"), 303)


@blueprint.post("/dismiss")
@supervisor_only
def dismiss() -> ResponseReturnValue:
    recovery.dismiss_notice(workplace().home)
    return redirect(url_for("home.index"), 303)


def _last_check() -> list[Finding]:
    findings: list[Finding] = workplace().services.get(_LAST_CHECK, [])
    return findings


def _store_rows() -> Iterator[StatusRow]:
    home, url = workplace().home, url_for("doctor.page")
    if recovery.is_suspect(home):
        yield _row(doctor.damaged_store(), url)
    elif recovery.notice(home):
        remedy = _("A supervisor must read what happened.")
        yield StatusRow(_("Records"), "failed", _("Were damaged"), remedy, url)


def _row(finding: Finding, url: str = "") -> StatusRow:
    detail = finding.detail
    text = look_up(detail) % finding.figures if isinstance(detail, str) else error_text(detail)
    label = look_up(LABELS[finding.check])
    return StatusRow(label, finding.state, text, look_up(finding.remedy), url)
