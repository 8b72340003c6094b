"""The list of chest X-rays, and one film's page: blind reading, the score, and release."""

from collections.abc import Iterator

from flask import Blueprint, Response, abort, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from tbscreen.core.xray_records import XrayRelease
from tbscreen.kiosk import forms
from tbscreen.kiosk.context import State, StatusRow, Tile, current_store, current_user
from tbscreen.kiosk.film_wording import REFUSALS
from tbscreen.kiosk.language import N_, _
from tbscreen.kiosk.wording import day
from tbscreen.station import xray
from tbscreen.station.entry import Refused, one_of
from tbscreen.station.patients import known_patient
from tbscreen.store import films, register
from tbscreen.store.patients import patients_coded

blueprint = Blueprint("xray", __name__, url_prefix="/xray")

TILES = [
    Tile(
        N_("Chest X-ray"),
        "xray.index",
        "xray",
        "home",
        order=40,
        count=lambda: films.count_waiting(current_store()),
    )
]
_SHOWN = 30


def patient_rows(code: str) -> Iterator[StatusRow]:
    for film in films.films_of(current_store(), code):
        case = xray.film_case(current_store(), film)
        label = f"{_('Chest X-ray')} · {day(case.filed_at)}"
        yield StatusRow(label, *_standing(case), url=url_for("xray.page", film=film))


@blueprint.get("")
def index() -> str:
    store, everything = current_store(), "all" in request.args
    skip = min(max(0, request.args.get("skip", 0, type=int)), 10**9)
    names = films.newest_films(store, _SHOWN + 1, skip, waiting=not everything)
    cases = [xray.film_case(store, film) for film in names[:_SHOWN]]
    return render_template(
        "xray_list.html",
        cases=cases,
        patients=patients_coded(store, [case.result.patient for case in cases]),
        standing=_standing,
        everything=everything,
        older=skip + _SHOWN if names[_SHOWN:] else None,
    )


@blueprint.get("/film/<film>")
def page(film: str) -> str:
    return _render("xray_film.html", film)


@blueprint.get("/film/<film>/large")
def large(film: str) -> str:
    return _render("xray_large.html", film)


@blueprint.get("/film/<film>/<any(plain, heat):kind>.jpg")
def picture(film: str, kind: str) -> Response:
    content = xray.picture_to_show(current_store(), film, heat=kind == "heat") or abort(404)
    return Response(content, mimetype="image/jpeg")


@blueprint.get("/film/<film>/slip")
def slip(film: str) -> str:
    store = current_store()
    case = xray.film_case(store, film)
    if case.released is None:
        raise Refused("This film has no released result to print. Release it first.")
    signed = list(store.records(kind=XrayRelease.kind, subject=film))[-1]
    copies = register.copies_printed(store, film, case.released.version)
    return _render("xray_slip.html", film, released_at=signed.at, copies=copies)


@blueprint.post("/film/<film>/slip")
def print_slip(film: str) -> ResponseReturnValue:
    if released := xray.film_case(current_store(), film).released:
        register.count_print(current_store(), film, released.version)
    return redirect(url_for(".slip", film=film, printing=1, _anchor="print"), 303)


@blueprint.post("/film/<film>/read")
def read(film: str) -> ResponseReturnValue:
    xray.read_blind(current_store(), current_user(), film, refer=_chose_to_refer())
    return redirect(url_for(".page", film=film), 303)


@blueprint.post("/film/<film>/reveal")
def reveal(film: str) -> ResponseReturnValue:
    xray.stop_waiting_for_readers(current_store(), film)
    return redirect(url_for(".page", film=film), 303)


@blueprint.get("/film/<film>/reason")
def ask_reason(film: str) -> str:
    return _render("xray_reason.html", film)


@blueprint.post("/film/<film>/release")
def release(film: str) -> ResponseReturnValue:
    store, refer, version = current_store(), _chose_to_refer(), forms.number("version", 1, 10**6)
    xray.release_film(
        store, current_user(), film, refer=refer, version=version, reason=forms.reason()
    )
    patient = known_patient(store, xray.film_case(store, film).result.patient)
    if refer and patient.name:
        flash(_("Referred. Now register the sputum specimen."), "ok")
        return redirect(url_for("specimens.new", patient=patient.code, film=film), 303)
    return redirect(url_for(".page", film=film), 303)


def _render(template: str, film: str, **more: object) -> str:
    store = current_store()
    case = xray.film_case(store, film)
    kinds = [
        kind for kind in ("heat", "plain") if xray.picture_to_show(store, film, heat=kind == "heat")
    ]
    return render_template(
        template,
        case=case,
        film=film,
        patient=known_patient(store, case.result.patient),
        kinds=kinds,
        refusal=REFUSALS.get(case.result.refusal, case.result.refusal),
        **more,
    )


def _chose_to_refer() -> bool:
    return one_of(request.form.get("refer", ""), ("yes", "no")) == "yes"


def _standing(case: xray.FilmCase) -> tuple[State, str]:
    if case.released:
        return ("positive", _("Refer")) if case.released.refer else ("negative", _("Do not refer"))
    if case.blind:
        return "info", _("Blind readings: %(count)d of 2", count=len(case.readings))
    return ("warning", _("No score")) if case.result.refusal else ("info", _("Not released"))
