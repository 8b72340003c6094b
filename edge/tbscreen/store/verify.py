"""Checking that a store is whole and that every posterior replays to the same bits."""

import sqlite3
from collections.abc import Iterator
from typing import Any

from tbscreen.core.clinic_records import ScanExtended
from tbscreen.core.records import Record, digest
from tbscreen.core.scan_records import ScanResult, ScanStarted
from tbscreen.core.sequential import Evidence
from tbscreen.store.codec import body_of, decode_field, decode_record
from tbscreen.store.database import Store
from tbscreen.store.progress import Track, untracked
from tbscreen.store.scans import records_on, result_from_fields

_PAGE = 500
_STEPS_BETWEEN_SIGNALS = 100_000


def problems_in(store: Store, track: Track = untracked) -> Iterator[str]:
    """Yield each fault found; a whole store yields nothing. The station may write meanwhile."""
    for check in track((_structure_problems, _reference_problems), "Checking the file", 2):
        yield from check(store)
    (pictures,) = store.db.execute("SELECT max(rowid) FROM blobs").fetchone()
    rows = _rows(store, "blobs", "hash, content")
    for _, name, content in track(rows, "Checking pictures", pictures):
        if digest(content) != name:
            yield f"picture {name[:12]} has changed"
    yield from _chain_problems(store, track)


def _structure_problems(store: Store) -> list[str]:
    findings = _long_query(store, "PRAGMA integrity_check")
    return [f"SQLite reports: {finding}" for (finding,) in findings if finding != "ok"]


def _reference_problems(store: Store) -> list[str]:
    rows = _long_query(store, "PRAGMA foreign_key_check")
    return [f"a row in {table} refers to something that is missing" for table, *_ in rows]


def _long_query(store: Store, query: str) -> list[Any]:
    """Python sees Ctrl-C only while it runs, so SQLite calls back now and then."""
    store.db.conn.set_progress_handler(lambda: None, _STEPS_BETWEEN_SIGNALS)
    try:
        return list(store.db.execute(query).fetchall())
    except sqlite3.OperationalError as error:
        if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_INTERRUPT:
            raise KeyboardInterrupt from None
        raise
    finally:
        store.db.conn.set_progress_handler(None, 0)


def _rows(store: Store, table: str, columns: str) -> Iterator[tuple[Any, ...]]:
    query = f"SELECT rowid, {columns} FROM {table} WHERE rowid > ? ORDER BY rowid LIMIT {_PAGE}"
    after = 0
    while rows := store.db.execute(query, (after,)).fetchall():
        yield from rows
        after = rows[-1][0]


def _chain_problems(store: Store, track: Track) -> Iterator[str]:
    head_seq, head = store.head()
    last_seq, previous = 0, ""
    rows = _rows(store, "records", "hash, kind, subject, content")
    for seq, name, kind, subject, content in track(rows, "Checking records", head_seq):
        if seq > head_seq and store.head()[0] >= seq:
            break
        if digest(content) != name:
            yield f"record {seq} has changed"
        else:
            record = decode_record(content)
            if (record.seq, record.kind, record.subject) != (seq, kind, subject):
                yield f"record {seq} is filed wrongly"
            if (seq, record.previous) != (last_seq + 1, previous):
                yield f"a record is missing or replaced before record {seq}"
            yield from (f"record {seq}: {fault}" for fault in _record_problems(store, record))
        last_seq, previous = seq, name
    if (last_seq, previous) != (head_seq, head):
        yield f"the records end at {last_seq}, but should end at {head_seq}"


def _record_problems(store: Store, record: Record) -> Iterator[str]:
    if not all(_has_blob(store, name) for name in record.attachments):
        yield "its picture is missing"
    if record.kind == ScanStarted.kind:
        try:
            yield from _scan_problems(store, record.hash, body_of(record, ScanStarted))
        except ValueError:
            yield "a field is unreadable"


def _scan_problems(store: Store, scan: str, started: ScanStarted) -> Iterator[str]:
    # Results first: one that exists now was written after all of its fields.
    sealed = records_on(store, ScanResult.kind, started.specimen, scan)
    query = "SELECT content FROM fields WHERE scan = ? ORDER BY number"
    rule, evidence, previous, fields = started.rule, Evidence(), scan, []
    for number, (content,) in enumerate(store.db.execute(query, (scan,)).fetchall(), 1):
        fields.append(field := decode_field(content))
        if (field.number, field.previous) != (number, previous):
            yield f"a field is missing or changed before field {field.number}"
        if field.reason is None:
            evidence = rule.after_field(evidence, field.area_um2, len(field.candidates), field.hits)
        if evidence != field.evidence:
            yield f"the posterior does not replay at field {field.number}"
            return
        if not all(_has_blob(store, candidate.crop) for candidate in field.candidates):
            yield f"a crop of field {field.number} is missing"
        previous = digest(content)
    # Extensions last: one was written before any field that follows a result.
    extensions = len(records_on(store, ScanExtended.kind, started.specimen, scan))
    for place, record in enumerate(sealed):
        result = body_of(record, ScanResult)
        frames = result.evidence.fields + sum(result.refused.values())
        own = fields[:frames] if place < extensions else fields
        if result != result_from_fields(scan, started, own):
            yield "the result does not follow from the fields"


def _has_blob(store: Store, name: str) -> bool:
    return store.db.execute("SELECT 1 FROM blobs WHERE hash = ?", (name,)).fetchone() is not None
