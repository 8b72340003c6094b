"""One sync over a link: compare, send what the lab lacks, then fetch what it offers."""

import time
from collections.abc import Callable
from typing import TypeVar

import msgspec

from tbscreen.sync import names
from tbscreen.sync.backlog import Backlog, backlog_of
from tbscreen.sync.downloads import Downloads
from tbscreen.sync.enrolling import Invitation, adopt, enrol_message, plain_code, proposed_enrolment
from tbscreen.sync.envelope import seal, unseal
from tbscreen.sync.errors import BadSignature, LinkDown, SyncError, UnknownStation
from tbscreen.sync.ledger import Enrolment, Failure, Ledger
from tbscreen.sync.link import Link
from tbscreen.sync.outbox import Outbox, Progress, unwatched
from tbscreen.sync.wire import (
    MAX_BUDGET_BYTES,
    BundlePiece,
    Enrolled,
    Fetch,
    Holdings,
    Push,
    Upward,
)

Answer = TypeVar("Answer")

# A push is sized to take seconds on the link as it is now, so that a drop wastes little.
_FIRST_BUDGET_BYTES, _LEAST_BUDGET_BYTES = 2**14, 2**10
_QUICK_S, _SLOW_S = 5, 15
_PAUSES_S = (0.1, 0.2, 0.4, 0.8, 1.6)  # between tries that get nothing through
_PATIENCE_S = 30


def enrol(ledger: Ledger, link: Link, code: str, url: str, authority: str = "") -> Enrolment:
    invitation = Invitation(code=plain_code(code), name="", lab_key=link.hello().key)
    proposed = proposed_enrolment(ledger, invitation)
    answer = ask(link, proposed, enrol_message(ledger.store, proposed), Enrolled)
    enrolment = msgspec.structs.replace(
        proposed, name=answer.name, url=url, certificate=answer.certificate, authority=authority
    )
    adopt(ledger, enrolment)
    return enrolment


def ask(link: Link, enrolment: Enrolment, message: Upward, shape: type[Answer]) -> Answer:
    key, lab = enrolment.key, enrolment.lab
    request = seal(message, key, lab)
    sealed = link.exchange(request)
    try:
        sender, answer = unseal(sealed, key, shape, request)
        if sender != lab:
            raise BadSignature
    except SyncError:
        raise LinkDown("the answer did not come from the lab") from None
    return answer  # type: ignore[no-any-return]


class Sync:
    def __init__(
        self,
        ledger: Ledger,
        link: Link,
        downloads: Downloads,
        pause: Callable[[float], object] = time.sleep,
        progress: Progress = unwatched,
    ) -> None:
        self._ledger = ledger
        self._link = link
        self._downloads = downloads
        self._pause = pause
        self._progress = progress
        self._enrolment = ledger.require_enrolment()
        self._known = ledger.comparison()
        self._budget = ledger.read("budget", int) or _FIRST_BUDGET_BYTES
        self._pauses = iter(_PAUSES_S)
        self._progress_at = time.monotonic()

    def run(self) -> Backlog:
        """Carry on through drops while anything gets through. The outcome is kept in the ledger."""
        names.record_changes(self._ledger.store)
        try:
            self._persevere()
        except SyncError as error:
            self._ledger.write("failure", Failure(error.code, str(error)))
            raise
        finally:
            self._ledger.write("budget", min(self._budget, _FIRST_BUDGET_BYTES))
        self._ledger.write("failure", None)
        return backlog_of(self._ledger, self._known)

    def _persevere(self) -> None:
        while True:
            try:
                return self._one_pass()
            except LinkDown:
                pause = next(self._pauses, None)
                if pause is None or time.monotonic() - self._progress_at > _PATIENCE_S:
                    raise
                self._pause(pause)

    def _one_pass(self) -> None:
        outbox = Outbox(self._ledger, self._progress)
        try:
            self._push(outbox, outbox.opening(self._known))
        except UnknownStation:
            message = enrol_message(self._ledger.store, self._enrolment)
            ask(self._link, self._enrolment, message, Enrolled)
            self._push(outbox, outbox.opening(self._known))
        self._downloads.keep_only(self._known.offers)
        # A result made during a long download goes ahead of the rest of it.
        while self._send_some(outbox) or self._fetch_some():
            self._pauses, self._progress_at = iter(_PAUSES_S), time.monotonic()

    def _send_some(self, outbox: Outbox) -> bool:
        if push := outbox.next_push(self._known, self._budget):
            self._paced(lambda: self._push(outbox, push))
        return push is not None

    def _push(self, outbox: Outbox, push: Push) -> None:
        holdings = ask(self._link, self._enrolment, push, Holdings)
        self._known = self._ledger.take(holdings, "link")
        if holdings.messages:  # confirm these, and get any more
            self._push(outbox, outbox.opening(self._known))

    def _fetch_some(self) -> bool:
        offer = next(filter(self._downloads.is_due, self._known.offers), None)
        if offer is None:
            return False
        fetch = Fetch(offer.file_hash, self._downloads.received(offer), self._budget)
        self._progress(f"Bundle {offer.name}", offer.size - fetch.start)
        piece = self._paced(lambda: ask(self._link, self._enrolment, fetch, BundlePiece))
        return self._downloads.add(offer, piece)

    def _paced(self, exchange: Callable[[], Answer]) -> Answer:
        started = time.monotonic()
        try:
            answer = exchange()
        except LinkDown:
            self._budget = max(_LEAST_BUDGET_BYTES, self._budget // 4)
            raise
        if (took := time.monotonic() - started) < _QUICK_S:
            self._budget = min(MAX_BUDGET_BYTES, self._budget * 2)
        elif took > _SLOW_S:
            self._budget = max(_LEAST_BUDGET_BYTES, self._budget // 2)
        return answer
