"""What the station remembers of its lab. It is only the last comparison: each sync asks again."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Literal, TypeVar

import msgspec
from nacl.signing import SigningKey, VerifyKey

from tbscreen.sync.errors import NotEnrolled
from tbscreen.sync.feedback import Feedback
from tbscreen.sync.names import set_sharing
from tbscreen.sync.wire import NO_RECORD, SHORT_HASH, Held, Holdings, Mark, Message, Offer

if TYPE_CHECKING:  # the lab imports this module, and has no use for a station's store
    from tbscreen.store.database import Store

Value = TypeVar("Value")
Route = Literal["link", "usb"]


class Enrolment(msgspec.Struct, frozen=True):
    name: str
    url: str  # empty for a station that uses only USB sticks
    lab_key: str
    seed: bytes
    code: str
    certificate: bytes = b""
    authority: str = ""  # a private certificate authority to trust, as PEM

    @property
    def key(self) -> SigningKey:
        return SigningKey(self.seed)

    @property
    def lab(self) -> VerifyKey:
        return VerifyKey(bytes.fromhex(self.lab_key))


class Comparison(msgspec.Struct, frozen=True):
    head: Mark = NO_RECORD
    held: list[Held] = []  # this station's own records only, in order, without overlap
    diverged: bool = False  # the lab has records from this station that the station lacks
    offers: list[Offer] = []
    last_message: str = ""
    at: str = ""
    by: Route = "link"

    def missing(self, head: int) -> Iterator[tuple[int, int]]:
        """The first and last numbers of each stretch of records that the lab lacks."""
        first = 1
        for held in self.held:
            if first < held.first:
                yield first, held.first - 1
            first = held.last.seq + 1
        if first <= head:
            yield first, head


class Failure(msgspec.Struct, frozen=True):
    code: str
    message: str


class Ledger:
    def __init__(self, store: "Store") -> None:
        self.store = store

    def read(self, name: str, shape: type[Value]) -> Value | None:
        query = "SELECT value FROM sync_state WHERE name = ?"
        row = self.store.db.execute(query, (name,)).fetchone()
        return msgspec.json.decode(row[0], type=shape | None) if row else None

    def write(self, name: str, value: object) -> None:
        # Unchanged values are not written, which spares the card during weeks offline.
        statement = (
            "INSERT INTO sync_state VALUES (?, ?) ON CONFLICT DO UPDATE "
            "SET value = excluded.value WHERE value != excluded.value"
        )
        with self.store.transaction():
            self.store.db.execute(statement, (name, msgspec.json.encode(value)))

    def enrolment(self) -> Enrolment | None:
        return self.read("enrolment", Enrolment)

    def require_enrolment(self) -> Enrolment:
        enrolment = self.enrolment()
        if enrolment is None:
            raise NotEnrolled
        return enrolment

    def comparison(self) -> Comparison:
        return self.read("comparison", Comparison) or Comparison()

    def failure(self) -> Failure | None:
        """Why the last sync over the link failed, if it did."""
        return self.read("failure", Failure)

    def mark(self, seq: int) -> Mark:
        row = self.store.db.execute("SELECT hash FROM records WHERE seq = ?", (seq,)).fetchone()
        return Mark(seq, row[0][:SHORT_HASH]) if row else NO_RECORD

    def is_own(self, mark: Mark) -> bool:
        return self.mark(mark.seq) == mark

    def take(self, holdings: Holdings, by: Route) -> Comparison:
        """Replace the last comparison with what the lab says now."""
        own = [held for held in holdings.held if self.is_own(held.last)]
        # Two stretches that start together are one run, of which the longer says more.
        longest = {held.first: held for held in sorted(own, key=lambda held: held.last.seq)}
        with self.store.transaction():
            before, messages = self.comparison(), holdings.messages
            self._keep(messages)
            for refusal in holdings.refused if self.is_own(holdings.head) else ():
                self.refuse(refusal.seq, refusal.place, refusal.reason)
            comparison = Comparison(
                head=holdings.head if self.is_own(holdings.head) else NO_RECORD,
                held=list(longest.values()),
                diverged=holdings.forked or len(own) < len(holdings.held),
                offers=holdings.offers,
                last_message=messages[-1].name if messages else before.last_message,
                at=datetime.now().astimezone().isoformat(timespec="seconds"),
                by=by,
            )
            self.write("comparison", comparison)
            if comparison.diverged and not before.diverged:
                # The backup may predate a supervisor's decision to stop sharing.
                set_sharing(self.store, False, "")
        return comparison

    def refusals(self) -> dict[tuple[int, int], str]:
        """Reasons, by record number and place."""
        rows = self.store.db.execute("SELECT seq, place, reason FROM sync_refusals").fetchall()
        return {(seq, place): reason for seq, place, reason in rows}

    def refuse(self, seq: int, place: int, reason: str) -> None:
        with self.store.transaction():
            row = (seq, place, reason)
            self.store.db.execute("INSERT OR REPLACE INTO sync_refusals VALUES (?, ?, ?)", row)

    def forget_refusals(self) -> None:
        with self.store.transaction():
            self.store.db.execute("DELETE FROM sync_refusals WHERE true")

    def feedback(self) -> list[Feedback]:
        """Newest first."""
        query = "SELECT body FROM lab_messages WHERE kind = ? ORDER BY id DESC"
        rows = self.store.db.execute(query, (Feedback.kind,)).fetchall()
        return [msgspec.json.decode(body, type=Feedback) for (body,) in rows]

    def unopened_feedback(self) -> int:
        query = "SELECT count(*) FROM lab_messages WHERE kind = ? AND NOT opened"
        return int(self.store.db.execute(query, (Feedback.kind,)).fetchone()[0])

    def open_feedback(self) -> None:
        with self.store.transaction():
            statement = "UPDATE lab_messages SET opened = 1 WHERE kind = ? AND NOT opened"
            self.store.db.execute(statement, (Feedback.kind,))

    def _keep(self, messages: Sequence[Message]) -> None:
        statement = "INSERT OR IGNORE INTO lab_messages (name, kind, body) VALUES (?, ?, ?)"
        for message in messages:
            self.store.db.execute(statement, (message.name, message.kind, message.body))
