"""Registering a specimen, the list of those still to read, and one specimen's page."""

from flask import Blueprint, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from tbscreen.core.clinic_records import Appearance, Reason, Release, Specimen, YesNo
from tbscreen.kiosk import forms
from tbscreen.kiosk.context import Tile, current_site, current_store, current_user
from tbscreen.kiosk.language import N_, _
from tbscreen.station import clock
from tbscreen.station.batches import batch_named, recent_batches
from tbscreen.station.doubts import Doubts
from tbscreen.station.entry import whole_number
from tbscreen.station.patients import known_patient
from tbscreen.station.release import case_of
from tbscreen.station.specimens import (
    Request,
    amend_specimen,
    known_specimen,
    likely_request,
    register_specimen,
    reject_specimen,
)
from tbscreen.store import register
from tbscreen.store.codec import body_of
from tbscreen.store.patients import Patient, patients_coded

blueprint = Blueprint("specimens", __name__, url_prefix="/specimens")

TILES = [
    Tile(N_("New specimen"), "specimens.begin", "specimen", "home", order=10),
    Tile(
        N_("Slides to read"),
        "specimens.waiting",
        "microscope",
        "home",
        order=20,
        count=lambda: register.count_waiting(current_store()) + len(_in_doubt()),
    ),
]
_WAITING_SHOWN = 50
_MAX_TREATMENT_MONTHS = 60


@blueprint.get("/begin")
def begin() -> ResponseReturnValue:
    return redirect(url_for("patients.search", then="specimens.new"), 303)


@blueprint.get("")
def waiting() -> str:
    skip = min(max(0, request.args.get("skip", 0, type=int)), 10**9)
    specimens = register.waiting(current_store(), _WAITING_SHOWN + 1, skip)
    in_doubt = [] if skip else _in_doubt()
    return render_template(
        "specimens_waiting.html",
        specimens=in_doubt + specimens[:_WAITING_SHOWN],
        in_doubt=in_doubt,
        patients=patients_coded(current_store(), [one.patient for one in in_doubt + specimens]),
        scanned=register.with_scans(current_store(), [one.specimen for one in specimens]),
        older=skip + _WAITING_SHOWN if specimens[_WAITING_SHOWN:] else None,
    )


@blueprint.get("/new/<patient>")
def new(patient: str) -> str:
    draft = likely_request(current_store(), patient, clock.now())
    return _form(known_patient(current_store(), patient), draft, None)


@blueprint.post("/new/<patient>")
def create(patient: str) -> ResponseReturnValue:
    specimen = register_specimen(
        current_store(), current_user(), patient, _typed_request(), clock.now()
    ).specimen
    if "scan" in request.form:
        return redirect(url_for(".page", specimen=specimen, _anchor="scan"), 303)
    return redirect(url_for(".page", specimen=specimen), 303)


@blueprint.get("/<specimen>")
def page(specimen: str) -> str:
    store = current_store()
    case = case_of(store, current_site(), specimen)
    records = store.records(kind=Release.kind, subject=specimen)
    return render_template(
        "specimen.html",
        case=case,
        patient=known_patient(store, case.specimen.patient),
        versions=[(record.at, body_of(record, Release)) for record in records],
        doubt=Doubts(store, current_site()).about(case.released),
    )


@blueprint.get("/<specimen>/edit")
def edit(specimen: str) -> str:
    found, _release = known_specimen(current_store(), specimen)
    return _form(known_patient(current_store(), found.patient), Request.behind(found), specimen)


@blueprint.post("/<specimen>/edit")
def save(specimen: str) -> ResponseReturnValue:
    amend_specimen(current_store(), specimen, _typed_request())
    return redirect(url_for(".page", specimen=specimen), 303)


@blueprint.get("/<specimen>/reject")
def ask_to_reject(specimen: str) -> str:
    found, _release = known_specimen(current_store(), specimen)
    patient = known_patient(current_store(), found.patient)
    return render_template("specimen_reject.html", specimen=found, patient=patient)


@blueprint.post("/<specimen>/reject")
def reject(specimen: str) -> ResponseReturnValue:
    reject_specimen(current_store(), specimen, forms.reason())
    flash(_("Ask the patient for another specimen."), "warning")
    return redirect(url_for(".page", specimen=specimen), 303)


def _in_doubt() -> list[Specimen]:
    return Doubts(current_store(), current_site()).specimens()


def _form(patient: Patient, draft: Request, specimen: str | None) -> str:
    batches = recent_batches(current_store())
    if draft.batch and all(batch.batch != draft.batch for batch in batches):
        batches.append(batch_named(current_store(), draft.batch))
    return render_template(
        "specimen_form.html", patient=patient, draft=draft, specimen=specimen, batches=batches
    )


def _typed_request() -> Request:
    form = request.form
    return Request(
        reason=forms.chosen("reason", Reason),
        follow_up_month=whole_number(form.get("follow_up_month", ""), 1, _MAX_TREATMENT_MONTHS),
        hiv=forms.chosen("hiv", YesNo),
        previously_treated=forms.chosen("previously_treated", YesNo),
        appearance=forms.chosen("appearance", Appearance),
        treatment_unit=form.get("treatment_unit", ""),
        batch=form.get("batch", ""),
        xpert=form.get("xpert", ""),
        remarks=form.get("remarks", ""),
    )
