"""What release 0.1.0 stored and sent still opens whole, and is still accepted."""

import csv
import gzip
import json
import re
import shutil
from itertools import product
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from nacl.signing import SigningKey

from tbscreen.cli.main import main as tbscreen
from tbscreen.reports.periods import Period
from tbscreen.reports.recheck import GRID_GRADES, Finding, classify
from tbscreen.station.home import Home
from tbscreen.sync.envelope import unseal
from tbscreen.sync.ledger import Ledger
from tbscreen.sync.wire import SYNC_PATH, Downward
from tbscreen_lab import listing, totals
from tbscreen_lab.app import create_app
from tbscreen_lab.database import MIGRATIONS, open_database
from tbscreen_lab.main import main
from tbscreen_lab.tables import metadata
from tests.lab.supervision import Visitor, words
from tests.reports.recount import counts_in
from tests.support import ROOT, json_lines, run

RELEASED = ROOT / "tests" / "released" / "lab-0.1.0"
EXPECTED = json.loads((RELEASED / "expected.json").read_bytes())


def unpacked(name, path):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(gzip.decompress((RELEASED / name).read_bytes()))
    return path


def rows_in(engine, names):
    with engine.connect() as connection:
        return {
            name: connection.execute(sa.select(metadata.tables[name])).mappings().all()
            for name in names
        }


@pytest.fixture
def frozen_name():
    return "lab.sqlite.gz"


@pytest.fixture
def released_rows(frozen_name, tmp_path):
    frozen = sa.create_engine(f"sqlite:///{unpacked(frozen_name, tmp_path / 'frozen')}")
    held = sa.inspect(frozen).get_table_names()
    yield rows_in(frozen, (table.name for table in metadata.sorted_tables if table.name in held))
    frozen.dispose()


def upgraded(database, released_rows):
    """A database with the tables of 0.1.0 and these rows, opened by this release."""
    on_server = "://" in database
    old = sa.create_engine(
        database if on_server else f"sqlite:///{database}", poolclass=sa.NullPool
    )
    with old.begin() as connection:
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(MIGRATIONS))
        command.upgrade(config, "0002")
        for name, rows in released_rows.items():
            if rows:
                connection.execute(metadata.tables[name].insert(), [dict(x) for x in rows])
            if on_server and rows and "id" in rows[0]:
                counter = f"pg_get_serial_sequence('{name}', 'id')"
                connection.exec_driver_sql(f"SELECT setval({counter}, max(id)) FROM {name}")
    return open_database(database)


@pytest.fixture
def engine(database, frozen_name, released_rows):
    if "://" in database:
        engine = upgraded(database, released_rows)
    else:
        engine = open_database(unpacked(frozen_name, Path(database)))
    yield engine
    engine.dispose()


def assert_results(database, changes=()):
    found = json_lines(main, "results", "--db", database)
    found += json_lines(main, "results", "--xray", "--db", database)
    expected = {line["key"]: line for line in [*EXPECTED["results"], *changes]}
    assert sorted(line["key"] for line in found) == sorted(expected)
    assert all(expected[line["key"]].items() <= line.items() for line in found)


def assert_totals_follow_from_the_results(engine):
    periods = [Period.parse(text) for text in ("2026Q1", "2026Q2")]
    for station in (1, 2, 3):
        own = listing.Selection(station, tests=tuple(listing.DECISIONS))
        standing = [one.result for one in listing.every(engine, own)]
        with engine.connect() as connection:
            found = totals.by_period(connection, periods, station)
        assert found == {period: counts_in(period, standing) for period in periods}


def without_cameras(row):
    """A result with an unreleased scan gains its camera, and with that a revision."""
    content = re.sub(rb',"camera":"[^"]*"', b"", row["content"])
    return {**row, "content": content, "revision": row["revision"] - (content != row["content"])}


def table_in(path):
    return list(csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines()))


def test_the_database_keeps_every_row_and_gives_the_same_exports(
    engine, database, released_rows, tmp_path
):
    for name, rows in rows_in(engine, released_rows).items():
        then = released_rows[name]
        if name == "results":
            rows, then = map(without_cameras, rows), map(without_cameras, then)
        assert sorted(rows, key=repr) == sorted(then, key=repr), name
    assert_results(database)
    for what, *more in [("results",), ("register",), ("counts", "--period", "2026Q1")]:
        assert run(main, "export", what, tmp_path / what, "--db", database, *more).exit_code == 0
        assert table_in(tmp_path / what) == table_in(RELEASED / "exports" / f"{what}.csv")
    run(main, "export", "fhir", tmp_path / "fhir", "--db", database)
    entries = json.loads((tmp_path / "fhir").read_bytes())["entry"]
    statuses = {one["request"]["url"]: one["resource"].get("status") for one in entries}
    assert statuses == EXPECTED["fhir"]


