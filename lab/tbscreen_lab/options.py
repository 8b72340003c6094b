"""Options that several of the lab's commands take."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from sqlalchemy import Engine

db_option = click.option(
    "--db",
    metavar="PATH_OR_URL",
    envvar="TBSCREEN_LAB_DB",
    help="A SQLite file, or postgresql://USER@HOST/DATABASE. "
    "Default: TBSCREEN_LAB_DB, or a file in this user's data folder.",
)


@contextmanager
def opened(db: str | None, *, create: bool = False) -> Iterator["Engine"]:
    """The database for one command, with its failures told in one line."""
    from sqlalchemy.exc import DatabaseError

    from tbscreen_lab.database import open_database, unavailable

    engine = open_database(db, create=create)
    try:
        yield engine
    except DatabaseError as error:
        raise unavailable(engine, error) from error
    finally:
        engine.dispose()
