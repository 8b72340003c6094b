"""Putting a backup in use."""

import os
import sqlite3
from contextlib import closing, suppress
from itertools import count
from pathlib import Path

from tbscreen.core.durable import sync_folder, write_durably
from tbscreen.station import clock, space
from tbscreen.station.backup import CODE_FILE, recovery_code, scratch_file
from tbscreen.station.entry import Refused
from tbscreen.station.home import Home
from tbscreen.station.sealed import digits_of, unseal
from tbscreen.station.users import copy_users
from tbscreen.store import register
from tbscreen.store.database import Store
from tbscreen.store.errors import StoreDamaged
from tbscreen.store.patients import erase_as_in
from tbscreen.store.progress import Track, untracked
from tbscreen.store.verify import problems_in
from tbscreen.sync.names import set_sharing

# Slides labelled since the backup carry numbers that the restored register would give out again.
SERIALS_SKIPPED = 200


def restore(
    home: Home,
    backup: Path,
    code: str = "",
    *,
    replace: bool = False,
    damaged: Path | None = None,
    track: Track = untracked,
) -> Path | None:
    """Put a backup in use once all of it verifies, and give the place of the store set aside.

    Without `replace`, a store with records that the backup lacks is left alone. Settings that
    the station has are kept. `code` is needed only for another station's backup. `damaged` is
    where a store that failed its check now lies.
    """
    home.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    code_path, size = home.folder / CODE_FILE, backup.stat().st_size
    if not digits_of(code) and code_path.exists():
        code = recovery_code(home)
    is_own = code_path.exists() and digits_of(code) == digits_of(recovery_code(home))
    if size > space.free_bytes(home):
        raise Refused("That file is larger than the card's free space. Use a larger card.")
    with scratch_file(home) as copy:
        with backup.open("rb") as source, copy.open("wb") as target:
            target.writelines(track(unseal(source, code), "Reading (MB)", size >> 20))
        with Store(copy) as restored:
            if problem := next(problems_in(restored, track), None):
                raise Refused(
                    "The backup fails its check (%(cause)s). Choose an earlier one.", cause=problem
                )
            files = restored.db.execute("SELECT name, content FROM backup_files").fetchall()
            with restored.transaction():
                restored.db.execute("DROP TABLE backup_files")
                if not _carry_over(damaged or home.store_path, restored) or damaged:
                    _skip_serials(restored)
                # A supervisor may have turned it off since the backup was made.
                set_sharing(restored, False, "")
            aside = _put_in_use(home, restored, replace)
    # The register goes on under the code that is already on its owners' paper.
    write_durably(code_path, digits_of(code).encode())
    for name, content in files:
        path = home.folder / name
        if is_own and name.endswith(".key"):
            continue  # one that is missing here has been withdrawn
        if not path.exists() and path.resolve().is_relative_to(home.folder.resolve()):
            path.parent.mkdir(mode=0o700, exist_ok=True)
            write_durably(path, content)
    return aside


def place_aside(home: Home) -> Path:
    names = (home.folder / f"set-aside-{number}.sqlite" for number in count(1))
    return next(path for path in names if not path.exists())


def _carry_over(path: Path, restored: Store) -> bool:
    """Keep today's users, the names erased and the numbers used. False if those are not known."""
    if not path.exists():
        return False
    with suppress(StoreDamaged, sqlite3.DatabaseError, UnicodeDecodeError), Store(path) as store:
        if _is_whole(store, "users") and store.station == restored.station:
            copy_users(store, restored)
        if _is_whole(store, "patients"):
            erase_as_in(restored, store)
        if _is_whole(store, "specimens") and _is_whole(store, "first_serials"):
            for year in register.years(store):
                serial = max(register.next_serial(one, year) for one in (store, restored))
                register.skip_to_serial(restored, year, serial)
            return store.record(restored.head()[1]) is not None
    return False


def _is_whole(store: Store, table: str) -> bool:
    return bool(store.db.execute(f"PRAGMA integrity_check({table})").fetchone() == ("ok",))


def _skip_serials(restored: Store) -> None:
    # A new station restores before it has been told the date.
    last = clock.last_record_time(restored)
    for year in {last.year, max(last.year, clock.now().year)} if last else ():
        register.skip_to_serial(
            restored, year, register.next_serial(restored, year) + SERIALS_SKIPPED
        )


def _put_in_use(home: Home, restored: Store, replace: bool) -> Path | None:
    aside, journal = place_aside(home), Path(f"{home.store_path}-journal")
    if home.store_path.exists():
        try:
            return _overwrite(home, restored, aside, replace)
        except StoreDamaged:
            aside.unlink(missing_ok=True)
            os.link(home.store_path, aside)
    if journal.exists():
        journal.rename(f"{aside}-journal")
    with restored.path.open("rb") as file:
        os.fsync(file.fileno())
    restored.path.replace(home.store_path)
    sync_folder(home.folder)
    return aside if aside.exists() else None


def _overwrite(home: Home, restored: Store, aside: Path, replace: bool) -> Path:
    """Copy through SQLite, so that other connections see the old store or the new."""
    with home.open_store() as store:
        seq, head = store.head()
        if seq and not replace and restored.record(head) is None:
            raise Refused(
                "This station has records that the backup lacks. "
                "To set them aside and restore anyway, add --replace."
            )
        aside.touch(mode=0o600)
        with closing(sqlite3.connect(aside)) as db:
            store.db.conn.backup(db)
        sync_folder(home.folder)
        restored.db.conn.backup(store.db.conn)
    return aside
