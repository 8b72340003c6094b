import csv
import io
import re
from datetime import date, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tbscreen.core.errors import BadInput
from tbscreen.core.grading import Grade
from tbscreen.reports import indicators
from tbscreen.reports.periods import Period
from tbscreen.reports.recheck import GRID_GRADES, classify, settled_grade
from tbscreen.reports.register import REGISTER_HEADINGS, Person, register_rows, register_table
from tbscreen.reports.spreadsheet import RESULT_HEADINGS, csv_bytes, results_table
from tbscreen.reports.standing import results_of
from tests.reports.clinic import Clinic
from tests.reports.recount import counts_in, workloads

QUARTER = Period.parse("2026Q1")


def read_csv(content):
    return list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"), newline="")))


@pytest.fixture(scope="module")
def results():
    clinic = Clinic()
    clinic.batch("B1")
    clinic.batch("B2", positive=Grade.NEGATIVE)
    clinic.slide(1, "negative", bacilli=3)
    clinic.slide(1, "scanty", slot=2, bacilli=7)
    clinic.release(clinic.slide(2, "negative"), "2+", version=2, by="senior", reason="mix-up")
    clinic.slide(3, "negative", reason="follow-up", follow_up_month=2)
    clinic.register(4, rejected="leaking pot")
    clinic.scan(clinic.register(5), "3+", 9000)
    clinic.slide(6, "confirmation required", bacilli=2)
    clinic.film("X1", 80, release=True)
    clinic.film("X2", None)
    clinic.now = "2026-03-31T16:00:00+03:00"
    late = clinic.register(7)
    clinic.now = "2026-04-02T08:00:00+03:00"
    clinic.release(late, "negative")
    clinic.slide(7, "1+", slot=2, bacilli=60)
    return results_of(clinic.records)


def test_the_register_enters_only_released_results(results):
    table = register_table(register_rows(results), {"p1": Person("=Zoë", "Hill Road")})
    rows = read_csv(csv_bytes(REGISTER_HEADINGS, table))
    assert [(row["smear 1 result"], row["smear 2 result"]) for row in rows] == [
        ("negative", "scanty (7)"),
        ("2+, corrected", ""),
        ("negative", ""),
        ("rejected", ""),
        ("pending", ""),
        ("confirmation required", ""),
        ("negative", "1+"),
    ]
    assert (rows[0]["patient name"], rows[3]["remarks"]) == ("'=Zoë", "leaking pot")
    assert (rows[6]["date received"], rows[6]["smear 1 date"]) == ("2026-03-31", "2026-04-02")


def test_patients_and_slides_are_counted_apart_and_a_correction_once(results):
    counts = counts_in(QUARTER, results)
    shares = {name: one.share(counts) for name, one in indicators.INDICATORS.items()}
    assert {name: (share.count, share.out_of) for name, share in shares.items()} == {
        "diagnosis_positivity": (3, 3),
        "follow_up_positivity": (0, 1),
        "diagnosis_slide_positivity": (2, 4),
        "follow_up_slide_positivity": (0, 1),
        "low_positives": (1, 2),
        "scanty": (1, 2),
        "within_24_hours": (5, 6),
        "within_48_hours": (6, 6),
        "rejections": (1, 8),
        "failed_controls": (1, 2),
        "referrals": (1, 1),
    }
    assert [counts[name] for name in ("unreleased", "inconclusive", "films_refused")] == [1, 1, 1]
    assert indicators.false_alarms_per_mm2(counts) == pytest.approx(3 / 15.7 / 2, abs=0.005)
    assert set(counts) <= {*indicators.MEASURES, *indicators.FALSE_ALARM_SUMS, indicators.SIMULATED}


def test_a_patient_whose_specimens_span_two_quarters_counts_in_the_first(results):
    counts = counts_in(QUARTER.shifted(1), results)
    assert (counts["diagnosis_patients"], counts["diagnosis_slides_positive"]) == (0, 1)


def test_a_release_timed_before_its_receipt_is_not_counted_as_prompt():
    clinic = Clinic()
    clinic.slide(1, "negative", received_at="2026-02-04")
    counts = counts_in(QUARTER, results_of(clinic.records))
    assert (counts["diagnosis_slides"], counts["timed"], counts["within_24_hours"]) == (1, 0, 0)


def test_workload_goes_to_whoever_first_released(results):
    assert workloads(results) == [indicators.Workload("tech", 7, 2, 5)]


def test_the_results_table_says_what_is_unreleased(results):
    rows = {
        row["specimen"]: row for row in read_csv(csv_bytes(RESULT_HEADINGS, results_table(results)))
    }
    assert (rows["2026-5-1"]["status"], rows["2026-5-1"]["released by"]) == ("preliminary", "")
    assert (rows["2026-2-1"]["decision"], rows["2026-2-1"]["machine decision"]) == (
        "positive",
        "negative",
    )
    assert (rows["X1"]["decision"], rows["X1"]["X-ray score"]) == ("refer", "80")


def test_a_negative_read_by_eye_does_not_hide_that_the_machine_said_positive():
    clinic = Clinic()
    clinic.scan(name := clinic.register(1), "2+", 600)
    clinic.release(name, "negative", reason="Stain deposit")
    (row,) = read_csv(csv_bytes(RESULT_HEADINGS, results_table(results_of(clinic.records))))
    assert (row["decision"], row["machine decision"]) == ("negative", "positive")


@given(st.lists(st.text("=+-@;,\"'\t\r\n aé"), min_size=1, max_size=4))
def test_no_cell_can_start_a_formula_and_no_text_is_lost(cells):
    (row,) = read_csv(csv_bytes([str(n) for n in range(len(cells))], [cells]))
    for written, cell in zip(row.values(), cells, strict=True):
        parts = re.split("[;\t\r\n]", written)
        assert not any(part.lstrip().startswith(tuple("=+-@")) for part in parts)
        assert written.replace("'", "") == cell.replace("'", "")


def test_a_long_file_has_one_byte_order_mark_and_every_row():
    content = csv_bytes(["n"], ([-number] for number in range(30_000)))
    assert [int(row["n"]) for row in read_csv(content)] == list(range(0, -30_000, -1))


@given(
    st.dates(date(1001, 1, 1), date(9000, 1, 1)),
    st.sampled_from([Period.month_of, Period.quarter_of]),
)
def test_periods_tile_the_calendar_and_read_back(day, period_of):
    period = period_of(day)
    assert day in period
    assert day not in period.shifted(1)
    assert period.last_day + timedelta(days=1) == period.shifted(1).first_day
    assert Period.parse(str(period).lower()) == period


@pytest.mark.parametrize("text", ["2026Q5", "202613", "26Q1", ""])
def test_a_bad_period_is_refused(text):
    with pytest.raises(BadInput, match="2026Q1"):
        Period.parse(text)


def test_the_error_grid_is_the_published_one():
    grid = [" ".join(classify(row, column).name for column in GRID_GRADES) for row in GRID_GRADES]
    assert [line.replace("CORRECT", "ok") for line in grid] == [
        "ok LFN HFN HFN HFN",
        "LFP ok ok QE QE",
        "HFP ok ok ok QE",
        "HFP QE ok ok ok",
        "HFP QE QE ok ok",
    ]


def test_only_a_disagreement_waits_for_the_third_reader():
    assert settled_grade(Grade.ONE_PLUS, Grade.TWO_PLUS, None) is Grade.TWO_PLUS
    assert settled_grade(Grade.NEGATIVE, Grade.SCANTY, None) is None
    assert settled_grade(Grade.NEGATIVE, Grade.SCANTY, Grade.NEGATIVE) is Grade.NEGATIVE
