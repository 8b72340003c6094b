"""The lab's database: one SQLite file, or PostgreSQL shared by any number of workers."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs
import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from tbscreen.core.errors import TbscreenError

MIGRATIONS = Path(__file__).parent / "migrations"
CONNECTIONS = 4  # for each worker, which runs as many threads

_WAIT_FOR_WRITER_S = 30
_MIGRATION_LOCK = 0x7462_6C61
_FIRST_RELEASE = "0002"


class DatabaseUnavailable(TbscreenError):
    code = "database-unavailable"


def open_database(target: str | Path | None, *, create: bool = False) -> sa.Engine:
    """Open a file or a postgresql:// URL, and bring its tables up to date.

    Without `create`, a mistyped name is refused and does not become a new, empty lab.
    """
    url = _url(target)
    if url.get_backend_name() == "sqlite":
        engine = _sqlite_engine(url, create)
    else:
        engine = sa.create_engine(
            url,
            pool_size=CONNECTIONS,
            pool_pre_ping=True,
            hide_parameters=True,
            connect_args={"connect_timeout": 10},
        )
    try:
        _migrate(engine, create)
    except sa.exc.DBAPIError as error:
        raise unavailable(engine, error) from error
    return engine


@contextmanager
def writing(engine: sa.Engine) -> Iterator[sa.Connection]:
    """A transaction that may write. To read only, use `engine.connect()`."""
    with engine.begin() as connection:
        if engine.dialect.name == "sqlite":
            # A reader that turns writer fails at once if another has done so; this one waits.
            connection.exec_driver_sql("BEGIN IMMEDIATE")
        yield connection


def upsert(connection: sa.Connection, table: sa.Table) -> postgresql.Insert | sqlite.Insert:
    """An INSERT that offers on_conflict_do_nothing and on_conflict_do_update."""
    return sqlite.insert(table) if connection.dialect.name == "sqlite" else postgresql.insert(table)


def unavailable(engine: sa.Engine, error: sa.exc.DBAPIError) -> DatabaseUnavailable:
    cause = str(error.orig).partition("\n")[0]
    return DatabaseUnavailable(
        f"Cannot use the lab's database {_name(engine.url)}: {cause}. "
        "Check --db, the free disk space and, for PostgreSQL, that the server is running."
    )


def _url(target: str | Path | None) -> sa.URL:
    text = str(target or platformdirs.user_data_path("tbscreen-lab") / "lab.sqlite")
    if "://" not in text:
        return sa.URL.create("sqlite", database=text)
    try:
        url = sa.make_url(text)
    except (sa.exc.ArgumentError, ValueError):
        url = sa.URL.create("unreadable")
    if url.get_backend_name() in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() == "sqlite" and url.database:
        return url
    raise DatabaseUnavailable(
        "--db is not a database that the lab can use. "
        "Give a file name, or postgresql://USER@HOST/DATABASE."
    )


def _name(url: sa.URL) -> str:
    # A password may sit in the query as well as before the host.
    return f"{url.database} on {url.host}" if url.host else str(url.database)


def _no_lab(url: sa.URL) -> DatabaseUnavailable:
    return DatabaseUnavailable(
        f"There is no lab in {_name(url)}. Check --db, or start one with: tbscreen-lab serve"
    )


def _sqlite_engine(url: sa.URL, create: bool) -> sa.Engine:
    path = Path(str(url.database))
    if not path.exists():
        if not create:
            raise _no_lab(url)
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))  # it holds the lab's key
    engine = sa.create_engine(
        url, hide_parameters=True, connect_args={"timeout": _WAIT_FOR_WRITER_S}
    )

    @sa.event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: object) -> None:
        # As on the station: no WAL, which older SQLite can corrupt, and no commit lost.
        connection.execute("PRAGMA synchronous = EXTRA")
        connection.execute("PRAGMA foreign_keys = ON")
        connection.execute("PRAGMA secure_delete = ON")

    return engine


def _migrate(engine: sa.Engine, create: bool) -> None:
    # Revisions are named by their files' numbers, so the usual case need not import Alembic.
    known = sorted(path.name[:4] for path in (MIGRATIONS / "versions").glob("[0-9]*.py"))
    with engine.connect() as connection:
        present = sa.inspect(connection).get_table_names()
        version = None
        if "alembic_version" in present:
            version = connection.scalar(sa.text("SELECT version_num FROM alembic_version"))
    if version == known[-1]:
        return
    if version is None and present:
        raise DatabaseUnavailable(
            f"{_name(engine.url)} holds something other than a lab. Give --db a new database."
        )
    if version is None and not create:
        raise _no_lab(engine.url)
    if version is not None and version not in known:
        raise DatabaseUnavailable(
            f"{_name(engine.url)} comes from a newer tbscreen. Update the software."
        )
    from alembic import command
    from alembic.config import Config

    with writing(engine) as connection:
        if engine.dialect.name == "postgresql":
            connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
        command.upgrade(config, "head")
        if version == _FIRST_RELEASE:  # after every migration, as it uses today's tables
            from tbscreen_lab.upgrading import upgrade_results

            upgrade_results(connection)
