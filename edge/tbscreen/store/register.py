"""Finding specimens, batches and their records without reading the whole chain."""

import json
from collections.abc import Collection
from datetime import date

from tbscreen.core.clinic_records import Release, ScanExtended, Specimen, StainBatch
from tbscreen.core.records import Record
from tbscreen.core.scan_records import ScanStarted
from tbscreen.store.codec import body_of
from tbscreen.store.database import Store

Standing = tuple[Specimen, Release | None]

_WAITING = "release_seq IS NULL AND NOT rejected"
_NEWEST_FIRST = "ORDER BY year DESC, serial DESC, slot DESC"
_IN_JSON = "IN (SELECT value FROM json_each(?))"


def standing(store: Store, specimen: str) -> Standing | None:
    return next(iter(_standing(store, "specimen = ?", specimen)), None)


def of_patient(store: Store, patient: str) -> list[Standing]:
    return _standing(store, f"patient = ? {_NEWEST_FIRST}", patient)


def in_batch(store: Store, batch: str, limit: int) -> list[Standing]:
    return _standing(store, "batch = ? ORDER BY specimen LIMIT ?", batch, limit)


def with_serial(store: Store, year: int, serial: int) -> list[Standing]:
    return _standing(store, "year = ? AND serial = ? ORDER BY slot", year, serial)


def waiting(store: Store, limit: int, skip: int = 0) -> list[Specimen]:
    """Specimens with neither a result nor a rejection, newest first."""
    found = _standing(store, f"{_WAITING} {_NEWEST_FIRST} LIMIT ? OFFSET ?", limit, skip)
    return [specimen for specimen, _ in found]


def count_waiting(store: Store) -> int:
    return int(store.db.execute(f"SELECT count(*) FROM specimens WHERE {_WAITING}").fetchone()[0])


def with_scans(store: Store, specimens: Collection[str]) -> set[str]:
    query = (
        "SELECT subject FROM records INDEXED BY records_by_subject "
        f"WHERE subject {_IN_JSON} AND kind = ?"
    )
    rows = store.db.execute(query, (json.dumps(list(specimens)), ScanStarted.kind))
    return {name for (name,) in rows.fetchall()}


def scanned_since_release(store: Store, scans: int) -> set[str]:
    """The specimens for which one of the newest `scans` began, or went on, after their result."""
    query = (
        "SELECT specimen FROM (SELECT seq, subject FROM records WHERE kind = ? "
        "ORDER BY seq DESC LIMIT ?) JOIN specimens ON specimen = subject WHERE release_seq < seq"
    )
    kinds = ScanStarted.kind, ScanExtended.kind
    return {name for kind in kinds for (name,) in store.db.execute(query, (kind, scans)).fetchall()}


def next_serial(store: Store, year: int) -> int:
    query = (
        "SELECT max(coalesce((SELECT max(serial) + 1 FROM specimens WHERE year = :year), 1), "
        "coalesce((SELECT serial FROM first_serials WHERE year = :year), 1))"
    )
    return int(store.db.execute(query, {"year": year}).fetchone()[0])


def years(store: Store) -> list[int]:
    query = "SELECT year FROM specimens UNION SELECT year FROM first_serials"
    return [year for (year,) in store.db.execute(query).fetchall()]


def skip_to_serial(store: Store, year: int, serial: int) -> None:
    with store.transaction():
        store.db.execute("INSERT OR REPLACE INTO first_serials VALUES (?, ?)", (year, serial))


def rows_from(
    store: Store, row: tuple[int, int], limit: int, *, older: bool
) -> list[tuple[int, int]]:
    """The years and serial numbers of the register rows next to `row`, nearest first."""
    beyond, order = ("<", "DESC") if older else (">", "ASC")
    query = (
        f"SELECT DISTINCT year, serial FROM specimens WHERE (year, serial) {beyond} (?, ?) "
        f"ORDER BY year {order}, serial {order} LIMIT ?"
    )
    return list(store.db.execute(query, (*row, limit)).fetchall())


def names_in_rows(store: Store, first: tuple[int, int], last: tuple[int, int]) -> list[str]:
    query = "SELECT specimen FROM specimens WHERE (year, serial) BETWEEN (?, ?) AND (?, ?)"
    return [name for (name,) in store.db.execute(query, (*first, *last)).fetchall()]


def names_in_rows_received(store: Store, first: date, last: date) -> list[str]:
    """Every specimen of each register row that has one received on these days."""
    query = (
        "SELECT specimen FROM specimens WHERE (year, serial) IN "
        "(SELECT year, serial FROM specimens WHERE received_on BETWEEN ? AND ?)"
    )
    return [name for (name,) in store.db.execute(query, (str(first), str(last))).fetchall()]


def days_of_rows(store: Store, specimens: Collection[str]) -> set[date]:
    """The days on which anything in these specimens' register rows was received."""
    query = (
        "SELECT DISTINCT received_on FROM specimens WHERE (year, serial) IN "
        f"(SELECT year, serial FROM specimens WHERE specimen {_IN_JSON})"
    )
    rows = store.db.execute(query, (json.dumps(list(specimens)),)).fetchall()
    return {date.fromisoformat(day) for (day,) in rows}


def records_about(store: Store, subjects: Collection[str]) -> list[Record]:
    query = f"SELECT content FROM records WHERE subject {_IN_JSON} ORDER BY seq"
    rows = store.db.execute(query, (json.dumps(list(subjects)),)).fetchall()
    return [store.decode(content) for (content,) in rows]


def newest_batches(store: Store, limit: int) -> list[StainBatch]:
    """The standing record of each of the batches last begun, newest first."""
    query = (
        "SELECT subject FROM records AS begun WHERE kind = :kind AND NOT EXISTS "
        "(SELECT 1 FROM records INDEXED BY records_by_subject "
        "WHERE subject = begun.subject AND kind = :kind AND seq < begun.seq) "
        "ORDER BY seq DESC LIMIT :limit"
    )
    rows = store.db.execute(query, {"kind": StainBatch.kind, "limit": limit}).fetchall()
    return [store.bodies(StainBatch, name)[-1] for (name,) in rows]


def count_print(store: Store, subject: str, version: int) -> None:
    """Note a print of this version of a specimen's or a film's result."""
    query = (
        "INSERT INTO printed_slips VALUES (?, ?, 1) ON CONFLICT DO UPDATE SET copies = copies + 1"
    )
    with store.transaction():
        store.db.execute(query, (subject, version))


def copies_printed(store: Store, subject: str, version: int) -> int:
    query = "SELECT coalesce(sum(copies), 0) FROM printed_slips WHERE specimen = ? AND version = ?"
    return int(store.db.execute(query, (subject, version)).fetchone()[0])


def _standing(store: Store, condition: str, *values: str | int) -> list[Standing]:
    rows = store.db.execute(
        "SELECT (SELECT content FROM records WHERE seq = specimen_seq), "
        f"(SELECT content FROM records WHERE seq = release_seq) FROM specimens WHERE {condition}",
        values,
    )
    return [
        (
            body_of(store.decode(specimen), Specimen),
            body_of(store.decode(release), Release) if release else None,
        )
        for specimen, release in rows.fetchall()
    ]
