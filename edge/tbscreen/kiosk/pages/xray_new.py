"""Choosing a patient's X-ray from a USB drive or the station's inbox, and storing it."""

import base64
import itertools
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from flask import Blueprint, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from tbscreen.core.folders import MAX_FILES
from tbscreen.kiosk import forms
from tbscreen.kiosk.context import current_store, current_user, workplace
from tbscreen.kiosk.film_wording import REFUSALS
from tbscreen.station import clock
from tbscreen.station.bundles import can_read_xrays
from tbscreen.station.entry import Refused
from tbscreen.station.patients import is_named_in, known_patient
from tbscreen.station.usb import usb_drives
from tbscreen.xray.finding import films_in
from tbscreen.xray.refusal import FilmRefused

if TYPE_CHECKING:
    from tbscreen.xray.intake import Film
    from tbscreen.xray.reader import XrayReader

blueprint = Blueprint("xray_new", __name__, url_prefix="/xray/new")

INBOX = "xray-inbox"
_SHOWN = 30
_one_reading_at_a_time = threading.Lock()


@blueprint.before_request
def require_the_extra() -> None:
    if not can_read_xrays():
        raise Refused("This station cannot read X-rays. Install tbscreen with its xray extra.")


@blueprint.get("")
def begin() -> ResponseReturnValue:
    return redirect(url_for("patients.search", then="xray_new.choose"), 303)


@blueprint.get("/<patient>")
def choose(patient: str) -> str:
    from tbscreen.xray.dicom import caption

    skip = max(0, request.args.get("skip", 0, type=int))
    (inbox := workplace().home.folder / INBOX).mkdir(mode=0o700, exist_ok=True)
    paths = sorted(_offered(), key=lambda path: path.stat().st_mtime, reverse=True)
    return render_template(
        "xray_choose.html",
        patient=known_patient(current_store(), patient),
        files=[(path, caption(path)) for path in paths[skip : skip + _SHOWN]],
        inbox=inbox,
        older=skip + _SHOWN if paths[skip + _SHOWN :] else None,
    )


@blueprint.get("/<patient>/check")
def check(patient: str) -> str:
    """Shows the film and the gate's verdict. The score waits, since the reading may be blind."""
    from tbscreen.station.xray_filing import already_filed
    from tbscreen.xray.dicom import caption
    from tbscreen.xray.heat_map import as_jpeg, plain_picture

    store, path = current_store(), forms.usb_file(_offered())
    chosen, film = known_patient(store, patient), _opened(path)
    with _reader() as reader:
        reason = reader.assess(film, chosen.age_in(clock.now().year)).reason
    earlier = already_filed(store, film)
    return render_template(
        "xray_check.html",
        patient=chosen,
        path=path,
        caption=(said := caption(path)),
        is_stranger=bool(said) and not is_named_in(chosen, said),
        picture=base64.b64encode(as_jpeg(plain_picture(film.picture))).decode(),
        refusal=reason and REFUSALS[reason],
        age_is_known=chosen.birth_year is not None or film.age_years is not None,
        owner=earlier and known_patient(store, earlier.result.patient),
    )


@blueprint.post("/<patient>")
def create(patient: str) -> ResponseReturnValue:
    from tbscreen.station.xray_filing import file_film

    store, film = current_store(), _opened(forms.usb_file(_offered()))
    with _reader() as reader:
        result = file_film(
            store,
            reader,
            film,
            known_patient(store, patient),
            operator=current_user().name,
            blind="blind" in request.form,
            move="move" in request.form,
        )
    return redirect(url_for("xray.page", film=result.film), 303)


def _offered() -> Iterator[Path]:
    folders = filter(Path.is_dir, [workplace().home.folder / INBOX, *usb_drives()])
    return itertools.islice(itertools.chain.from_iterable(map(films_in, folders)), MAX_FILES)


def _opened(path: Path) -> "Film":
    from tbscreen.xray.intake import open_film

    try:
        return open_film(path)
    except FilmRefused as refusal:
        raise Refused(REFUSALS[refusal.reason]) from None


@contextmanager
def _reader() -> Iterator["XrayReader"]:
    """Loaded on first use, and again when another bundle is installed."""
    from tbscreen.xray.reader import XrayReader

    home, services = workplace().home, workplace().services
    with _one_reading_at_a_time:
        installed = home.installed("xray").history()
        if services.get("xray_bundles") != installed:
            services["xray_reader"] = XrayReader(home.open_bundle(role="xray"))
            services["xray_bundles"] = installed
        yield services["xray_reader"]
