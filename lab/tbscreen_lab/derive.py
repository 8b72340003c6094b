"""Keeping results and running totals in step with the records, inside the ingest transaction."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import cache
from typing import Any

import msgspec
import sqlalchemy as sa
from msgspec.structs import replace
from sqlalchemy.dialects import postgresql, sqlite

from tbscreen.reports.indicators import SIMULATED, Counts, counts_by_day, first_release
from tbscreen.reports.periods import Period
from tbscreen.reports.results import DOUBTED, Result, Smear
from tbscreen.reports.standing import results_of
from tbscreen.store.codec import decode_record
from tbscreen_lab.ancestry import Ancestry
from tbscreen_lab.supervision_tables import COUNTED, fhir_receipts, results, tallies
from tbscreen_lab.tables import records

_THREADS_AT_ONCE = 500

decode_result = msgspec.json.Decoder(Result).decode

_RECORDS = sa.select(
    records.c.id, records.c.thread, records.c.run, records.c.run_start, records.c.content
).where(
    records.c.station_id == sa.bindparam("station"),
    records.c.thread.in_(sa.bindparam("values", expanding=True)),
)
_RESULTS_BY = {
    column: sa.select(
        results.c.id, results.c.thread, results.c.entry, results.c.revision, results.c.content
    ).where(
        results.c.station_id == sa.bindparam("station"),
        results.c[column].in_(sa.bindparam("values", expanding=True)),
    )
    for column in ("name", "entry")
}
_UPDATE = results.update().where(results.c.id == sa.bindparam("row"))


def state_of(kind: str, status: str, decision: str | None) -> str:
    """One indexed word for all that lists are filtered by."""
    return f"{kind}/{status}/{decision or ''}"


def absorb(connection: sa.Connection, station_id: int, threads: Sequence[str]) -> None:
    """Derive anew the results of threads that gained records. The station must be locked."""
    distinct = list(dict.fromkeys(threads))
    for start in range(0, len(distinct), _THREADS_AT_ONCE):
        _absorb(connection, station_id, distinct[start : start + _THREADS_AT_ONCE])


def _absorb(connection: sa.Connection, station_id: int, threads: Collection[str]) -> None:
    fresh = _derive(connection, station_id, threads)
    stored = _neighbours(connection, station_id, [result for _, result in fresh])
    before = [(row.thread, decode_result(row.content)) for row in stored]
    changed = set(threads)
    after = fresh + [(thread, result) for thread, result in before if thread not in changed]

    rows = {result.key: row for row, (_, result) in zip(stored, before, strict=True)}
    after = _under_pushed_keys(connection, after, rows)
    names = Counter((type(result), result.name) for _, result in after)
    inserts, updates = [], []
    for thread, result in after:
        if names[type(result), result.name] > 1:
            result = replace(result, twin=True)
        values = _columns(result)
        if (row := rows.pop(result.key, None)) is None:
            inserts.append(values | {"station_id": station_id, "thread": thread, "revision": 1})
        elif row.content != values["content"]:
            updates.append(values | {"row": row.id, "revision": row.revision + 1})
    if inserts:
        connection.execute(results.insert(), inserts)
    if updates:
        connection.execute(_UPDATE, updates)
    if rows:
        connection.execute(results.delete().where(results.c.id.in_(r.id for r in rows.values())))
    retally(connection, station_id, [one for _, one in before], [one for _, one in after])


def _under_pushed_keys(
    connection: sa.Connection,
    after: list[tuple[str, Result]],
    rows: Mapping[str, sa.Row[*tuple[Any, ...]]],
) -> list[tuple[str, Result]]:
    """A first record that arrives late changes a result's key, but not if a server knows it.

    The report there would otherwise stay as it is, out of the reach of any correction.
    """
    lost = sorted(rows.keys() - {result.key for _, result in after})
    if not lost:
        return after
    number = fhir_receipts.c.result_id
    pushed = set(connection.scalars(sa.select(number).where(number.in_(rows[k].id for k in lost))))
    free = {rows[key].thread: key for key in lost if rows[key].id in pushed}
    return [
        (thread, one if one.key in rows else replace(one, key=free.pop(thread, one.key)))
        for thread, one in after
    ]


def _derive(
    connection: sa.Connection, station_id: int, threads: Collection[str]
) -> list[tuple[str, Result]]:
    rows = connection.execute(_RECORDS, {"station": station_id, "values": list(threads)}).all()
    ancestry = Ancestry(connection, station_id)
    by_thread = defaultdict(list)
    for _, thread, run, run_start, content in sorted(rows):
        record = decode_record(content)
        ancestry.place(record, run, run_start)
        by_thread[thread].append(record)
    return [
        (thread, result)
        for thread, found in by_thread.items()
        for result in results_of(sorted(found, key=lambda one: one.seq), ancestry.precedes)
    ]


def _neighbours(
    connection: sa.Connection, station_id: int, fresh: Sequence[Result]
) -> list[sa.Row[*tuple[Any, ...]]]:
    """Stored results that share a name or a register row with these, their old selves included."""

    def having(column: str, values: set[str | None]) -> Sequence[sa.Row[*tuple[Any, ...]]]:
        parameters = {"station": station_id, "values": list(values - {None})}
        return connection.execute(_RESULTS_BY[column], parameters).all()

    named = having("name", {storable(result.name) for result in fresh})
    entries = {_entry(result) for result in fresh} | {row.entry for row in named}
    return list({row.id: row for row in (*named, *having("entry", entries))}.values())


def storable(text: str) -> str:
    """PostgreSQL holds no NUL in text, and no very long text in an index."""
    return text[:200].replace("\0", " ")


def _entry(result: Result) -> str | None:
    if isinstance(result, Smear) and result.specimen:
        return storable(f"{result.specimen.year}-{result.specimen.serial}")
    return None


def _columns(result: Result) -> dict[str, Any]:
    decision = DOUBTED if result.doubted else result.decision
    reader, read_on = (not result.simulated and first_release(result)) or (None, None)
    return {
        "reader": reader and storable(reader),
        "read_on": read_on,
        "name": storable(result.name),
        "entry": _entry(result),
        "day": result.day,
        "state": state_of(str(result.__struct_config__.tag), result.status, decision),
        "content": msgspec.json.encode(result),
    }


def retally(
    connection: sa.Connection, station_id: int, before: Sequence[Result], after: Sequence[Result]
) -> None:
    """Simulated slides count under their own measure, and under no other."""
    changes: defaultdict[Period, Counts] = defaultdict(Counter)
    for apply, found in ((Counter.subtract, before), (Counter.update, after)):
        real = counts_by_day(one for one in found if not one.simulated)
        simulated = ((one.day, Counter([SIMULATED])) for one in found if one.simulated)
        for day, counts in (*real.items(), *simulated):
            apply(changes[Period.month_of(day)], counts)
            apply(changes[Period.quarter_of(day)], counts)
    rows = [
        {"period": str(period), "station_id": station_id, **{one: counts[one] for one in COUNTED}}
        for period, counts in changes.items()
        if any(counts.values())
    ]
    if rows:
        connection.execute(_add_to_tallies(connection.dialect.name), rows)


@cache
def _add_to_tallies(dialect: str) -> sa.Executable:
    # Building this takes longer than running it.
    insert = sqlite.insert(tallies) if dialect == "sqlite" else postgresql.insert(tallies)
    sums = {measure: tallies.c[measure] + insert.excluded[measure] for measure in COUNTED}
    return insert.on_conflict_do_update(index_elements=["period", "station_id"], set_=sums)
