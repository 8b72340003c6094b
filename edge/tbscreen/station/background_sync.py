"""Syncing with nobody pressing a button."""

import logging
import random
import threading
import time
from dataclasses import dataclass, field

from tbscreen.core.errors import TbscreenError
from tbscreen.station.home import Home
from tbscreen.station.syncing import sync_over_link
from tbscreen.sync import names
from tbscreen.sync.errors import SyncError
from tbscreen.sync.ledger import Enrolment, Ledger

LOOK_EVERY_S = 2
FIRST_RETRY_S = 5
LONGEST_RETRY_S = 120  # a link may last only minutes, and trying without one costs nothing
# A connection costs kilobytes, so on a busy day more and more records wait to share one.
FIRST_GATHER_S, LONGEST_GATHER_S = 5, 600
IDLE_S = 1800
RETRY_REFUSED_S = 6 * 3600  # the lab may have been updated since

# A refusal by the lab costs airtime each time, and needs a person to end it.
_NEEDS_A_PERSON = {"revoked", "bad-code", "wrong-recipient", "already-enrolled"}
_log = logging.getLogger(__name__)


@dataclass(slots=True)
class Schedule:
    """When to sync next, in seconds of a clock that never jumps."""

    chance: random.Random = field(default_factory=random.Random)
    due: float = 0
    due_with_news: float = 0
    retry_s: float = 0
    gather_s: float = 0

    def is_due(self, now: float, news: bool) -> bool:
        return now >= (self.due_with_news if news else self.due)

    def succeeded(self, now: float, news: bool) -> None:
        self.retry_s = 0
        self.gather_s = _doubled(self.gather_s if news else 0, FIRST_GATHER_S, LONGEST_GATHER_S)
        self.due, self.due_with_news = now + self._spread(IDLE_S), now + self.gather_s

    def failed(self, now: float, code: str) -> None:
        self.retry_s = _doubled(self.retry_s, FIRST_RETRY_S, LONGEST_RETRY_S)
        wait = IDLE_S if code in _NEEDS_A_PERSON else self.retry_s
        self.due = self.due_with_news = now + self._spread(wait)

    def _spread(self, seconds: float) -> float:
        # Stations that lost the lab together must not all come back together.
        return seconds * self.chance.uniform(0.5, 1)


def _doubled(seconds: float, least: float, most: float) -> float:
    return min(most, max(least, seconds * 2))


class BackgroundSync:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._schedule = Schedule()
        self._asked = threading.Event()
        self._stopping = threading.Event()
        self._enrolment: Enrolment | None = None
        self._synced_head = ""
        self._retry_refused_at = 0.0
        self._logged = ""
        self._thread = threading.Thread(target=self._run, name="sync", daemon=True)
        self.busy = False

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """A sync in mid-request is not waited for: stopping at any point loses nothing."""
        self._stopping.set()
        self._asked.set()
        self._thread.join(timeout=1)

    def sync_now(self) -> None:
        self.busy = True
        self._asked.set()

    def _run(self) -> None:
        while True:
            asked = self._asked.wait(LOOK_EVERY_S)
            self._asked.clear()
            if self._stopping.is_set():
                return
            try:
                self._sync_if_due(asked)
            except Exception as error:  # whatever went wrong, later results must still be sent
                if not isinstance(error, SyncError) and str(error) != self._logged:
                    self._logged = str(error)
                    _log.error("Sync: %s", error, exc_info=not isinstance(error, TbscreenError))
                self._schedule.failed(time.monotonic(), getattr(error, "code", ""))
            self.busy = self._asked.is_set()

    def _sync_if_due(self, asked: bool) -> None:
        if not self._home.store_path.exists():
            return
        with self._home.open_store() as store:
            enrolment = Ledger(store).enrolment()
            if enrolment is None or not enrolment.url:
                return
            names.record_changes(store)
            _, head = store.head()
        if self._enrolment != enrolment:
            self._enrolment, asked = enrolment, True
        news = head != self._synced_head
        if asked or self._schedule.is_due(time.monotonic(), news):
            self.busy = True
            if retry := asked or time.monotonic() >= self._retry_refused_at:
                self._retry_refused_at = time.monotonic() + RETRY_REFUSED_S
            backlog = sync_over_link(self._home, retry_refused=retry, pause=self._stopping.wait)
            self._synced_head = head
            if backlog.waiting or backlog.pictures_waiting:
                self._schedule.failed(time.monotonic(), "")
            else:
                self._schedule.succeeded(time.monotonic(), news)
