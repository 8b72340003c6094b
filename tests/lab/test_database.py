import importlib
import pkgutil
import sqlite3
from contextlib import closing
from datetime import datetime

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

import tbscreen_lab
from tbscreen_lab.database import DatabaseUnavailable, open_database, writing
from tbscreen_lab.keys import shared_secret
from tbscreen_lab.main import main
from tbscreen_lab.tables import metadata, stations
from tests.support import refusal, run


def test_the_migrations_make_the_tables_that_the_code_describes(engine):
    for module in pkgutil.walk_packages(tbscreen_lab.__path__, "tbscreen_lab."):
        importlib.import_module(module.name)
    with engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


def test_a_time_comes_back_as_the_same_moment(engine):
    moment = datetime.fromisoformat("2026-03-01T01:30:00+03:00")
    with writing(engine) as connection:
        connection.execute(stations.insert().values(name="Gulu", last_heard_at=moment))
        assert connection.scalar(sa.select(stations.c.last_heard_at)) == moment


def test_workers_share_one_secret(database, engine):
    other = open_database(database)
    assert shared_secret(engine, "a") == shared_secret(other, "a") != shared_secret(other, "b")
    other.dispose()


def test_a_mistyped_database_does_not_become_a_new_lab(database):
    with pytest.raises(DatabaseUnavailable, match="There is no lab"):
        open_database(database)


def test_a_database_from_a_newer_release_is_refused(database, engine):
    with writing(engine) as connection:
        connection.execute(sa.text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(DatabaseUnavailable, match="newer tbscreen"):
        open_database(database)


def test_another_programs_file_is_left_alone(tmp_path):
    with closing(sqlite3.connect(tmp_path / "other.db")) as other:
        other.execute("CREATE TABLE records (x)")
    (tmp_path / "notes.txt").write_text("not a database, though long enough to look into")
    for name, cause in [("other.db", "other than a lab"), ("notes.txt", "not a database")]:
        with pytest.raises(DatabaseUnavailable, match=cause):
            open_database(tmp_path / name, create=True)


def test_only_its_owner_can_read_a_new_lab(tmp_path):
    open_database(tmp_path / "lab.sqlite", create=True).dispose()
    assert (tmp_path / "lab.sqlite").stat().st_mode & 0o077 == 0


def test_a_damaged_file_is_reported_in_one_line(tmp_path):
    open_database(path := tmp_path / "lab.sqlite", create=True).dispose()
    with closing(sqlite3.connect(path)) as lab:
        ((page,),) = lab.execute("SELECT rootpage FROM sqlite_schema WHERE name LIKE '%x_users%'")
        ((size,),) = lab.execute("PRAGMA page_size")
    with path.open("r+b") as file:
        file.seek((page - 1) * size)
        file.write(bytes(size))
    assert "malformed" in refusal(main, "user", "list", "--db", path)


def test_inviting_makes_a_new_lab_only_where_it_is_told_to_and_says_so(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    monkeypatch.delenv("TBSCREEN_LAB_DB", raising=False)
    assert "There is no lab" in refusal(main, "invite", "Gulu")
    said = [run(main, "invite", "Gulu", "--db", tmp_path / "lab.sqlite").stderr for _ in "ab"]
    assert ["had no station yet" in text for text in said] == [True, False]
