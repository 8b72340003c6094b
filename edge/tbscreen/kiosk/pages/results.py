"""Releasing a result, entering or correcting one by eye, and printing the slip."""

from flask import Blueprint, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from tbscreen.core.clinic_records import Release
from tbscreen.core.grading import Grade
from tbscreen.core.sequential import Decision
from tbscreen.devices.microscope import is_live
from tbscreen.kiosk import forms
from tbscreen.kiosk.context import current_site, current_store, current_user, workplace
from tbscreen.kiosk.language import _, error_text
from tbscreen.reports.standing import smears_of
from tbscreen.station import clock
from tbscreen.station.batches import batch_of_day
from tbscreen.station.doubts import Doubts
from tbscreen.station.entry import one_of, whole_number
from tbscreen.station.patients import known_patient
from tbscreen.station.release import (
    case_of,
    eyepiece_scales,
    release_by_eye,
    release_scan,
)
from tbscreen.station.scanning_count import views_folder
from tbscreen.station.specimens import known_specimen
from tbscreen.store import register, scans

blueprint = Blueprint("results", __name__)

_MOST = 10**9


@blueprint.get("/release/<scan>")
def release(scan: str) -> str:
    stored = scans.scan_named(current_store(), scan)
    case = case_of(current_store(), current_site(), stored.started.specimen)
    reading = case.reading(scan)
    obstacle, doubts = case.obstacle_to(reading), Doubts(current_store(), current_site())
    return render_template(
        "release.html",
        case=case,
        reading=reading,
        patient=known_patient(current_store(), case.specimen.patient),
        obstacle=obstacle and error_text(obstacle),
        stands=case.agrees_with(reading) and not doubts.about(case.released),
        can_extend=case.can_extend(reading) and views_folder(workplace().home, scan).exists(),
        has_batch_today=batch_of_day(current_store(), clock.now().date()) is not None,
        simulated=not is_live(stored.started.camera),
    )


@blueprint.post("/release/<scan>")
def sign(scan: str) -> ResponseReturnValue:
    released = release_scan(
        current_store(),
        current_site(),
        current_user(),
        scans.scan_named(current_store(), scan),
        bacilli=forms.number("bacilli", 0, _MOST),
        version=forms.number("version", 1, _MOST),
        reason=forms.reason(),
    )
    return _after(released)


@blueprint.get("/specimens/<specimen>/by-eye")
def by_eye(specimen: str) -> str:
    case = case_of(current_store(), current_site(), specimen)
    obstacle = case.obstacle(Decision.NEGATIVE)
    return render_template(
        "by_eye.html",
        case=case,
        patient=known_patient(current_store(), case.specimen.patient),
        scales=[scale.name for scale in eyepiece_scales(current_site(), case.batch)],
        obstacle=obstacle and error_text(obstacle),
    )


@blueprint.post("/specimens/<specimen>/by-eye")
def sign_by_eye(specimen: str) -> ResponseReturnValue:
    released = release_by_eye(
        current_store(),
        current_site(),
        current_user(),
        specimen,
        grade=one_of(request.form.get("grade", ""), Grade),
        scale=request.form.get("scale", ""),
        version=forms.number("version", 1, _MOST),
        bacilli=whole_number(request.form.get("bacilli", ""), 0, 9999),
        reason=forms.reason(),
    )
    return _after(released)


@blueprint.get("/specimens/<specimen>/slip")
def slip(specimen: str) -> str:
    store = current_store()
    found, released = known_specimen(store, specimen)
    doubts = Doubts(store, current_site())
    row = {
        one.specimen: last for one, last in register.with_serial(store, found.year, found.serial)
    }
    return render_template(
        "slip.html",
        specimen=found,
        patient=known_patient(store, found.patient),
        smears=sorted(smears_of(register.records_about(store, row)), key=lambda one: one.name),
        released=released,
        doubts={name: doubts.about(last) for name, last in row.items()},
        copies=register.copies_printed(store, specimen, released.version) if released else 0,
    )


@blueprint.post("/specimens/<specimen>/slip")
def print_slip(specimen: str) -> ResponseReturnValue:
    if released := known_specimen(current_store(), specimen)[1]:
        register.count_print(current_store(), specimen, released.version)
    # The query makes the browser load the page again, which a fragment alone would not.
    return redirect(url_for(".slip", specimen=specimen, printing=1, _anchor="print"), 303)


def _after(released: Release) -> ResponseReturnValue:
    if released.version > 1:
        flash(_("Corrected. Tell the clinician now, and print a new slip."), "warning")
    elif released.decision is Decision.INCONCLUSIVE:
        flash(_("Ask the patient for another specimen."), "warning")
    return redirect(url_for("specimens.page", specimen=released.specimen), 303)
