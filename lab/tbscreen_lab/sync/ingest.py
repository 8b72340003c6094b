"""Storing a station's records, each once. Call these with the station's row locked."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from tbscreen.core.records import RECORD_FORMAT, Record, digest
from tbscreen.store.codec import decode_record
from tbscreen.sync.wire import (
    MAX_ATTACHMENTS,
    MAX_ITEMS,
    MAX_RECORD_BYTES,
    RECORD,
    SHORT_HASH,
    Reason,
    Refusal,
    SentRecord,
)
from tbscreen_lab.derive import absorb
from tbscreen_lab.sync import attachments
from tbscreen_lab.tables import now, records, stations

MAX_NESTING = 16
MAX_LABEL_CHARACTERS = 200

_log = logging.getLogger(__name__)
_PLACES = sa.select(
    records.c.seq, records.c.hash, records.c.store, records.c.run, records.c.run_start
).where(records.c.station_id == sa.bindparam("station"))
_AT_NUMBERS = _PLACES.where(records.c.seq.in_(sa.bindparam("numbers", expanding=True)))
_BETWEEN = _PLACES.where(records.c.seq.between(sa.bindparam("first"), sa.bindparam("last")))


@dataclass(frozen=True, slots=True)
class Placed:
    """A stored record's place in a run: an unbroken, unbranched piece of a chain."""

    seq: int
    hash: str
    run: str
    run_start: int


@dataclass(frozen=True, slots=True)
class Stored:
    placed: list[Placed]  # every record that was sent and is now held, new or not
    new: int
    refused: list[Refusal]


def placed_at(
    connection: sa.Connection, station_id: int, store: str, numbers: set[int]
) -> defaultdict[int, list[Placed]]:
    """The records with these numbers. After a fork, a number has more than one."""
    found = defaultdict(list)
    first, last = min(numbers), max(numbers)
    if last - first < len(numbers):  # the usual case, and much the cheaper query
        rows = connection.execute(_BETWEEN, {"station": station_id, "first": first, "last": last})
    else:
        rows = connection.execute(_AT_NUMBERS, {"station": station_id, "numbers": list(numbers)})
    for seq, name, row_store, run, run_start in rows.all():
        if row_store == store:
            found[seq].append(Placed(seq, name, run, run_start))
    return found


def store_records(
    connection: sa.Connection, station_id: int, store: str, sent: Sequence[SentRecord]
) -> Stored:
    """A bad record is refused alone: those before and after it are stored."""
    good, refused = [], []
    for one in sorted(sent, key=lambda one: one.seq):
        checked = _check(one, store)
        if isinstance(checked, Record):
            good.append((one, checked))
        else:
            refused.append(Refusal(one.seq, RECORD, checked))
    batches = [good[first : first + MAX_ITEMS] for first in range(0, len(good), MAX_ITEMS)][::-1]
    placed, new = [], 0
    while batches:
        batch = batches.pop()
        try:
            with connection.begin_nested():
                now_held, added = _store(connection, station_id, store, batch)
        except sa.exc.OperationalError:
            raise
        except Exception as error:  # halve the batch until the record at fault stands alone
            if half := len(batch) // 2:
                batches += [batch[half:], batch[:half]]
            else:
                seq = batch[0][0].seq
                _log.warning("station %d, record %d: %s", station_id, seq, type(error).__name__)
                refused.append(Refusal(seq, RECORD, "malformed"))
        else:
            placed += now_held
            new += added
    return Stored(placed, new, refused)


def _check(sent: SentRecord, store: str) -> Record | Reason:
    if len(sent.content) > MAX_RECORD_BYTES:
        return "too-large"
    try:
        record = decode_record(sent.content)
        if record.format > RECORD_FORMAT:
            return "too-new"
        # A record has one spelling, or else it could be stored twice under two hashes.
        if _nested_too_deeply(record.body) or record.content != sent.content:
            return "malformed"
    except (ValueError, RecursionError):
        return "malformed"
    if record.station != store:
        return "foreign"
    labels = (record.kind, record.subject, *record.attachments)
    if len(record.attachments) > MAX_ATTACHMENTS or max(map(len, labels)) > MAX_LABEL_CHARACTERS:
        return "too-large"
    if not 0 < record.seq == sent.seq or "\0" in "".join(labels):
        return "malformed"
    return record


def _nested_too_deeply(body: dict[str, Any]) -> bool:
    level: list[Any] = [body]
    for _ in range(MAX_NESTING):
        inside = (one.values() if type(one) is dict else one for one in level)
        level = [value for values in inside for value in values if type(value) in (dict, list)]
        if not level:
            return False
    return True


def _store(
    connection: sa.Connection,
    station_id: int,
    store: str,
    batch: Sequence[tuple[SentRecord, Record]],
) -> tuple[list[Placed], int]:
    numbers = {sent.seq - step for sent, _ in batch for step in (0, 1)}
    known = placed_at(connection, station_id, store, numbers)
    placed, rows, fresh, forks = [], [], [], []
    common = {"station_id": station_id, "store": store, "received_at": now()}
    for sent, record in batch:
        name, siblings = digest(sent.content), known[record.seq]
        place = next((one for one in siblings if one.hash == name), None)
        if place is None:
            place = _place(record, name, known[record.seq - 1], siblings)
            forks += [record.seq] if siblings else []
            siblings.append(place)
            fresh.append((record, name, place.run))
            rows.append(
                {
                    **common,
                    "seq": record.seq,
                    "hash": name,
                    "run": place.run,
                    "run_start": place.run_start,
                    "thread": sent.thread,
                    "kind": record.kind,
                    "subject": record.subject,
                    "content": sent.content,
                }
            )
        placed.append(place)
    if rows:
        connection.execute(records.insert(), rows)
        attachments.expect(connection, station_id, fresh)
        absorb(connection, station_id, [str(row["thread"]) for row in rows])
    if forks:
        _note_fork(connection, station_id, forks[0])
    return placed, len(rows)


def _place(record: Record, name: str, before: list[Placed], siblings: list[Placed]) -> Placed:
    for parent in before:
        if parent.hash == record.previous and all(one.run != parent.run for one in siblings):
            return Placed(record.seq, name, parent.run, parent.run_start)
    return Placed(record.seq, name, name[:SHORT_HASH], record.seq)


def _note_fork(connection: sa.Connection, station_id: int, seq: int) -> None:
    lowest = sa.case((stations.c.forked_seq < seq, stations.c.forked_seq), else_=seq)
    station = stations.update().where(stations.c.id == station_id)
    connection.execute(station.values(forked_seq=lowest, forked_at=now()))
