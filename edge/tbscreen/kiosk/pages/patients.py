"""Finding, registering and looking at a patient."""

from typing import Any

from flask import Blueprint, abort, current_app, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from tbscreen.core.clinic_records import Sex
from tbscreen.kiosk import forms
from tbscreen.kiosk.context import Tile, current_site, current_store, current_user, supervisor_only
from tbscreen.kiosk.kiosk import offered_rows
from tbscreen.kiosk.language import N_, _
from tbscreen.station import clock
from tbscreen.station.doubts import Doubts
from tbscreen.station.entry import tidy
from tbscreen.station.patients import (
    birth_year_from,
    erase_patient,
    keep_patient,
    known_patient,
    new_patient_code,
    patient_with_card,
)
from tbscreen.station.specimens import specimens_numbered
from tbscreen.store import register
from tbscreen.store.patients import Patient, newest_patients, patients_coded, search_patients

blueprint = Blueprint("patients", __name__, url_prefix="/patients")

TILES = [Tile(N_("Patients"), "patients.search", "search", "home", order=30)]
_MATCHES_SHOWN = 20


@blueprint.get("")
def search() -> str:
    """With `then`, an endpoint that takes `patient`, the search leads there."""
    return render_template("patient_search.html", **_matches())


@blueprint.get("/matches")
def matches() -> str:
    return render_template("patient_matches.html", **_matches())


@blueprint.get("/go")
def go() -> ResponseReturnValue:
    """Where Enter leads: straight on if the text is a whole card number or slide label."""
    text = tidy(request.args.get("q", ""))
    numbered = specimens_numbered(current_store(), text, clock.now().year)
    if any(specimen.specimen == text for specimen, _release in numbered):
        return redirect(url_for("specimens.page", specimen=text), 303)
    if patient := patient_with_card(current_store(), text):
        return redirect(_onward(patient.code), 303)
    return redirect(url_for(".search", q=text, then=_then()), 303)


@blueprint.get("/new")
def new() -> str:
    text = tidy(request.args.get("q", ""))
    is_number = any(map(str.isdecimal, text))
    draft = Patient("", clinic_number=text) if is_number else Patient("", text)
    return render_template("patient_form.html", patient=draft, then=_then())


@blueprint.post("/new")
def create() -> ResponseReturnValue:
    patient = keep_patient(current_store(), _typed_patient(new_patient_code()))
    return redirect(_onward(patient.code), 303)


@blueprint.get("/<code>")
def page(code: str) -> str:
    return render_template(
        "patient.html",
        patient=known_patient(current_store(), code),
        specimens=register.of_patient(current_store(), code),
        doubt_about=Doubts(current_store(), current_site()).about,
        rows=offered_rows("patient_rows", code),
    )


@blueprint.get("/<code>/edit")
def edit(code: str) -> str:
    return render_template("patient_form.html", patient=known_patient(current_store(), code))


@blueprint.post("/<code>/edit")
def save(code: str) -> ResponseReturnValue:
    keep_patient(current_store(), _typed_patient(known_patient(current_store(), code).code))
    return redirect(url_for(".page", code=code), 303)


@blueprint.post("/<code>/erase")
@supervisor_only
def erase(code: str) -> ResponseReturnValue:
    erase_patient(current_store(), current_user(), code)
    flash(_("The patient's details are erased. The results are kept without a name."), "ok")
    return redirect(url_for(".page", code=code), 303)


def _matches() -> dict[str, Any]:
    store, text = current_store(), tidy(request.args.get("q", ""))
    if text:
        patients = search_patients(store, text, _MATCHES_SHOWN)
    else:
        patients = newest_patients(store, _MATCHES_SHOWN)
    specimens = specimens_numbered(store, text, clock.now().year)
    return {
        "text": text,
        "then": _then(),
        "patients": patients,
        "more": bool(text) and len(patients) == _MATCHES_SHOWN,
        "onward": _onward,
        "specimens": specimens,
        "owners": patients_coded(store, [specimen.patient for specimen, _release in specimens]),
    }


def _then() -> str:
    endpoint = request.args.get("then", "")
    if endpoint and not any(
        rule.endpoint == endpoint and rule.arguments <= {"patient"}
        for rule in current_app.url_map.iter_rules()
    ):
        abort(404)
    return endpoint


def _onward(code: str) -> str:
    endpoint = request.args.get("then") and _then()
    return url_for(endpoint, patient=code) if endpoint else url_for(".page", code=code)


def _typed_patient(code: str) -> Patient:
    form = request.form
    return Patient(
        code=code,
        name=form["name"],
        sex=forms.chosen("sex", Sex),
        birth_year=birth_year_from(form.get("age", ""), clock.now().year),
        clinic_number=form.get("clinic_number", ""),
        tb_number=form.get("tb_number", ""),
        phone=form.get("phone", ""),
        address=form.get("address", ""),
    )