@pytest.mark.parametrize("frozen_name", ["doubtful.sqlite.gz"])
def test_its_results_come_under_todays_rules_with_no_new_record(engine):
    found = {one.result.name: one for one in listing.every(engine, listing.Selection())}
    assert [name for name, one in found.items() if one.result.doubted] == ["2026-2-1"]
    assert found["2026-4-1"].result.proposal.camera == "simulated positive slide"
    assert [(found[x].result.status, found[x].result.decision) for x in ("X1", "X2")] == [
        ("final", "do not refer"),
        ("preliminary", "refer"),
    ]
    assert (found["2026-1-1"].revision, found["X1"].revision) == (1, 1)
    quarter = Period.parse("2026Q1")
    with engine.connect() as connection:
        counts = totals.by_period(connection, [quarter])[quarter]
        (reader,) = totals.workloads_in(connection, listing.Selection(1, quarter))
    measures = ("specimens", "simulated", "diagnosis_slides_positive", "films")
    assert ([counts[one] for one in measures], reader.slides) == ([3, 1, 0, 1], 2)


def test_its_users_log_in_and_finish_a_recheck(engine):
    app = create_app(engine)
    supervisor, reader = Visitor(app).log_in("amina"), Visitor(app).log_in("chi")
    assert "2026-0001-1 negative 2+ ben 1+ chi High false negative" in words(
        supervisor.get("/rechecks/1")
    )
    reader.post("/readings/2", **{"slide-6": "negative", "slide-7": "2+"})
    assert "Send feedback" in supervisor.get("/rechecks/2").text
    with engine.connect() as connection:
        (scanned,) = listing.newest(connection, listing.Selection(name="2026-0007-1"), 2)
    assert supervisor.get(f"/results/{scanned.id}").text.count("data:image/jpeg") == 8


def test_a_slide_left_out_for_want_of_a_third_reading_gets_its_finding(database, released_rows):
    errors = [
        (reported, second)
        for reported, second in product(GRID_GRADES, repeat=2)
        if classify(reported, second) is not Finding.CORRECT
    ]
    faded = {"third": "incomplete", "finding": "not read", "specimen": "faded"}
    slides = released_rows["recheck_slides"]
    slides += [
        {**slides[0], **faded, "id": 100 + n, "reported": str(reported), "second": str(second)}
        for n, (reported, second) in enumerate(errors)
    ]
    engine = upgraded(database, released_rows)
    found = rows_in(engine, ["recheck_slides"])["recheck_slides"]
    engine.dispose()
    findings = {(x["reported"], x["second"]): x["finding"] for x in found if x["id"] >= 100}
    assert findings == {pair: classify(*pair) for pair in errors}


def test_its_messages_get_the_answers_that_they_got_then(engine, database):
    http, key = create_app(engine).test_client(), SigningKey(bytes.fromhex(EXPECTED["link_seed"]))
    paths = sorted((RELEASED / "link").glob("*.request"))
    assert len(paths) == 6
    for path in paths:
        request, then = path.read_bytes(), path.with_suffix(".answer").read_bytes()
        answer = http.post(SYNC_PATH, data=request).data
        assert unseal(answer, key, Downward, request) == unseal(then, key, Downward, request)
    assert_results(database, EXPECTED["after_link"])
    assert_totals_follow_from_the_results(engine)


def test_its_stick_is_imported(engine, database, tmp_path):
    stick = shutil.copytree(RELEASED / "stick", tmp_path / "stick")
    (line,) = json_lines(main, "import", stick, "--db", database)
    assert (line["station"], line["records"], line["pictures"]) == ("Lac Émeraude", 8, 1)
    assert_results(database, EXPECTED["after_stick"])
    assert_totals_follow_from_the_results(engine)


def test_its_receipts_and_invitation_are_read_by_a_station(tmp_path):
    stick, home = shutil.copytree(RELEASED / "stick", tmp_path / "stick"), Home(tmp_path / "lake")
    unpacked("station.sqlite.gz", home.store_path)
    (line,) = json_lines(tbscreen, "sync", "--usb", stick, "--data", home.folder)
    assert (line["waiting"], line["pictures_waiting"], len(line["bundles"])) == (0, 0, 1)
    with home.open_store() as store:
        (feedback,) = Ledger(store).feedback()
    assert [(one.specimen, one.error) for one in feedback.slides] == [("2026-0001-1", "LFN")]
    invited = ("enrol", "--usb", stick / "lake.invitation", "--data", tmp_path / "new")
    assert json_lines(tbscreen, *invited)[0]["station"] == "Lac Émeraude"
