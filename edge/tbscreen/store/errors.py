"""SQLite's failures, in words that say what to do."""

import sqlite3
from pathlib import Path

from tbscreen.core.errors import TbscreenError

# Damage that SQLite, or Python's module for it, reports without a code of its own.
_GARBLED = (
    "unsupported file format",
    "Could not decode to UTF-8",
    "no such table",
    "no such column",
)


class StoreError(TbscreenError):
    code = "store-unavailable"


class StoreFull(StoreError):
    code = "store-full"


class StoreDamaged(StoreError):
    code = "store-damaged"

    def __init__(self, path: Path, cause: str) -> None:
        super().__init__(
            f"The store {path} is damaged: {cause}. Keep the file, and restore the last backup."
        )


def explain(error: BaseException | None, path: Path) -> None:
    """Raise a StoreError in place of `error` if it comes from the disk and not from a bug."""
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    if code == sqlite3.SQLITE_FULL:
        raise StoreFull(
            f"The disk that holds {path} is full. What was stored is safe. "
            "Free some space and try again."
        ) from error
    garbled = isinstance(error, sqlite3.OperationalError) and str(error).startswith(_GARBLED)
    if garbled or code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
        raise StoreDamaged(path, str(error)) from error
    if code == sqlite3.SQLITE_BUSY:
        raise StoreError(f"Another program is holding {path}. Close it and try again.") from error
    if code in (sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY):
        raise StoreError(
            f"Cannot write to {path} ({error}). What was stored is safe. "
            "Check that the disk has free space and that this user may write to it."
        ) from error
