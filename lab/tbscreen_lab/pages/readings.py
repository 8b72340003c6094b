"""A reader's pages. They show no result, score, picture or other reading."""

import sqlalchemy as sa
from flask import Blueprint, abort, flash, g, render_template, request
from flask.typing import ResponseReturnValue

from tbscreen_lab import rechecking
from tbscreen_lab.database import writing
from tbscreen_lab.pages.common import ID, engine, go, on_refusal_return_to, paged
from tbscreen_lab.supervision_tables import recheck_slides, rechecks

pages = Blueprint("readings", __name__)


@pages.get("/readings")
def index() -> ResponseReturnValue:
    due = sa.select(recheck_slides.c.recheck_id).where(rechecking.due_from(g.user.name))
    with engine().connect() as connection:
        rows, paging = paged(connection, rechecking.summaries(rechecks.c.id.in_(due)))
    return render_template("readings.html", rechecks=rows, paging=paging)


@pages.get(f"/readings/<{ID}:number>")
def sheet(number: int) -> ResponseReturnValue:
    with engine().connect() as connection:
        row = connection.execute(rechecking.summaries(rechecks.c.id == number)).first()
        slides = rechecking.blind_slides(connection, number, g.user.name)
    return render_template(
        "sheet.html",
        recheck=row or abort(404, "There is no such recheck."),
        slides=slides,
        grades=rechecking.READINGS,
    )


@pages.post(f"/readings/<{ID}:number>")
def record(number: int) -> ResponseReturnValue:
    on_refusal_return_to("readings.sheet", number=number)
    with writing(engine()) as connection:
        readings = {
            slide.id: grade
            for slide in rechecking.blind_slides(connection, number, g.user.name)
            if (grade := request.form.get(f"slide-{slide.id}"))
        }
        count = rechecking.record_readings(connection, number, g.user.name, readings)
    flash(f"Readings saved: {count}.")
    return go("readings.index")
