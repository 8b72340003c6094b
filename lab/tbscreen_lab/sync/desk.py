"""Answering one message from a station, whether it came over a link or on a stick."""

import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa
from nacl.signing import VerifyKey

from tbscreen.sync.envelope import Hello, seal, unseal
from tbscreen.sync.ledger import Route
from tbscreen.sync.wire import (
    SHORT_HASH,
    BundlePiece,
    Downward,
    Enrol,
    Enrolled,
    Fetch,
    Held,
    Holdings,
    Mark,
    Push,
    Upward,
)
from tbscreen_lab.database import writing
from tbscreen_lab.sync import attachments, downward, ingest
from tbscreen_lab.sync.enrolment import admit, enrolment_of, lab_key
from tbscreen_lab.tables import enrolments, now, stations

_WANTS_LISTED = 100

_HEARD = stations.update().where(stations.c.id == sa.bindparam("station"))
_HEARD_AND_FORK = _HEARD.returning(stations.c.forked_seq)
_NEWEST = enrolments.update().where(enrolments.c.public_key == sa.bindparam("key"))


@dataclass(frozen=True, slots=True)
class Taken:
    holdings: Holdings
    marks: list[Mark]  # to ask about again with the next push
    records: int  # new ones
    pictures: int


class Desk:
    def __init__(self, engine: sa.Engine) -> None:
        self._engine = engine
        self.key = lab_key(engine)

    def hello(self, nonce: str) -> Hello:
        return Hello.signed(self.key, int(time.time()), nonce)

    def answer(self, request: bytes) -> bytes:
        """The answer is sealed only after the commit, so what it reports is on the disk."""
        sender, message = unseal(request, self.key, Upward)
        reply: Downward
        if isinstance(message, Push):
            reply = self.take(sender, message, "link").holdings
        elif isinstance(message, Enrol):
            reply = self.enrol(sender, message)
        else:
            reply = self.fetch(sender, message)
        return seal(reply, self.key, sender, request)

    def enrol(self, sender: VerifyKey, ask: Enrol) -> Enrolled:
        with writing(self._engine) as connection:
            return admit(connection, self.key, sender, ask)

    def fetch(self, sender: VerifyKey, fetch: Fetch) -> BundlePiece:
        with self._engine.connect() as connection:
            station_id = enrolment_of(connection, sender).station_id
            return downward.bundle_piece(connection, station_id, fetch)

    def take(self, sender: VerifyKey, push: Push, by: Route) -> Taken:
        with writing(self._engine) as connection:
            enrolment = enrolment_of(connection, sender)
            station_id = enrolment.station_id
            forked = _lock_and_note(connection, station_id, push, by)
            stored = ingest.store_records(connection, station_id, enrolment.store, push.records)
            pictures, refused = attachments.store_pieces(connection, station_id, push.pieces)
            newest = max((one.seq for one in stored.placed), default=0)
            if newest > enrolment.newest_seq:
                connection.execute(_NEWEST, {"key": enrolment.public_key, "newest_seq": newest})
            own, further = _ends(connection, enrolment, push.marks, stored.placed)
            holdings = Holdings(
                head=push.head,
                held=[_held(connection, station_id, end) for end in own + further],
                refused=stored.refused + refused,
                forked=forked,
                messages=downward.messages_after(connection, station_id, push.last_message),
                offers=downward.offers_for(connection, station_id),
            )
        return Taken(holdings, [_mark(end) for end in own], stored.new, pictures)


def _lock_and_note(connection: sa.Connection, station_id: int, push: Push, by: Route) -> bool:
    """Make other workers wait with this station's messages, and say whether it has forked."""
    facts: dict[str, Any] = {"station": station_id, "last_heard_at": now(), "last_heard_by": by}
    if push.software:
        facts["software"] = push.software
    if push.clock is not None:
        facts["clock_ahead_s"] = push.clock - int(time.time())
    return connection.scalar(_HEARD_AND_FORK, facts) is not None


def _ends(
    connection: sa.Connection,
    enrolment: sa.Row[Any],
    marks: Iterable[Mark],
    just_sent: list[ingest.Placed],
) -> tuple[list[ingest.Placed], list[ingest.Placed]]:
    """Each run's last record among those that the station has shown to be its own, and the newest.

    The newest tells a station what a lost answer would have, and tells a restored one that the
    lab is ahead of it.
    """
    asked = set(marks)
    numbers = {enrolment.newest_seq, *(mark.seq for mark in asked)}
    found = ingest.placed_at(connection, enrolment.station_id, enrolment.store, numbers)
    marked = [one for some in found.values() for one in some if _mark(one) in asked]
    ends = {one.run: one for one in sorted(marked + just_sent, key=lambda one: one.seq)}
    newest = found[enrolment.newest_seq]
    further = [one for one in newest if one.run not in ends or ends[one.run].seq < one.seq]
    return list(ends.values()), further


def _held(connection: sa.Connection, station_id: int, end: ingest.Placed) -> Held:
    wanted = attachments.wanted_in(connection, station_id, end.run, end.seq, _WANTS_LISTED + 1)
    return Held(end.run_start, _mark(end), wanted[:_WANTS_LISTED], len(wanted) > _WANTS_LISTED)


def _mark(placed: ingest.Placed) -> Mark:
    return Mark(placed.seq, placed.hash[:SHORT_HASH])
