"""Backing up a station to one encrypted file, and restoring it.

Inside is a copy of the store, with the station's settings and models in one more table.
"""

import os
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from itertools import count
from pathlib import Path

from tbscreen.core.durable import durable_file, sync_folder, write_durably
from tbscreen.station import clock
from tbscreen.station.entry import Refused
from tbscreen.station.home import Home
from tbscreen.station.sealed import digits_of, new_code, seal, unseal
from tbscreen.store import register
from tbscreen.store.database import Store
from tbscreen.store.errors import StoreDamaged
from tbscreen.store.verify import problems_in
from tbscreen.sync.names import set_sharing

BACKUP_PATTERN = "tbscreen-*.backup"

_CODE_FILE = "recovery-code"
_SETTINGS_PATTERNS = ("*.toml", "accepted-keys/*.key", "bundles/*.zip", "bundles/*.txt")
# Copying in steps lets a scan write in between.
_PAGES_AT_ONCE = 4096


def recovery_code(home: Home) -> str:
    """The code that opens this station's backups, in groups of four. It is made on first use."""
    path = home.folder / _CODE_FILE
    if not path.exists():
        with tempfile.TemporaryDirectory(dir=home.folder, prefix=".code.") as folder:
            write_durably(draft := Path(folder) / _CODE_FILE, new_code().encode())
            # A link cannot replace a code that another backup has just begun to use.
            with suppress(FileExistsError):
                os.link(draft, path)
        sync_folder(home.folder)
    digits = digits_of(path.read_text(encoding="ascii"))
    return " ".join(digits[start : start + 4] for start in range(0, len(digits), 4))


def back_up(home: Home, folder: Path) -> Path:
    """Write a backup into `folder`. Under its name there is a whole backup or none."""
    if not home.store_path.exists():
        raise Refused("There is no station in that folder. Give the right one with --data.")
    with _scratch_file(home) as copy, home.open_store() as store:
        with closing(sqlite3.connect(copy)) as db:
            db.execute("PRAGMA synchronous = OFF")
            store.db.conn.backup(db, pages=_PAGES_AT_ONCE)
            (finding,) = db.execute("PRAGMA quick_check(1)").fetchone()
            if finding != "ok":
                raise StoreDamaged(home.store_path, " ".join(finding.split()))
            (seq,) = db.execute("SELECT head_seq FROM station").fetchone()
            with db:
                db.execute("CREATE TABLE backup_files (name TEXT, content BLOB)")
                db.executemany("INSERT INTO backup_files VALUES (?, ?)", _settings_files(home))
        path = folder / f"tbscreen-{store.station[:8]}-{clock.now():%Y%m%d-%H%M%S}-{seq}.backup"
        with copy.open("rb") as plain, durable_file(path) as target:
            seal(plain, target, recovery_code(home))
    return path


def restore(home: Home, backup: Path, code: str = "", *, replace: bool = False) -> Path | None:
    """Put a backup in use once all of it verifies, and give the place of the store set aside.

    Without `replace`, a store with records that the backup lacks is left alone. Settings that
    the station has are kept. `code` is needed only for another station's backup.
    """
    home.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    code_path = home.folder / _CODE_FILE
    if not digits_of(code) and code_path.exists():
        code = recovery_code(home)
    with _scratch_file(home) as copy:
        with backup.open("rb") as source, copy.open("wb") as target:
            unseal(source, target, code)
        with Store(copy) as restored:
            if problem := next(problems_in(restored), None):
                raise Refused(
                    "The backup fails its check (%(cause)s). Choose an earlier one.", cause=problem
                )
            files = restored.db.execute("SELECT name, content FROM backup_files").fetchall()
            with restored.transaction():
                restored.db.execute("DROP TABLE backup_files")
                # A supervisor may have turned it off since the backup was made.
                set_sharing(restored, False, "")
            aside = _put_in_use(home, restored, replace)
    # The register goes on under the code that is already on its owners' paper.
    write_durably(code_path, digits_of(code).encode())
    for name, content in files:
        path = home.folder / name
        if not path.exists() and path.resolve().is_relative_to(home.folder.resolve()):
            path.parent.mkdir(mode=0o700, exist_ok=True)
            write_durably(path, content)
    return aside


def _put_in_use(home: Home, restored: Store, replace: bool) -> Path | None:
    names = (home.folder / f"set-aside-{number}.sqlite" for number in count(1))
    aside = next(path for path in names if not path.exists())
    journal = Path(f"{home.store_path}-journal")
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
        year = clock.now().year
        serial = max(register.next_serial(one, year) for one in (store, restored))
        # Slides already carry the numbers given out since the backup.
        register.skip_to_serial(restored, year, serial)
        aside.touch(mode=0o600)
        with closing(sqlite3.connect(aside)) as db:
            store.db.conn.backup(db)
        sync_folder(home.folder)
        restored.db.conn.backup(store.db.conn)
    return aside


def _settings_files(home: Home) -> Iterator[tuple[str, bytes]]:
    for pattern in _SETTINGS_PATTERNS:
        for path in sorted(home.folder.glob(pattern)):
            yield str(path.relative_to(home.folder)), path.read_bytes()


@contextmanager
def _scratch_file(home: Home) -> Iterator[Path]:
    """On the station's own disk: a readable copy must never touch the USB drive."""
    with tempfile.TemporaryDirectory(dir=home.folder, prefix=".backup.") as folder:
        path = Path(folder) / "station.sqlite"
        path.touch(mode=0o600)
        yield path
