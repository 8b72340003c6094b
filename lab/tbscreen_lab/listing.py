"""Finding results. Every list follows an index, so its speed does not depend on the lab's size."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import date
from itertools import product
from typing import Any, NamedTuple

import sqlalchemy as sa

from tbscreen.reports.periods import Period
from tbscreen.reports.results import DOUBTED, Result, Status
from tbscreen_lab.derive import decode_result, state_of, storable
from tbscreen_lab.supervision_tables import results
from tbscreen_lab.tables import stations

DECISIONS = {
    "smear": ("positive", "negative", "inconclusive", DOUBTED, None),
    "xray": ("refer", "do not refer", "inconclusive"),
    "controls": ("passed", "failed", "not read"),
}
_ROWS_AT_ONCE = 2000

Place = tuple[date, int]


@dataclass(frozen=True, slots=True)
class Selection:
    """Empty parts select everything."""

    station_id: int | None = None
    period: Period | None = None
    tests: tuple[str, ...] = ("smear", "xray")
    statuses: tuple[str, ...] = ()
    decision: str = ""
    name: str = ""
    # Long work takes its stations through this, so that a command can show progress.
    watch: Callable[[Collection[Any]], Iterable[Any]] = iter

    @property
    def states(self) -> list[str]:
        return [
            state_of(test, status, decision)
            for test in self.tests
            for status, decision in product(self.statuses or Status, DECISIONS[test])
            if self.decision in ("", decision, "negative" if decision == DOUBTED else "")
        ]

    @property
    def conditions(self) -> list[sa.ColumnElement[bool]]:
        """All but the states."""
        found: list[sa.ColumnElement[bool]] = []
        if self.station_id is not None:
            found.append(results.c.station_id == self.station_id)
        if self.period:
            found.append(results.c.day.between(self.period.first_day, self.period.last_day))
        if self.name:
            found.append(results.c.name == storable(self.name))
        return found


class Listed(NamedTuple):
    id: int
    station_id: int
    station: str
    revision: int
    result: Result


def station_names(connection: sa.Connection, station_id: int | None = None) -> dict[int, str]:
    query = sa.select(stations.c.id, stations.c.name).order_by(stations.c.name)
    if station_id is not None:
        query = query.where(stations.c.id == station_id)
    return {row.id: row.name for row in connection.execute(query)}


def result_numbered(connection: sa.Connection, number: int) -> Listed | None:
    return next(iter(listed(connection, rows_where(results.c.id == number))), None)


def newest(
    connection: sa.Connection, selection: Selection, count: int, before: Place | None = None
) -> list[Listed]:
    """The `count` results that come after `before`, newest first."""
    conditions = selection.conditions
    if before:
        conditions.append(sa.tuple_(results.c.day, results.c.id) < before)
    order = (results.c.day.desc(), results.c.id.desc())
    places = sa.select(results.c.day, results.c.id).where(*conditions).order_by(*order).limit(count)
    if selection.station_id is not None or selection.name:
        parts = [places.where(_in_states(selection))]
    else:
        # One look into the index for each state; a single query could read a million rows
        # to find that a rare state has none.
        parts = [places.where(results.c.state == state) for state in selection.states]
    if not parts:
        return []
    found = connection.execute(sa.union_all(*(part.subquery().select() for part in parts)))
    numbers = [number for _, number in sorted(found, reverse=True)[:count]]
    return listed(connection, rows_where(results.c.id.in_(numbers)).order_by(*order))


def every(
    engine: sa.Engine, selection: Selection, *conditions: sa.ColumnElement[bool]
) -> Iterator[Listed]:
    """By station, oldest first. No connection is held between pieces, as that would stall syncs."""
    with engine.connect() as connection:
        names = station_names(connection, selection.station_id)
    for station_id in selection.watch(names):
        own = replace(selection, station_id=station_id)
        query = rows_where(*own.conditions, _in_states(own), *conditions)
        query = rest = query.order_by(results.c.day, results.c.id).limit(_ROWS_AT_ONCE)
        while True:
            with engine.connect() as connection:
                piece = listed(connection, rest)
            yield from piece
            if len(piece) < _ROWS_AT_ONCE:
                break
            last = (piece[-1].result.day, piece[-1].id)
            rest = query.where(sa.tuple_(results.c.day, results.c.id) > last)


def _in_states(selection: Selection) -> sa.ColumnElement[bool]:
    # As an expression it cannot lure the planner from the station's index to the state's.
    return (results.c.state + "").in_(selection.states)


def rows_where(*conditions: sa.ColumnElement[bool]) -> sa.Select[*tuple[Any, ...]]:
    columns = (results.c.station_id, stations.c.name, results.c.revision, results.c.content)
    return sa.select(results.c.id, *columns).join_from(results, stations).where(*conditions)


def listed(connection: sa.Connection, query: sa.Select[*tuple[Any, ...]]) -> list[Listed]:
    return [
        Listed(number, station_id, station, revision, decode_result(content))
        for number, station_id, station, revision, content in connection.execute(query).all()
    ]
