import csv
import io
import random
from datetime import UTC, datetime, timedelta

import pytest

from tbscreen.core.grading import Grade
from tbscreen.core.xray_records import XrayRelease, XrayResult
from tbscreen.reports.periods import Period
from tbscreen.reports.standing import results_of
from tbscreen.station import totals
from tbscreen.station.exports import csv_of
from tbscreen.station.specimens import reject_specimen
from tbscreen.store.database import Store
from tests.reports.recount import counts_in, workloads
from tests.station.desk import Desk

START = datetime(2026, 3, 26, 9, tzinfo=UTC)
QUARTERS = [Period.parse("2026Q1"), Period.parse("2026Q2")]


@pytest.fixture
def desk(tmp_path):
    with Store(tmp_path / "station.sqlite") as store, store.transaction():
        yield Desk(store)


def test_running_totals_equal_a_count_of_every_record(desk, monkeypatch):
    monkeypatch.setattr(totals, "_RECORDS_AT_ONCE", 7)
    rng, names = random.Random(4), []
    patients = [desk.patient() for _ in range(20)]
    for step in range(50):
        at = START + timedelta(days=rng.randrange(12))
        names.append(desk.specimen(rng.choice(patients), at, batch=desk.batch(at=at)))
        case = desk.case(name := rng.choice(names))
        if step % 9 == 0 and not case.released:
            reject_specimen(desk.store, name, "leaked")
        elif not case.specimen.rejected:
            grade = rng.choice([Grade.NEGATIVE, Grade.NEGATIVE, Grade.TWO_PLUS, Grade.CONFIRM])
            desk.by_eye(name, grade, case.next_version, reason="read again")
        if step % 10 == 0:
            film = f"X{step}"
            desk.store.append(film, XrayResult(film, patients[0], "x", "0", 50, 70, True), at=at)
            totals.totals_in(desk.store, QUARTERS[0])
            desk.store.append(film, XrayRelease(film, 1, True, "Technician"))
    results = results_of(desk.store.records())
    for quarter in QUARTERS:
        kept = totals.totals_in(desk.store, quarter)
        assert kept.counts["corrected"]
        assert +kept.counts == counts_in(quarter, results)
        assert kept.workloads == workloads(one for one in results if one.day in quarter)


def test_the_register_csv_has_the_quarters_rows_and_keeps_a_formula_as_text(desk):
    patient = desk.patient('=SUM(1,2) "Zoë"')
    desk.by_eye(desk.specimen(patient, START), Grade.ONE_PLUS)
    desk.specimen(patient, START + timedelta(days=10))
    desk.specimen(at=START + timedelta(days=10))
    content = csv_of(desk.store, QUARTERS[0], "register").decode("utf-8-sig")
    (row,) = csv.DictReader(io.StringIO(content))
    assert row["patient name"] == '\'=SUM(1,2) "Zoë"'
    assert (row["smear 1 result"], row["smear 2 result"]) == ("1+", "pending")
    assert "Zoë".encode() not in csv_of(desk.store, QUARTERS[0], "results")
