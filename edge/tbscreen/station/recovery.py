"""Starting after a fault: a damaged store is kept aside, and the newest good backup restored."""

import shutil
import sqlite3
import time
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import msgspec

from tbscreen.core.durable import sync_folder, write_durably
from tbscreen.station.entry import Refused
from tbscreen.station.home import Home
from tbscreen.station.restoring import place_aside, restore
from tbscreen.station.space import automatic_backups, drop_pictures, reserve_bytes
from tbscreen.station.users import all_users
from tbscreen.store.errors import StoreDamaged

_CHECK_AT_START_S = 10
_SQLITE_STEPS = 10_000
_SUSPECT = "store-suspect"
_NOTICE = "restored.json"


class Notice(msgspec.Struct, frozen=True):
    """Shown until a supervisor has read it."""

    backup_at: datetime | None  # None if no backup would open


def suspect(home: Home) -> None:
    """Note that damage was seen. It is reported, and the next start checks the whole store."""
    with suppress(OSError):
        (home.folder / _SUSPECT).touch(mode=0o600)


def is_suspect(home: Home) -> bool:
    return (home.folder / _SUSPECT).exists()


def clear_suspicion(home: Home) -> None:
    (home.folder / _SUSPECT).unlink(missing_ok=True)


def notice(home: Home) -> Notice | None:
    path = home.folder / _NOTICE
    return msgspec.json.decode(path.read_bytes(), type=Notice) if path.exists() else None


def dismiss_notice(home: Home) -> None:
    (home.folder / _NOTICE).unlink(missing_ok=True)


def recover(home: Home) -> None:
    """Call at start-up, before anything else opens the store.

    A changed picture or record in a sound file is only reported: restoring would take the newest
    results out of the register, which is for a supervisor to decide.
    """
    for scratch in home.folder.glob(".backup.*"):
        shutil.rmtree(scratch, ignore_errors=True)
    if home.folder.exists():
        drop_pictures(home, until_free=reserve_bytes(home))
    if _is_broken(home):
        suspect(home)
        _replace_broken_store(home)


def restore_automatic_backup(home: Home, damaged: Path | None = None) -> None:
    for backup in automatic_backups(home):
        drop_pictures(home, until_free=3 * backup.stat().st_size + reserve_bytes(home))
        # The notice goes first, so that a power cut cannot leave a restored store unannounced.
        _tell(home, Notice(datetime.fromtimestamp(backup.stat().st_mtime).astimezone()))
        try:
            restore(home, backup, replace=True, damaged=damaged or home.store_path)
        except (Refused, StoreDamaged):
            dismiss_notice(home)
            continue
        clear_suspicion(home)
        return
    raise Refused("No automatic backup is whole. Restore a backup from a USB drive.")


def _replace_broken_store(home: Home) -> None:
    usable = home.store_path.exists() and _can_sign_in(home)
    aside = place_aside(home)
    _move_store(home.store_path, aside)
    try:
        restore_automatic_backup(home, aside)
    except Refused:
        if usable:
            _move_store(aside, home.store_path)
            return
        # A new station's first screen offers to restore from a USB drive.
        _tell(home, Notice(None))
        home.open_store().close()
        clear_suspicion(home)


def _is_broken(home: Home) -> bool:
    if not home.store_path.exists():
        return is_suspect(home) or bool(automatic_backups(home))
    check = "integrity_check" if is_suspect(home) else "quick_check"
    try:
        with home.open_store() as store:
            if not is_suspect(home):
                # Years of slides take minutes to read. The next backup reads the rest.
                enough = time.monotonic() + _CHECK_AT_START_S
                store.db.conn.set_progress_handler(lambda: time.monotonic() > enough, _SQLITE_STEPS)
            return bool(store.db.execute(f"PRAGMA {check}(1)").fetchone() != ("ok",))
    except (StoreDamaged, UnicodeDecodeError):
        return True
    except sqlite3.OperationalError as error:
        return getattr(error, "sqlite_errorcode", None) != sqlite3.SQLITE_INTERRUPT


def _can_sign_in(home: Home) -> bool:
    try:
        with home.open_store() as store:
            store.record(store.head()[1])
            return bool(all_users(store))
    except (StoreDamaged, sqlite3.Error, UnicodeDecodeError):
        return False


def _move_store(source: Path, target: Path) -> None:
    for suffix in ("-journal", ""):
        with suppress(FileNotFoundError):
            Path(f"{source}{suffix}").rename(f"{target}{suffix}")
    sync_folder(target.parent)


def _tell(home: Home, told: Notice) -> None:
    write_durably(home.folder / _NOTICE, msgspec.json.encode(told))
