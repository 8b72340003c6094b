"""What is waiting, delivered or refused, as of the last comparison."""

from dataclasses import dataclass

from tbscreen.sync.ledger import Comparison, Ledger
from tbscreen.sync.wire import RECORD


@dataclass(frozen=True, slots=True)
class Refused:
    subject: str
    is_picture: bool
    reason: str


@dataclass(frozen=True, slots=True)
class Backlog:
    delivered: int  # records
    waiting: int
    pictures_waiting: int  # counted by the records that they belong to
    refused: list[Refused]


def backlog_of(ledger: Ledger, known: Comparison | None = None) -> Backlog:
    known = known or ledger.comparison()
    db, (head, _) = ledger.store.db, ledger.store.head()
    missing = list(known.missing(head))
    refusals = ledger.refusals()
    count_pictures = (
        "SELECT count(*) FROM pictured_records WHERE seq BETWEEN ? AND ? "
        "AND seq NOT IN (SELECT seq FROM sync_refusals)"
    )
    unlisted = [(held.wanted[-1].seq + 1, held.last.seq) for held in known.held if held.wants_more]
    listed = {(want.seq, want.place) for held in known.held for want in held.wanted}
    refused = [
        (seq, place)
        for seq, place in refusals
        if (seq, place) in listed or any(a <= seq <= b for a, b in [*missing, *unlisted])
    ]
    lacking = sum(last - first + 1 for first, last in missing)
    subject = "SELECT subject FROM records WHERE seq = ?"
    return Backlog(
        delivered=head - lacking,
        waiting=lacking - sum(place == RECORD for _, place in refused),
        pictures_waiting=len({seq for seq, _ in listed - refusals.keys()})
        + sum(db.execute(count_pictures, span).fetchone()[0] for span in [*missing, *unlisted]),
        refused=[
            Refused(
                db.execute(subject, (seq,)).fetchone()[0], place != RECORD, refusals[seq, place]
            )
            for seq, place in refused
        ],
    )


def waiting_subjects(ledger: Ledger, most: int) -> list[str]:
    """The newest specimens, films and batches that have a record waiting."""
    query = (
        "SELECT DISTINCT subject FROM records NOT INDEXED WHERE seq BETWEEN ? AND ? "
        f"AND seq NOT IN (SELECT seq FROM sync_refusals WHERE place = {RECORD}) "
        "ORDER BY seq DESC LIMIT ?"
    )
    subjects: dict[str, None] = {}
    for span in reversed(list(ledger.comparison().missing(ledger.store.head()[0]))):
        rows = ledger.store.db.execute(query, (*span, most)).fetchall()
        subjects |= {subject: None for (subject,) in rows}
    return list(subjects)[:most]
