"""Released results that later evidence speaks against: a failed control, or a positive scan."""

from collections import defaultdict
from collections.abc import Collection
from datetime import date, timedelta

import sqlalchemy as sa

from tbscreen.core.sequential import Decision
from tbscreen.reports.results import DOUBTED, Controls, Result, Smear, Status
from tbscreen_lab.derive import decode_result, state_of, storable
from tbscreen_lab.supervision_tables import results

_STAINED_WITHIN = timedelta(days=31)  # of a specimen's receipt

_FAILED = sa.select(results.c.station_id, results.c.content).where(
    results.c.state == state_of("controls", Status.FINAL, "failed")
)


def is_discredited(connection: sa.Connection, station_id: int, result: Result) -> bool:
    own = (results.c.station_id == station_id, results.c.name == storable(_batch_behind(result)))
    return bool(_amended(connection, *own))


def discredited_since(
    connection: sa.Connection, first_day: date, station_ids: Collection[int] | None
) -> defaultdict[int, list[str]]:
    """Specimens by station, for the batches stained from that day on."""
    found: defaultdict[int, list[str]] = defaultdict(list)
    for station_id, batch in _amended(connection, *_recent(first_day, station_ids)):
        near = sa.select(results.c.content).where(
            results.c.station_id == station_id,
            results.c.day.between(batch.day - _STAINED_WITHIN, batch.day + _STAINED_WITHIN),
        )
        read = map(decode_result, connection.scalars(near.order_by(results.c.day, results.c.id)))
        found[station_id] += [one.name for one in read if _batch_behind(one) == batch.name]
    return found


def doubted_since(
    connection: sa.Connection, first_day: date, station_ids: Collection[int] | None
) -> defaultdict[int, list[str]]:
    """Negative specimens by station, for those received from that day on."""
    states = [state_of("smear", status, DOUBTED) for status in (Status.FINAL, Status.CORRECTED)]
    query = sa.select(results.c.station_id, results.c.name).where(
        results.c.state.in_(states), *_recent(first_day, station_ids)
    )
    found = defaultdict(list)
    for station_id, name in sorted(connection.execute(query)):
        found[station_id].append(name)
    return found


def _recent(first_day: date, station_ids: Collection[int] | None) -> list[sa.ColumnElement[bool]]:
    days = results.c.day.between(first_day, date.max - _STAINED_WITHIN)
    return [days] if station_ids is None else [days, results.c.station_id.in_(station_ids)]


def _amended(
    connection: sa.Connection, *conditions: sa.ColumnElement[bool]
) -> list[tuple[int, Controls]]:
    """A batch that fails at once releases nothing, and changing a control takes a reason."""
    rows = connection.execute(_FAILED.where(*conditions))
    failed = ((station_id, decode_result(content)) for station_id, content in rows)
    return [(at, one) for at, one in failed if isinstance(one, Controls) and one.batch.reason]


def _batch_behind(result: Result) -> str:
    if isinstance(result, Smear) and result.released and result.decision != Decision.INCONCLUSIVE:
        return result.versions[-1].release.batch
    return ""
