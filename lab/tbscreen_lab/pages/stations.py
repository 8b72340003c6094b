"""The stations, their alerts, and letting them in or shutting them out."""

from collections import Counter
from datetime import timedelta
from functools import lru_cache
from typing import Any

import sqlalchemy as sa
from flask import Blueprint, abort, flash, render_template, request
from flask.typing import ResponseReturnValue

from tbscreen.reports.indicators import INDICATORS
from tbscreen.reports.periods import Period
from tbscreen.store.patients import words_in
from tbscreen_lab import listing, totals
from tbscreen_lab.alerts import alerts
from tbscreen_lab.database import writing
from tbscreen_lab.pages.common import ID, Paging, engine, go, on_refusal_return_to
from tbscreen_lab.sync import enrolment
from tbscreen_lab.tables import now, stations

pages = Blueprint("stations", __name__)

_RECENT_RESULTS = 10


@pages.get("/")
def index() -> ResponseReturnValue:
    search = request.args.get("search", "").strip()
    in_service = stations.c.enrolled_at.is_not(None) & stations.c.revoked_at.is_(None)
    this_week = stations.c.last_heard_at > now() - timedelta(days=7)
    with engine().connect() as connection:
        # Not in SQL, since the two databases disagree on letter case and know no accents.
        plain = {n: _plain(name) for n, name in listing.station_names(connection).items()}
        sought = _plain(search)
        found = sorted((n for n, name in plain.items() if sought in name), key=plain.__getitem__)
        paging = Paging.given(len(found))
        numbers = found[paging.start : paging.end]
        shown = connection.execute(sa.select(stations).where(stations.c.id.in_(numbers)))
        rows = sorted(shown, key=lambda row: plain[row.id])
        counted = sa.select(sa.func.count(), sa.func.count().filter(this_week)).where(in_service)
        serving, heard = connection.execute(counted).one()
        return render_template(
            "stations.html",
            stations=rows,
            paging=paging,
            search=search,
            serving=serving,
            heard=heard,
            overall=sum(totals.by_period(connection, _three_months()).values(), Counter[str]()),
            counts=totals.by_station(connection, _three_months(), numbers),
            alerts=alerts(connection, now(), numbers),
            indicators=INDICATORS,
        )


@pages.get(f"/stations/<{ID}:number>")
def station(number: int) -> ResponseReturnValue:
    with engine().connect() as connection:
        controls = listing.Selection(number, tests=("controls",))
        return render_template(
            "station.html",
            station=_station(connection, number),
            counts=totals.by_station(connection, _three_months(), [number])[number],
            alerts=alerts(connection, now(), [number]),
            results=listing.newest(connection, listing.Selection(number), _RECENT_RESULTS),
            controls=listing.newest(connection, controls, _RECENT_RESULTS),
            indicators=INDICATORS,
        )


@pages.get("/alerts")
def all_alerts() -> ResponseReturnValue:
    with engine().connect() as connection:
        found = alerts(connection, now())
    paging = Paging.given(len(found))
    return render_template("alerts.html", alerts=found[paging.start : paging.end], paging=paging)


@pages.post("/stations/invite")
def invite() -> ResponseReturnValue:
    on_refusal_return_to("stations.index")
    name, key = request.form["name"], enrolment.lab_key(engine())
    with writing(engine()) as connection:
        code = enrolment.invite(connection, name)
    file_name, file = enrolment.invitation_file(key, name, code)
    return render_template(
        "invitation.html",
        name=name,
        code=code,
        days=enrolment.CODE_LASTS.days,
        file_name=file_name,
        file=file,
    )


@pages.post(f"/stations/<{ID}:number>/revoke")
def revoke(number: int) -> ResponseReturnValue:
    on_refusal_return_to("stations.station", number=number)
    with writing(engine()) as connection:
        enrolment.revoke(connection, _station(connection, number).name)
    flash("The station is revoked. What it has already sent is kept.")
    return go("stations.station", number=number)


def _station(connection: sa.Connection, number: int) -> sa.Row[*tuple[Any, ...]]:
    row = connection.execute(sa.select(stations).where(stations.c.id == number)).first()
    return row or abort(404, "There is no such station.")


@lru_cache(maxsize=10_000)
def _plain(name: str) -> str:
    return " ".join(words_in(name))


def _three_months() -> list[Period]:
    return Period.month_of(now().date()).with_earlier(3)
