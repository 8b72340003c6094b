"""What the lab lacks, cut into pushes: every record first, then the pictures."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from typing import Any

import msgspec

from tbscreen.core.records import digest
from tbscreen.store.codec import body_of, decode_record
from tbscreen.sync import names
from tbscreen.sync.ledger import Comparison, Ledger
from tbscreen.sync.wire import (
    DETAILS,
    MAX_ITEMS,
    MAX_PICTURE_BYTES,
    MAX_RECORD_BYTES,
    RECORD,
    Mark,
    Piece,
    Push,
    SentRecord,
    Want,
)

_RECORDS_SHRINK_BY = 4  # about what compression does to them
_PAGE = 200
_LADDER_STEPS = 31

Progress = Callable[[str, int], None]  # is told what is being done, and how much of it is left


def unwatched(_title: str, _left: int) -> None:
    pass


@dataclass(frozen=True, slots=True)
class _Picture:
    hash: str
    content: bytes


class Outbox:
    """One pass over what is due. It never goes back, so it ends whatever the lab answers."""

    def __init__(self, ledger: Ledger, progress: Progress, *, unanswered: bool = False) -> None:
        """For a file, which is `unanswered`, pictures follow records that are not yet held."""
        self._ledger = ledger
        self._store = ledger.store
        self._progress = progress
        self._unanswered = unanswered
        self._refused: set[tuple[int, int]] = set()
        self._last_record = 0
        self._next_piece = Want(0, 0)
        self._sent_pictures: set[str] = set()

    def opening(self, known: Comparison) -> Push:
        """A push that only compares. Marks at doubling distances find where two chains part."""
        head, _ = self._store.head()
        ladder = [self._ledger.mark(head + 1 - 2**n) for n in range(head.bit_length())]
        push = self._push(known, ladder)
        return msgspec.structs.replace(push, software=_software(), clock=int(time.time()))

    def next_push(self, known: Comparison, budget_bytes: int) -> Push | None:
        if not self._unanswered:  # room on a stick is cheap, so it tries everything again
            self._refused = set(self._ledger.refusals())
        head, _ = self._store.head()
        if records := self._records(known, budget_bytes * _RECORDS_SHRINK_BY):
            self._progress("Records", head - records[0].seq)
            return self._push(known, records=records)
        if pieces := self._pieces(known, budget_bytes):
            self._progress("Pictures", head - pieces[0].seq)
            return self._push(known, pieces=pieces)
        return None

    def _push(self, known: Comparison, ladder: Sequence[Mark] = (), **cargo: Any) -> Push:
        ends = [held.last for held in known.held[_LADDER_STEPS - MAX_ITEMS :]]
        return Push(
            head=self._ledger.mark(self._store.head()[0]),
            marks=list(dict.fromkeys([*ends, *ladder])),
            last_message=known.last_message,
            **cargo,
        )

    def _refuse(self, seq: int, place: int, reason: str) -> None:
        self._refused.add((seq, place))
        self._ledger.refuse(seq, place, reason)

    def _records(self, known: Comparison, room: int) -> list[SentRecord]:
        records: list[SentRecord] = []
        thread_of = cache(self._thread)
        for first, last in known.missing(self._store.head()[0]):
            for seq, name, subject, content in self._rows(max(first, self._last_record + 1), last):
                if room <= 0 or len(records) == MAX_ITEMS:
                    return records
                self._last_record = seq
                if (seq, RECORD) in self._refused:
                    continue
                if len(content) > MAX_RECORD_BYTES:
                    self._refuse(seq, RECORD, "too-large")
                elif digest(content) != name:
                    self._refuse(seq, RECORD, "damaged")
                else:
                    records.append(SentRecord(seq, content, thread_of(subject)))
                    room -= len(content)
        return records

    def _thread(self, subject: str) -> str:
        query = "SELECT min(seq) FROM records INDEXED BY records_by_subject WHERE subject = ?"
        return self._ledger.mark(self._store.db.execute(query, (subject,)).fetchone()[0]).short_hash

    def _pieces(self, known: Comparison, room: int) -> list[Piece]:
        pieces: list[Piece] = []
        for want in self._wanted(known):
            if room <= 0 or len(pieces) == MAX_ITEMS:
                break
            start = want.start
            if (want.seq, want.place) == (self._next_piece.seq, self._next_piece.place):
                start = max(start, self._next_piece.start)
            elif want < self._next_piece:
                continue
            self._next_piece = Want(want.seq, want.place + 1)
            picture = self._picture(want)
            if picture is None or picture.hash in self._sent_pictures:
                continue
            # Details may change between two pushes, so they are never cut.
            size = len(picture.content)
            end = size if want.place == DETAILS else min(size, start + room)
            part = picture.content[start:end]
            pieces.append(Piece(want.seq, want.place, picture.hash, size, start, part))
            room -= end - start
            if end < size:
                self._next_piece = Want(want.seq, want.place, end)
            else:
                self._sent_pictures.add(picture.hash)
        return pieces

    def _wanted(self, known: Comparison) -> Iterator[Want]:
        stretches: list[tuple[int, int, list[Want]]] = [
            (
                held.wanted[-1].seq if held.wants_more else held.last.seq + 1,
                held.last.seq,
                held.wanted,
            )
            for held in known.held
        ]
        if self._unanswered:
            stretches += [(first, last, []) for first, last in known.missing(self._last_record)]
        for first, last, listed in sorted(stretches, key=lambda stretch: stretch[1]):
            yield from listed
            rows = self._rows(max(first, self._next_piece.seq), last, "pictured_records")
            for seq, name, _, content in rows:
                if digest(content) == name:
                    record = decode_record(content)
                    shares = record.kind == names.PatientsShared.kind
                    places = range(DETAILS if shares else 0, len(record.attachments))
                    yield from (Want(seq, place) for place in places)

    def _picture(self, want: Want) -> _Picture | None:
        if self._refused & {(want.seq, want.place), (want.seq, RECORD)}:
            return None
        _, name, _, content = next(self._rows(want.seq, want.seq))
        if digest(content) == name:
            record = decode_record(content)
            if want.place == DETAILS:
                shared = body_of(record, names.PatientsShared)
                return _Picture(name, names.details_of(self._store, shared))
            name = record.attachments[want.place]
            picture = self._store.blob(name)
            if picture is not None and len(picture) > MAX_PICTURE_BYTES:
                self._refuse(want.seq, want.place, "too-large")
                return None
            if picture is not None and digest(picture) == name:
                return _Picture(name, picture)
        self._refuse(want.seq, want.place, "damaged")
        return None

    def _rows(
        self, first: int, last: int, table: str = "records"
    ) -> Iterator[tuple[int, str, str, bytes]]:
        """Read a page at a time, since an open cursor would block the technician's writes."""
        query = (
            f"SELECT seq, hash, subject, content FROM {table} "
            f"WHERE seq BETWEEN ? AND ? ORDER BY seq LIMIT {_PAGE}"
        )
        while rows := self._store.db.execute(query, (first, last)).fetchall():
            yield from rows
            first = rows[-1][0] + 1


@cache
def _software() -> str:
    return version("tbscreen")
