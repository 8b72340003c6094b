"""Backing up a station to one encrypted file.

Inside is a copy of the store, with the station's settings and models in one more table.
"""

import os
import sqlite3
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import IO

from tbscreen.core.durable import durable_file, sync_folder, write_durably
from tbscreen.station import clock, space
from tbscreen.station.home import Home
from tbscreen.station.sealed import digits_of, new_code, seal
from tbscreen.store.database import Store
from tbscreen.store.errors import StoreDamaged, StoreError
from tbscreen.store.progress import Track, untracked
from tbscreen.store.verify import problems_in

BACKUP_PATTERN = "tbscreen-*.backup"
CODE_FILE = "recovery-code"

_SETTINGS_PATTERNS = ("*.toml", "accepted-keys/*.key", "bundles/*.zip", "bundles/*.txt")
# Copying in steps lets a scan write in between.
_PAGES_AT_ONCE = 4096


def recovery_code(home: Home) -> str:
    """The code that opens this station's backups, in groups of four. It is made on first use."""
    path = home.folder / CODE_FILE
    if not path.exists():
        with tempfile.TemporaryDirectory(dir=home.folder, prefix=".code.") as folder:
            write_durably(draft := Path(folder) / CODE_FILE, new_code().encode())
            # A link cannot replace a code that another backup has just begun to use.
            with suppress(FileExistsError):
                os.link(draft, path)
        sync_folder(home.folder)
    digits = digits_of(path.read_text(encoding="ascii"))
    return " ".join(digits[start : start + 4] for start in range(0, len(digits), 4))


def back_up(home: Home, folder: Path, track: Track = untracked) -> Path:
    """Write a backup into `folder`, unless the store fails the check that restoring makes."""
    with home.open_existing_store() as store:
        if problem := next(problems_in(store, track), None):
            raise StoreDamaged(home.store_path, problem)
    return write_backup(home, folder, track)


def write_backup(home: Home, folder: Path, track: Track = untracked) -> Path:
    """Under its name there is a whole file or none."""
    code, size = recovery_code(home), home.store_path.stat().st_size
    has_room = space.free_bytes(home) > size + space.reserve_bytes(home)
    with home.open_store() as store:
        name = f"tbscreen-{store.station[:8]}-{clock.now():%Y%m%d-%H%M%S}-{store.head()[0]}.backup"
        with (
            durable_file(folder / name) as target,
            (_copy if has_room else _in_place)(home, store) as plain,
        ):
            target.writelines(track(seal(plain, code), "Writing (MB)", size >> 20))
    return folder / name


@contextmanager
def scratch_file(home: Home) -> Iterator[Path]:
    """On the station's own disk: a readable copy must never touch the USB drive."""
    with tempfile.TemporaryDirectory(dir=home.folder, prefix=".backup.") as folder:
        path = Path(folder) / "station.sqlite"
        path.touch(mode=0o600)
        yield path


@contextmanager
def frozen_bytes(store: Store) -> Iterator[IO[bytes]]:
    """The store's file, which nothing can write meanwhile. Read it to its end."""
    # Another process reads: closing the file in this one would drop SQLite's lock.
    with (
        store.transaction(),
        subprocess.Popen(["cat", "--", store.path], stdout=subprocess.PIPE) as cat,
    ):
        assert cat.stdout
        yield cat.stdout
        if cat.wait():
            raise StoreError(f"{store.path} could not be read. Check the disk and try again.")


@contextmanager
def _copy(home: Home, store: Store) -> Iterator[IO[bytes]]:
    with scratch_file(home) as copy:
        with closing(sqlite3.connect(copy)) as db:
            db.execute("PRAGMA synchronous = OFF")
            # The callback lets Ctrl-C through.
            store.db.conn.backup(db, pages=_PAGES_AT_ONCE, progress=lambda *_: None)
            with db:
                _add_settings(db, home)
        with copy.open("rb") as file:
            yield file


@contextmanager
def _in_place(home: Home, store: Store) -> Iterator[IO[bytes]]:
    """For a card too full for a copy, which is when a backup is needed most. Writers must wait."""
    with store.transaction():
        _add_settings(store.db.conn, home)
    try:
        with frozen_bytes(store) as file:
            yield file
    finally:
        with store.transaction():
            store.db.execute("DROP TABLE backup_files")


def _add_settings(db: sqlite3.Connection, home: Home) -> None:
    db.execute("DROP TABLE IF EXISTS backup_files")  # left by a power cut
    db.execute("CREATE TABLE backup_files (name TEXT, content BLOB)")
    paths = (path for pattern in _SETTINGS_PATTERNS for path in sorted(home.folder.glob(pattern)))
    rows = ((str(path.relative_to(home.folder)), path.read_bytes()) for path in paths)
    db.executemany("INSERT INTO backup_files VALUES (?, ?)", rows)
