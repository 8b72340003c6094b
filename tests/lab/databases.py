"""Empty lab databases. PostgreSQL is used when TBSCREEN_TEST_POSTGRES holds a URL."""

import os
import uuid
from contextlib import contextmanager

import pytest
import sqlalchemy as sa

from tbscreen_lab.database import open_database


@contextmanager
def postgres_schema(server):
    """The URL of a new schema on `server`, which is dropped afterwards."""
    url = sa.make_url(server).set(drivername="postgresql+psycopg")
    schema = f"test_{uuid.uuid4().hex}"
    admin = sa.create_engine(url, isolation_level="AUTOCOMMIT", poolclass=sa.NullPool)
    with admin.connect() as connection:
        connection.exec_driver_sql(f"CREATE SCHEMA {schema}")
    try:
        own = url.update_query_dict({"options": f"-csearch_path={schema}"})
        yield own.render_as_string(hide_password=False)
    finally:
        with admin.connect() as connection:
            connection.exec_driver_sql(f"DROP SCHEMA {schema} CASCADE")


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request, tmp_path):
    """What to give --db. Nothing is in it yet."""
    if request.param == "sqlite":
        yield str(tmp_path / "lab.sqlite")
        return
    if not (server := os.environ.get("TBSCREEN_TEST_POSTGRES")):
        pytest.skip("set TBSCREEN_TEST_POSTGRES to a PostgreSQL URL")
    with postgres_schema(server) as url:
        yield url


@pytest.fixture
def engine(database):
    engine = open_database(database, create=True)
    yield engine
    engine.dispose()


# For tests in which the database plays no part.
sqlite_only = pytest.mark.parametrize("database", ["sqlite"], indirect=True)
