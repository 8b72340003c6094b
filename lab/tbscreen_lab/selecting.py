"""The options with which commands choose results."""

from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from sqlalchemy import Engine

    from tbscreen_lab.listing import Selection

station_option = click.option("--station", metavar="NAME", help="Only this station.")
period_option = click.option(
    "--period", metavar="PERIOD", help="A quarter (2026Q1) or month (202601), by date of receipt."
)


def selected(engine: "Engine", station: str | None, period: str | None) -> "Selection":
    from tbscreen.cli.output import with_progress
    from tbscreen.reports.periods import Period
    from tbscreen_lab.listing import Selection
    from tbscreen_lab.sync.enrolment import station_named

    with engine.connect() as connection:
        station_id = None if station is None else station_named(connection, station)
    return Selection(
        station_id,
        None if period is None else Period.parse(period),
        watch=lambda stations: with_progress(stations, "Stations", len(stations)),
    )
