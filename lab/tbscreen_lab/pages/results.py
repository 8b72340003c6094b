"""The list of results, and one result with its history and pictures."""

from dataclasses import replace
from datetime import date

import sqlalchemy as sa
from flask import Blueprint, abort, render_template, request
from flask.typing import ResponseReturnValue

from tbscreen.reports.results import Film, Smear, Status
from tbscreen_lab import listing
from tbscreen_lab.derive import storable
from tbscreen_lab.doubts import is_discredited
from tbscreen_lab.galleries import gallery_of, pictures_named
from tbscreen_lab.pages import common
from tbscreen_lab.pages.common import PAGE_ROWS, engine
from tbscreen_lab.tables import patients

pages = Blueprint("results", __name__)

_LARGEST_ROW = 2**63 - 1


@pages.get("/results")
def index() -> ResponseReturnValue:
    selection = replace(
        common.selection_given(),
        statuses=tuple(status for status in Status if status == request.args.get("status")),
        decision=request.args.get("decision", ""),
        name=request.args.get("name", "").strip(),
    )
    if (test := request.args.get("test", "")) in selection.tests:
        selection = replace(selection, tests=(test,))
    with engine().connect() as connection:
        found = listing.newest(connection, selection, PAGE_ROWS + 1, _place_given())
        names = listing.station_names(connection)
    older = ""
    if found[PAGE_ROWS:]:
        last = found[PAGE_ROWS - 1]
        older = common.same_page(day=last.result.day, before=last.id)
    return render_template(
        "results.html",
        results=found[:PAGE_ROWS],
        older=older,
        newest=common.same_page(day="", before="") if _place_given() else "",
        selection=selection,
        names=names,
        periods=common.periods_offered(selection.period),
        statuses=list(Status),
    )


def _place_given() -> listing.Place | None:
    before = common.number_given("before", _LARGEST_ROW)
    day = request.args.get("day", type=date.fromisoformat)
    return (day, before) if day and before else None


@pages.get(f"/results/<int(max={_LARGEST_ROW}):number>")
def result(number: int) -> ResponseReturnValue:
    with engine().connect() as connection:
        one = listing.result_numbered(connection, number)
        if one is None or not isinstance(found := one.result, Smear | Film):
            abort(404, "There is no such result.")
        same_name = listing.Selection(one.station_id, name=found.name)
        shared = sa.select(patients).where(
            patients.c.station_id == one.station_id, patients.c.patient == storable(found.patient)
        )
        context = {
            "listed": one,
            "result": found,
            "twins": [
                x for x in listing.newest(connection, same_name, PAGE_ROWS) if x.id != number
            ],
            "person": connection.execute(shared).first(),
            "discredited": is_discredited(connection, one.station_id, found),
        }
        if isinstance(found, Film):
            pictures = pictures_named(connection, one.station_id, [found.picture])
            return render_template("film.html", pictures=pictures, **context)
        scans = [(scan, gallery_of(connection, one.station_id, scan)) for scan in found.scans[::-1]]
        return render_template("smear.html", scans=scans, **context)
