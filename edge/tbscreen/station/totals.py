"""The counts behind the quarterly report, kept for each day so that any quarter opens at once."""

from collections import Counter
from dataclasses import dataclass
from datetime import date
from itertools import islice

import msgspec

from tbscreen.core.clinic_records import StainBatch
from tbscreen.core.xray_records import XrayReading, XrayRelease, XrayResult
from tbscreen.reports.indicators import (
    MEASURES,
    Counts,
    Workload,
    counts_by_day,
    first_release,
    workloads_of,
)
from tbscreen.reports.periods import Period
from tbscreen.reports.results import Result
from tbscreen.reports.standing import results_of
from tbscreen.store import register
from tbscreen.store.database import Store

# The store is locked while these are counted, and a scan may be waiting to write.
_RECORDS_AT_ONCE = 1000
_UNREGISTERED_KINDS = (StainBatch.kind, XrayResult.kind, XrayReading.kind, XrayRelease.kind)


class _Day(msgspec.Struct):
    counts: dict[str, int]
    first_releases: list[tuple[str, date, int]]  # reader, day released, slides


@dataclass(frozen=True, slots=True)
class Totals:
    counts: Counts
    workloads: list[Workload]


def totals_in(store: Store, period: Period) -> Totals:
    while count_new_records(store):
        pass
    query = "SELECT counts FROM day_totals WHERE day BETWEEN ? AND ?"
    counts: Counts = Counter()
    releases: Counter[tuple[str, date]] = Counter()
    for (stored,) in store.db.execute(query, _bounds(period.first_day, period.last_day)).fetchall():
        day = msgspec.json.decode(stored, type=_Day)
        counts.update(day.counts)
        for reader, released_on, slides in day.first_releases:
            releases[reader, released_on] += slides
    return Totals(counts, workloads_of(releases))


def results_between(store: Store, first: date, last: date) -> list[Result]:
    """Films, batches and whole register rows of these days, as far as they have been counted."""
    query = "SELECT subject FROM films_and_batches WHERE day BETWEEN ? AND ?"
    others = [subject for (subject,) in store.db.execute(query, _bounds(first, last)).fetchall()]
    subjects = register.names_in_rows_received(store, first, last) + others
    return results_of(register.records_about(store, subjects))


def count_new_records(store: Store) -> bool:
    """Bring some days up to date. False once nothing was left to do."""
    if _reach(store) == store.head()[0]:
        return False
    with store.transaction():
        records = list(islice(store.records(after=_reach(store)), _RECORDS_AT_ONCE))
        others = {record.subject for record in records if record.kind in _UNREGISTERED_KINDS}
        dated = {(one.day, one.name) for one in results_of(register.records_about(store, others))}
        rows = [(str(day), name) for day, name in dated]
        store.db.conn.executemany("INSERT OR IGNORE INTO films_and_batches VALUES (?, ?)", rows)
        days = register.days_of_rows(store, {record.subject for record in records})
        for day in days | {day for day, _ in dated}:
            row = str(day), msgspec.json.encode(_count_day(store, day))
            store.db.execute("INSERT OR REPLACE INTO day_totals VALUES (?, ?)", row)
        reach = records[-1].seq if records else store.head()[0]
        store.db.execute("UPDATE totals_reach SET seq = ?, measures = ?", (reach, _measures()))
    return True


def _count_day(store: Store, day: date) -> _Day:
    results = results_between(store, day, day)
    releases = Counter(filter(None, (first_release(one) for one in results if one.day == day)))
    return _Day(
        dict(counts_by_day(results).get(day, {})), [(*key, n) for key, n in releases.items()]
    )


def _reach(store: Store) -> int:
    """The last record counted. Software with other measures counts everything again."""
    seq, measures = store.db.execute("SELECT seq, measures FROM totals_reach").fetchone()
    return int(seq) if measures == _measures() else 0


def _measures() -> str:
    return " ".join(MEASURES)


def _bounds(first: date, last: date) -> tuple[str, str]:
    return str(first), str(last)
