"""The station's date, which a Pi without a clock battery loses at every power cut."""

import subprocess
import time
from datetime import UTC, datetime, timedelta

from tbscreen.station.entry import Refused
from tbscreen.store.database import Store
from tbscreen.sync.names import NameSharing, PatientsShared

# People read the time off a wall clock, so a smaller difference means nothing.
CLOSE_ENOUGH = timedelta(minutes=2)
_TRIES = 10
_BETWEEN_TRIES_S = 0.3


def now() -> datetime:
    return datetime.now().astimezone()


def last_record_time(store: Store) -> datetime | None:
    """Syncing and restoring add records before anyone has checked the date; those are skipped."""
    query = "SELECT content FROM records WHERE kind NOT IN (?, ?) ORDER BY seq DESC LIMIT 1"
    row = store.db.execute(query, (NameSharing.kind, PatientsShared.kind)).fetchone()
    return datetime.fromisoformat(store.decode(row[0]).at) if row else None


def is_behind(store: Store, moment: datetime) -> bool:
    last = last_record_time(store)
    return last is not None and moment < last - CLOSE_ENOUGH


def set_clock(moment: datetime) -> None:
    if abs(moment - now()) <= CLOSE_ENOUGH:
        return
    # systemd refuses to set the time while its network time service runs, online or not.
    automatic = _timedatectl("show", "--property=NTP", "--value") == "yes"
    if automatic:
        _timedatectl("set-ntp", "false")
    try:
        _timedatectl("set-time", f"{moment.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC")
    finally:
        if automatic:
            _timedatectl("set-ntp", "true")


def _timedatectl(*arguments: str) -> str:
    command = ["timedatectl", "--no-ask-password", *arguments]
    for _ in range(_TRIES):
        try:
            done = subprocess.run(command, capture_output=True, text=True, timeout=30, check=False)
        except (OSError, subprocess.TimeoutExpired) as error:
            cause = str(error)
            break
        if done.returncode == 0:
            return done.stdout.strip()
        cause = " ".join(done.stderr.split())
        # It says this until the time service has finished stopping.
        if "Previous request is not finished" not in cause:
            break
        time.sleep(_BETWEEN_TRIES_S)
    raise Refused(
        "The clock could not be set (%(cause)s). Ask whoever installed the station.", cause=cause
    )
