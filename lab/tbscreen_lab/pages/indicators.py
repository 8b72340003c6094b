"""A period's indicators, and their course over the periods before it."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from flask import Blueprint, render_template
from flask.typing import ResponseReturnValue

from tbscreen.reports.indicators import (
    INDICATORS,
    MEASURES,
    Counts,
    false_alarms_per_mm2,
)
from tbscreen.reports.periods import Period
from tbscreen_lab import listing, totals
from tbscreen_lab.pages import charts, common
from tbscreen_lab.pages.charts import Chart, Value
from tbscreen_lab.pages.common import engine, period_text

pages = Blueprint("indicators", __name__)

_PERIODS_SHOWN = 8
_CHARTED = ("diagnosis_positivity", "follow_up_positivity", "low_positives", "within_48_hours")


@pages.get("/indicators")
def index() -> ResponseReturnValue:
    selection = common.selection_given()
    period = selection.period or common.this_quarter()
    selection = replace(selection, period=period)
    with engine().connect() as connection:
        names = listing.station_names(connection)
        course = totals.by_period(
            connection, period.with_earlier(_PERIODS_SHOWN), selection.station_id
        )
        readers = totals.workloads_in(connection, selection) if selection.station_id else []
    return render_template(
        "indicators.html",
        selection=selection,
        names=names,
        periods=common.periods_offered(period),
        counts=course[period],
        charts=list(_charts(course)),
        frame=charts,
        readers=readers,
        indicators=INDICATORS,
        measures=MEASURES,
    )


def _charts(course: Mapping[Period, Counts]) -> Iterator[Chart]:
    columns = [(period_text(period), counts) for period, counts in course.items()]
    received = [(label, counts["specimens"]) for label, counts in columns]
    values = [Value(label, count, f"{count:,}") for label, count in received]
    yield Chart(MEASURES["specimens"], values, bars=True)
    for indicator in (INDICATORS[name] for name in _CHARTED):
        values = []
        for label, counts in columns:
            share = indicator.share(counts)
            text = f"{share.percent or 0:.1f}% ({share.count:,} of {share.out_of:,})"
            values.append(
                Value(label, share.percent, text, share.interval if share.out_of else None)
            )
        yield Chart(indicator.title, values, "%")
    rates = [(label, false_alarms_per_mm2(counts)) for label, counts in columns]
    values = [Value(label, rate, f"{rate or 0:.2f} per mm²") for label, rate in rates]
    yield Chart("False alarms per mm² on negative slides", values)
