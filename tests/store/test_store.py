import sqlite3
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from tbscreen.core.clinic_records import StainBatch
from tbscreen.core.records import digest
from tbscreen.core.scan_records import Candidate, Field, ScanStarted, conclude
from tbscreen.core.sequential import MADRID_CALIBRATION, Evidence
from tbscreen.store import scans, schema
from tbscreen.store.database import Store
from tbscreen.store.errors import StoreDamaged, StoreError, StoreFull
from tbscreen.store.verify import problems_in

BATCH = StainBatch("b1", "auramine", "lot 7", "2027-01-02", "technician")
STARTED = ScanStarted("s1", "b", "0" * 64, "auramine", 250_000, "who-fm-200x", MADRID_CALIBRATION)


@pytest.fixture
def store(tmp_path):
    with Store(tmp_path / "station.sqlite") as store:
        yield store


def add_scan(store, *, finish=True, alter=lambda evidence: evidence):
    """Four fields of 5 mm², the first with one candidate."""
    scan = previous = store.append("s1", STARTED).hash
    evidence = Evidence()
    for number, crops in enumerate([[b"crop"], [], [], []], 1):
        evidence = alter(STARTED.rule.after_field(evidence, 5_000_000, len(crops), len(crops)))
        found = tuple(Candidate((0, 0, 9, 9), 900, digest(crop)) for crop in crops)
        field = Field(number, previous, "f", None, 1, 5_000_000, len(crops), found, evidence)
        previous = scans.add_field(store, scan, field, crops, b"")
    if finish:
        store.append("s1", scans.result_from_fields(scan, STARTED, scans.fields_of(store, scan)))
    return scan


def test_records_chain_in_order_whatever_the_clock_says(store):
    first = store.append("b1", BATCH, at=datetime(2027, 1, 2, tzinfo=UTC))
    second = store.append("b1", BATCH, [b"picture"], at=datetime(1970, 1, 1, tzinfo=UTC))
    assert list(store.records()) == [first, second]
    assert second.previous == first.hash
    assert store.blob(second.attachments[0]) == b"picture"
    assert store.bodies(StainBatch, "b1") == [BATCH, BATCH]


def test_several_writers_make_one_chain(store):
    def write(_):
        with Store(store.path) as own:
            for _ in range(10):
                own.append("b1", BATCH)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(4)))
    assert (store.head()[0], list(problems_in(store))) == (40, [])


def test_a_failed_transaction_stores_nothing(store):
    def half_done():
        with store.transaction():
            store.append("b1", BATCH)
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        half_done()
    assert (store.head(), list(store.records())) == ((0, ""), [])


@pytest.mark.parametrize("table", ["records", "fields", "blobs"])
@pytest.mark.parametrize("statement", ["DELETE FROM {}", "UPDATE {} SET content = x'00'"])
def test_stored_evidence_cannot_be_changed(store, table, statement):
    add_scan(store)
    with pytest.raises(sqlite3.IntegrityError, match="never"):
        store.db.execute(statement.format(table))


@pytest.mark.parametrize(
    "damage",
    [
        "DELETE FROM records WHERE seq = 1",
        "DELETE FROM records WHERE seq = 3",
        "UPDATE records SET subject = 'another'",
        "UPDATE records SET content = CAST(replace(content, 'lot 7', 'lot 8') AS BLOB)",
        "DELETE FROM fields WHERE number = 2",
        "DELETE FROM fields WHERE number = 4",
        "UPDATE fields SET content = CAST(replace(content, ':900', ':901') AS BLOB)",
        "UPDATE fields SET content = x'00'",
        "DELETE FROM blobs",
        "UPDATE blobs SET content = x'00'",
    ],
)
def test_verify_finds_damage(store, damage):
    store.append("b1", BATCH)
    add_scan(store)
    assert list(problems_in(store)) == []
    for trigger in store.db.triggers:
        store.db.execute(f"DROP TRIGGER {trigger.name}")
    store.db.execute(damage)
    assert list(problems_in(store))


def test_verify_finds_a_posterior_that_is_one_bit_out(store):
    add_scan(store, alter=lambda state: replace(state, log_odds_nano=state.log_odds_nano ^ 1))
    assert "does not replay at field 1" in next(problems_in(store))


def test_an_unfinished_scan_is_never_negative(store):
    add_scan(store)
    add_scan(store, finish=False)
    assert [scan.result.decision for scan in scans.scans(store)] == ["negative", "inconclusive"]


@pytest.mark.parametrize(
    ("blurred", "outcome"), [(100, ("negative", "negative")), (101, ("inconclusive", "incomplete"))]
)
def test_a_scan_that_was_mostly_out_of_focus_is_never_negative(blurred, outcome):
    clean = STARTED.rule.read([(315_000, 0, 0)] * 50)
    result = conclude("scan", STARTED, "field", clean, {"blurred": blurred})
    assert (result.decision, result.grade) == outcome


def test_a_full_disk_is_named_and_loses_nothing(store):
    add_scan(store)
    store.db.execute("PRAGMA max_page_count = 1")
    with pytest.raises(StoreFull, match="Free some space"):
        store.append("b1", BATCH, [bytes(10**5)])
    assert (store.head()[0], list(problems_in(store))) == (2, [])


@pytest.mark.parametrize("content", [b"", b"not a database" * 100])
def test_a_ruined_store_is_reported_and_left_as_it_is(tmp_path, content):
    (tmp_path / "s").write_bytes(content)
    with pytest.raises(StoreDamaged):
        Store(tmp_path / "s")
    assert (tmp_path / "s").read_bytes() == content


@pytest.mark.parametrize("place", [16, 47, 63, 100])
def test_a_store_with_a_damaged_header_is_reported(store, place):
    content = bytearray(store.path.read_bytes())
    content[place] = 1 if place == 63 else 0xFF  # byte 63 is the version
    store.path.write_bytes(content)
    with pytest.raises(StoreDamaged):
        Store(store.path)


def test_only_its_owner_can_read_the_store(store):
    assert store.path.stat().st_mode & 0o077 == 0


def test_a_migration_applies_whole_or_not_at_all(store, tmp_path, monkeypatch):
    record, script, before = (
        store.append("b1", BATCH),
        tmp_path / "next.sql",
        schema.migration_scripts(),
    )
    monkeypatch.setattr(schema, "migration_scripts", lambda: (*before, script))
    script.write_text("CREATE TABLE later (x); INSERT INTO missing VALUES (1);")
    with pytest.raises(StoreDamaged):
        Store(store.path)
    assert (schema.version_of(store.db), store.db["later"].exists()) == (len(before), False)
    script.write_text("CREATE TABLE later (x);")
    with Store(store.path) as migrated:
        assert (migrated.db["later"].exists(), list(migrated.records())) == (True, [record])
    monkeypatch.undo()
    with pytest.raises(StoreError, match="newer tbscreen"):
        Store(store.path)
