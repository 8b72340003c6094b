"""Reading the running totals."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from typing import Any

import sqlalchemy as sa

from tbscreen.reports.indicators import Counts, Workload, workloads_of
from tbscreen.reports.periods import Period
from tbscreen_lab.listing import Selection
from tbscreen_lab.supervision_tables import COUNTED, results, tallies


def by_period(
    connection: sa.Connection, periods: Sequence[Period], station_id: int | None = None
) -> dict[Period, Counts]:
    """Counts for one station, or for all together."""
    only = None if station_id is None else [station_id]
    found = _summed(connection, tallies.c.period, periods, only, COUNTED)
    return {period: found[str(period)] for period in periods}


def by_station(
    connection: sa.Connection,
    periods: Sequence[Period],
    station_ids: Collection[int] | None = None,
    measures: Sequence[str] = COUNTED,
) -> dict[int, Counts]:
    """Counts over all of `periods`. A station that reported nothing in them is not listed."""
    return _summed(connection, tallies.c.station_id, periods, station_ids, measures)


def workloads_in(connection: sa.Connection, selection: Selection) -> list[Workload]:
    """For one station, since readers' names mean nothing across stations."""
    group = (results.c.reader, results.c.read_on)
    query = sa.select(*group, sa.func.count()).where(
        *selection.conditions, results.c.reader.is_not(None)
    )
    rows = connection.execute(query.group_by(*group))
    return workloads_of({(reader, day): count for reader, day, count in rows})


def _summed(
    connection: sa.Connection,
    group: sa.ColumnElement[Any],
    periods: Sequence[Period],
    station_ids: Collection[int] | None,
    measures: Sequence[str],
) -> defaultdict[Any, Counts]:
    sums = (sa.cast(sa.func.sum(tallies.c[measure]), sa.BigInteger) for measure in measures)
    query = sa.select(group, *sums).where(tallies.c.period.in_([str(one) for one in periods]))
    if station_ids is not None:
        query = query.where(tallies.c.station_id.in_(station_ids))
    found: defaultdict[Any, Counts] = defaultdict(Counter)
    for key, *values in connection.execute(query.group_by(group)).all():
        found[key] = Counter(dict(zip(measures, values, strict=True)))
    return found
