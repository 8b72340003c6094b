"""Stain batches and their controls."""

from collections.abc import Iterator
from datetime import timedelta

from flask import Blueprint, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from tbscreen.bundle.manifest import Stain
from tbscreen.core.clinic_records import StainBatch
from tbscreen.core.grading import Grade
from tbscreen.kiosk import forms
from tbscreen.kiosk.context import State, StatusRow, Tile, current_store, current_user
from tbscreen.kiosk.language import N_, _
from tbscreen.station import clock
from tbscreen.station.batches import (
    batch_named,
    batch_of_day,
    has_faded,
    recent_batches,
    record_controls,
    start_batch,
)
from tbscreen.station.entry import one_of
from tbscreen.store import register
from tbscreen.store.patients import patients_coded

blueprint = Blueprint("batches", __name__, url_prefix="/batches")

TILES = [Tile(N_("Stain batches"), "batches.index", "stain", "home", order=50)]
_BATCHES_SHOWN = 30
_SPECIMENS_SHOWN = 200
_MAX_HOURS_AGO = 24 * 7


@blueprint.app_template_global()
def batch_state(batch: StainBatch) -> tuple[State, str]:
    if batch.failed:
        return "failed", _("Control failed")
    return ("ok", _("Controls passed")) if batch.passed else ("warning", _("Controls not read"))


def home_rows() -> Iterator[StatusRow]:
    batch = batch_of_day(current_store(), clock.now().date())
    if batch is None:
        yield StatusRow(_("Stain batch"), "warning", _("None today"), url=url_for("batches.new"))
    else:
        url = url_for("batches.page", batch=batch.batch)
        yield StatusRow(_("Stain batch"), *batch_state(batch), url=url)


status_rows = home_rows


@blueprint.get("")
def index() -> str:
    batches = register.newest_batches(current_store(), _BATCHES_SHOWN)
    return render_template("batches.html", batches=batches)


@blueprint.get("/new")
def new() -> str:
    waiting = register.waiting(current_store(), _SPECIMENS_SHOWN)
    batches = (batch_named(current_store(), name) for name in {one.batch for one in waiting} - {""})
    good = {one.batch for one in batches if not (one.failed or has_faded(one, clock.now()))}
    return render_template(
        "batch_new.html",
        last=next(iter(recent_batches(current_store())), None),
        unstained=[one for one in reversed(waiting) if one.batch not in good],
    )


@blueprint.post("/new")
def create() -> ResponseReturnValue:
    batch = start_batch(
        current_store(),
        current_user(),
        forms.chosen("stain", Stain),
        request.form["lots"],
        clock.now() - timedelta(hours=forms.number("hours_ago", 0, _MAX_HOURS_AGO)),
        request.form.getlist("specimen"),
    )
    return redirect(url_for(".page", batch=batch.batch), 303)


@blueprint.get("/<batch>")
def page(batch: str) -> str:
    specimens = register.in_batch(current_store(), batch, _SPECIMENS_SHOWN)
    return render_template(
        "batch.html",
        batch=batch_named(current_store(), batch),
        specimens=specimens,
        patients=patients_coded(current_store(), [one.patient for one, _release in specimens]),
    )


@blueprint.post("/<batch>")
def save_controls(batch: str) -> ResponseReturnValue:
    positive, negative = (
        one_of(text, Grade) if (text := request.form.get(control)) else None
        for control in ("positive", "negative")
    )
    store = current_store()
    saved = record_controls(store, current_user(), batch, positive, negative, forms.reason())
    if saved.failed:
        return redirect(url_for(".page", batch=batch), 303)
    if saved.passed:
        flash(_("Both controls passed. Results of this batch can be released."), "ok")
    return redirect(url_for("home.index"), 303)
