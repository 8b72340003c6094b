"""Backups on the station's own card, made while nobody is working."""

import logging
import math
import os
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import dataclass
from pathlib import Path

from tbscreen.core.durable import sync_folder
from tbscreen.core.errors import TbscreenError
from tbscreen.station import recovery, space
from tbscreen.station.backup import recovery_code, write_backup
from tbscreen.station.entry import Refused
from tbscreen.station.home import Home
from tbscreen.station.restoring import restore
from tbscreen.store.errors import StoreDamaged

KEPT = 3
LOOK_EVERY_S = 30
QUIET_S = 120
_SHORTEST_GAP_S, _LONGEST_GAP_S = 900, 86_400
_WEAR_BYTES_PER_S = 30_000  # a larger store is copied less often, to spare the card
_COPIES_WHILE_MAKING = 2

_log = logging.getLogger(__name__)


def room_needed(home: Home) -> int:
    return _COPIES_WHILE_MAKING * home.store_path.stat().st_size + space.reserve_bytes(home)


def make_automatic_backup(home: Home) -> Path:
    """An older backup gives way only to one that has been restored on trial."""
    older = space.automatic_backups(home)
    space.drop_pictures(home, until_free=room_needed(home))
    for spare in older[:0:-1]:
        if space.free_bytes(home) < room_needed(home):
            spare.unlink()
    if space.free_bytes(home) < room_needed(home):
        raise Refused("The card is too full for a backup. Ask for a larger card.")
    with tempfile.TemporaryDirectory(dir=home.folder, prefix=".backup.") as scratch:
        trial = Home(Path(scratch) / "trial")
        try:
            made = write_backup(home, Path(scratch))
            restore(trial, made, recovery_code(home))
        except (StoreDamaged, Refused):
            recovery.suspect(home)
            raise
        with trial.open_store() as store:
            _, head = store.head()
        number = int(older[0].name.partition("-")[0]) + 1 if older else 1
        path = home.folder / "backups" / f"{number:08}-{head[:12]}.backup"
        path.parent.mkdir(mode=0o700, exist_ok=True)
        made.rename(path)
        sync_folder(path.parent)
    recovery.clear_suspicion(home)
    for old in older[KEPT - 1 :]:
        old.unlink(missing_ok=True)
    return path


@dataclass(slots=True)
class Schedule:
    """When to back up, in seconds of a clock that never jumps."""

    tried_at: float = -math.inf
    changed_at: float = 0
    seen: object = None

    def is_due(self, home: Home, now: float) -> bool:
        if not home.store_path.exists():
            return False
        with home.open_store() as store:
            seq, head = store.head()
            progress = head, store.db.execute("SELECT max(rowid) FROM fields").fetchone()
        if progress != self.seen:
            self.seen, self.changed_at = progress, now
        since_s = now - self.tried_at
        for newest in space.automatic_backups(home)[:1]:
            age_s = abs(time.time() - newest.stat().st_mtime)
            # A change of PIN or a name adds no record, and is caught by the daily backup.
            if newest.stem.endswith(f"-{head[:12]}") and age_s < _LONGEST_GAP_S:
                return False
            since_s = min(since_s, age_s)
        gap_s = max(_SHORTEST_GAP_S, home.store_path.stat().st_size / _WEAR_BYTES_PER_S)
        return (
            seq > 0 and now - self.changed_at >= QUIET_S and since_s >= min(gap_s, _LONGEST_GAP_S)
        )


class AutomaticBackups:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="backup", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._stopping.set()
        self._thread.join()

    def _run(self) -> None:
        schedule = Schedule()
        while not self._stopping.wait(LOOK_EVERY_S):
            try:
                if schedule.is_due(self._home, time.monotonic()):
                    schedule.tried_at = time.monotonic()
                    self._back_up_apart()
            except StoreDamaged:
                recovery.suspect(self._home)
            except (TbscreenError, OSError) as error:
                _log.error("Automatic backup: %s", error)

    def _back_up_apart(self) -> None:
        """In another process: replaying every record here would slow a scan."""
        with subprocess.Popen([sys.executable, "-m", __name__, self._home.folder]) as process:
            while process.poll() is None:
                if self._stopping.wait(1):
                    process.kill()
                    return


if __name__ == "__main__":
    os.nice(10)
    try:
        make_automatic_backup(Home(Path(sys.argv[1])))
    except (TbscreenError, OSError) as error:
        sys.exit(f"Automatic backup: {error}")
    except KeyboardInterrupt:  # meant for the kiosk, which shares its terminal
        sys.exit(130)
