"""The register, the quarterly report and their export."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from flask import Blueprint, Response, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from tbscreen.kiosk.context import Tile, Workplace, current_site, current_store, supervisor_only
from tbscreen.kiosk.language import N_, _
from tbscreen.reports.indicators import INDICATORS, MEASURES
from tbscreen.reports.periods import Period
from tbscreen.reports.register import SLOTS, register_rows
from tbscreen.reports.standing import results_of
from tbscreen.station import clock
from tbscreen.station.doubts import Doubts
from tbscreen.station.entry import one_of
from tbscreen.station.exports import TABLES, csv_name, csv_of, export_csv
from tbscreen.station.installation import Installation
from tbscreen.station.totals import count_new_records, totals_in
from tbscreen.station.usb import usb_drive
from tbscreen.store import register
from tbscreen.store.errors import StoreError
from tbscreen.store.patients import patients_coded

blueprint = Blueprint("reports", __name__)

TILES = [
    Tile(N_("Register"), "reports.register_page", "register", order=1),
    Tile(N_("Quarterly report"), "reports.quarter", "chart", order=2),
]
ROWS_A_PAGE = 20
_PAST_THE_END = (10_000, 0)
_COUNT_EVERY_S = 300


@contextmanager
def running(place: Workplace) -> Iterator[None]:
    """Count records as they come, so that the report never has a quarter to catch up on."""
    stopping = threading.Event()

    def keep_counting() -> None:
        while not stopping.wait(_COUNT_EVERY_S):
            # The report page tries again, and shows the fault.
            with suppress(StoreError), place.home.open_store() as store:
                while count_new_records(store) and not stopping.wait(0.2):
                    pass

    thread = threading.Thread(target=keep_counting, name="totals", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        thread.join()


@blueprint.get("/register")
@blueprint.get("/register/before/<int(max=9999):year>/<int(max=9999999):serial>")
def register_page(year: int = _PAST_THE_END[0], serial: int = _PAST_THE_END[1]) -> str:
    store = current_store()
    keys = register.rows_from(store, (year, serial), ROWS_A_PAGE + 1, older=True)
    shown = keys[:ROWS_A_PAGE]
    names = register.names_in_rows(store, shown[-1], shown[0]) if shown else []
    rows = register_rows(results_of(register.records_about(store, names)))
    newer = register.rows_from(store, shown[0], ROWS_A_PAGE, older=False) if shown else []
    return render_template(
        "register.html",
        rows=rows,
        slots=SLOTS,
        doubt_about=Doubts(store, current_site()).about,
        patients=patients_coded(store, [row.request.patient for row in rows]),
        older=_page_before(*shown[-1]) if len(keys) > ROWS_A_PAGE else None,
        newer=_page_before(newer[-1][0], newer[-1][1] + 1) if newer else None,
    )


@blueprint.get("/report")
def quarter() -> str:
    period = _period()
    return render_template(
        "quarter.html",
        period=period,
        totals=totals_in(current_store(), period),
        indicators=INDICATORS.values(),
        measures=MEASURES,
        is_latest=period.last_day >= clock.now().date(),
    )


@blueprint.get("/export")
@supervisor_only
def export() -> str:
    return render_template("export.html", period=_period(), can_download=not Installation().exists)


@blueprint.post("/export/<table>")
@supervisor_only
def save_csv(table: str) -> ResponseReturnValue:
    path = export_csv(current_store(), _period(), one_of(table, TABLES), usb_drive())
    flash(_("Saved on the USB drive as %(file)s.", file=path.name), "ok")
    return redirect(url_for(".export", period=_period()), 303)


@blueprint.get("/export/<table>.csv")
@supervisor_only
def download_csv(table: str) -> ResponseReturnValue:
    content = csv_of(current_store(), _period(), one_of(table, TABLES))
    name = csv_name(current_store(), _period(), table)
    saved_as = {"Content-Disposition": f"attachment; filename={name}"}
    return Response(content, headers=saved_as, mimetype="text/csv")


def _period() -> Period:
    text = request.args.get("period")
    return Period.parse(text) if text else Period.quarter_of(clock.now().date())


def _page_before(year: int, serial: int) -> str:
    return url_for(".register_page", year=year, serial=serial)
