"""The supervisor's side of rechecking: samples, the error grid and feedback."""

from collections import Counter

from flask import Blueprint, abort, flash, g, render_template, request
from flask.typing import ResponseReturnValue

from tbscreen.core.errors import BadInput
from tbscreen.reports.recheck import GRID_GRADES, classify
from tbscreen_lab import accounts, listing, rechecking
from tbscreen_lab.database import writing
from tbscreen_lab.pages import common
from tbscreen_lab.pages.common import ID, engine, go, on_refusal_return_to
from tbscreen_lab.supervision_tables import rechecks
from tbscreen_lab.tables import now

pages = Blueprint("rechecks", __name__)


@pages.get("/rechecks")
def index() -> ResponseReturnValue:
    chosen = common.selection_given()
    period = chosen.period or common.this_quarter().shifted(-1)
    with engine().connect() as connection:
        rows, paging = common.paged(connection, rechecking.summaries())
        return render_template(
            "rechecks.html",
            rechecks=rows,
            paging=paging,
            slides=rechecking.slides_of(connection, [row.id for row in rows]),
            names=listing.station_names(connection),
            station=chosen.station_id,
            period=period,
            periods=common.periods_offered(period),
            readers=sum(user.role == "reader" for user in accounts.all_users(connection)),
            most_slides=rechecking.MOST_SLIDES,
        )


@pages.post("/rechecks")
def draw() -> ResponseReturnValue:
    chosen, size = common.selection_given(), common.number_given("size") or 0
    on_refusal_return_to(
        "rechecks.index", station=chosen.station_id, period=chosen.period, size=size
    )
    if chosen.station_id is None or chosen.period is None:
        raise BadInput("A sample needs a station and a period. Choose both.")
    number = rechecking.draw(engine(), chosen.station_id, chosen.period, size, g.user.name, now())
    flash("The sample is drawn. Ask the station for these slides, and have them restained.")
    with engine().connect() as connection:
        if len(rechecking.slides_of(connection, [number])[number]) < size:
            flash(f"There were fewer than {size} slides to draw from, so all are taken.", "doubt")
    return go("rechecks.recheck", number=number)


@pages.get(f"/rechecks/<{ID}:number>")
def recheck(number: int) -> ResponseReturnValue:
    with engine().connect() as connection:
        row = connection.execute(rechecking.summaries(rechecks.c.id == number)).first()
        slides = rechecking.slides_of(connection, [number])[number]
    return render_template(
        "recheck.html",
        recheck=row or abort(404, "There is no such recheck."),
        slides=slides,
        grid=Counter((slide.reported, slide.final) for slide in slides),
        grades=GRID_GRADES,
        classify=classify,
        most_characters=rechecking.MOST_COMMENT_CHARACTERS,
    )


@pages.post(f"/rechecks/<{ID}:number>/feedback")
def send_feedback(number: int) -> ResponseReturnValue:
    on_refusal_return_to("rechecks.recheck", number=number)
    with writing(engine()) as connection:
        rechecking.send_feedback(connection, number, g.user.name, request.form["comment"], now())
    flash("The feedback will reach the station at its next sync.")
    return go("rechecks.recheck", number=number)
