"""Versioned migrations: the store's version is the number of scripts applied to it."""

from functools import cache
from pathlib import Path

from sqlite_utils import Database


@cache
def migration_scripts() -> tuple[Path, ...]:
    return tuple(sorted((Path(__file__).parent / "migrations").glob("*.sql")))


def version_of(db: Database) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def apply_pending(db: Database) -> None:
    """Call inside a transaction, so that a power cut leaves the old version or the new."""
    scripts = migration_scripts()
    for script in scripts[version_of(db) :]:
        db.executescript(script.read_text(encoding="utf-8"))
    db.execute(f"PRAGMA user_version = {len(scripts)}")
