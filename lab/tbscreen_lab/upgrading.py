"""Results that release 0.1.0 derived, brought under today's rules. No record is touched."""

from collections import defaultdict

import sqlalchemy as sa

from tbscreen.reports.indicators import SIMULATED
from tbscreen.reports.results import Film, Result, Smear
from tbscreen_lab.derive import absorb, decode_result, retally
from tbscreen_lab.supervision_tables import results, tallies


def upgrade_results(connection: sa.Connection) -> None:
    """Only those that may change are derived again, since a country's would take hours."""
    with_simulated = sa.select(tallies.c.station_id).where(tallies.c[SIMULATED] > 0).distinct()
    for station_id in connection.scalars(with_simulated).all():
        _count_again(connection, station_id)

    threads = defaultdict(list)
    stored = sa.select(results.c.station_id, results.c.thread, results.c.content)
    for station_id, thread, content in connection.execute(stored.execution_options(yield_per=1000)):
        if _may_change(decode_result(content)):
            threads[station_id].append(thread)
    for station_id, stale in threads.items():
        absorb(connection, station_id, stale)


def _count_again(connection: sa.Connection, station_id: int) -> None:
    own = sa.select(results.c.id, results.c.content).filter_by(station_id=station_id)
    standing = {row.id: decode_result(row.content) for row in connection.execute(own)}
    connection.execute(tallies.delete().filter_by(station_id=station_id))
    retally(connection, station_id, [], list(standing.values()))
    simulated = results.c.id.in_(number for number, one in standing.items() if one.simulated)
    connection.execute(results.update().where(simulated).values(reader=None, read_on=None))


def _may_change(result: Result) -> bool:
    if isinstance(result, Smear):  # an unreleased scan may be a later positive, or simulated
        released = {signed.release.scan for signed in result.versions}
        return any(scan.scan not in released for scan in result.scans)
    # A film may have been moved to another patient since its release.
    return (
        isinstance(result, Film) and result.released and result.changed_at != result.versions[-1].at
    )
