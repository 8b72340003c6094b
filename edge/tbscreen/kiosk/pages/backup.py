"""Backing up to a USB drive, and restoring from one."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from flask import Blueprint, flash, g, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from tbscreen.kiosk import access, forms
from tbscreen.kiosk.context import (
    StatusRow,
    Tile,
    before_sign_in,
    current_store,
    current_user,
    workplace,
)
from tbscreen.kiosk.kiosk import current_kiosk
from tbscreen.kiosk.language import N_, _
from tbscreen.kiosk.wording import day, day_and_time, file_name
from tbscreen.station import clock, recovery
from tbscreen.station.backup import BACKUP_PATTERN, recovery_code
from tbscreen.station.entry import Refused
from tbscreen.station.restoring import restore
from tbscreen.station.site import keep_site_time
from tbscreen.station.usb import usb_files
from tbscreen.station.usb_backup import (
    BACKUP_DUE_AFTER,
    back_up_to_usb,
    confirm_code,
    read_backup_notes,
)
from tbscreen.station.users import all_users, require_supervisor

blueprint = Blueprint("backup", __name__, url_prefix="/backup")

TILES = [Tile(N_("Backup"), "backup.page", "usb", order=60)]


def status_rows() -> Iterator[StatusRow]:
    last, url = read_backup_notes(workplace().home).last_at, url_for("backup.page")
    if last and abs(clock.now() - last) < BACKUP_DUE_AFTER:
        yield StatusRow(_("USB backup"), "ok", day(last), url=url)
    else:
        remedy = _("Back up to a USB drive every week.")
        yield StatusRow(_("USB backup"), "warning", day(last) if last else _("Never"), remedy, url)


@blueprint.get("")
def page() -> str:
    return render_template("backup.html", notes=read_backup_notes(workplace().home))


@blueprint.post("")
def make() -> ResponseReturnValue:
    _refuse_in_practice()
    back_up_to_usb(workplace().home)
    flash(_("The backup is written. The USB drive can be taken out."), "ok")
    return redirect(url_for(".page"), 303)


@blueprint.route("/code", methods=["GET", "POST"])
def code() -> ResponseReturnValue:
    require_supervisor(current_user())
    if request.method != "POST":
        shown = None if "check" in request.args else recovery_code(workplace().home)
        return render_template("backup_code.html", code=shown)
    confirm_code(workplace().home, request.form["code"])
    return redirect(url_for(".page"), 303)


@blueprint.route("/restore", methods=["GET", "POST"])
@before_sign_in
def restore_page() -> ResponseReturnValue:
    """For a supervisor, or for anyone at a new station, which has nothing to lose."""
    if all_users(current_store()):
        if "user" not in g:
            return redirect(url_for("sign_in.choose"), 303)
        require_supervisor(current_user())
    backups = sorted(usb_files(BACKUP_PATTERN), key=lambda path: path.name.split("-")[2:])[::-1]
    if request.method != "POST":
        return render_template(
            "restore.html", backups=[(file_name(path), _title(path)) for path in backups]
        )
    _refuse_in_practice()
    home = workplace().home
    access.stop_work()
    restore(home, forms.usb_file(backups), request.form.get("code", ""), replace=True)
    recovery.clear_suspicion(home)
    keep_site_time(home)
    # Another station's backup brings its own users.
    current_kiosk().sittings.clear()
    flash(_("Restored. Check the users, and the next serial number in Settings."), "ok")
    return redirect(url_for("sign_in.choose"), 303)


def _title(backup: Path) -> str:
    if parts := re.fullmatch(r"tbscreen-(\w+)-(\d{8}-\d{6})-\d+", backup.stem):
        with suppress(ValueError):
            return _("%(time)s, station %(id)s", time=day_and_time(parts[2]), id=parts[1])
    return file_name(backup.name)


def _refuse_in_practice() -> None:
    if workplace().practice:
        raise Refused("Practice has no backups. Leave practice first.")
