import random
from collections import Counter

import pytest

from tbscreen.core.clinic_records import Specimen
from tbscreen.core.grading import Grade
from tbscreen.reports.periods import Period
from tbscreen.reports.standing import results_of
from tbscreen.store.codec import body_of
from tbscreen_lab import listing, totals
from tbscreen_lab.listing import Selection
from tbscreen_lab.main import main
from tests.lab.supervision import deliver
from tests.reports.clinic import Clinic
from tests.reports.recount import counts_in
from tests.support import json_lines, refusal, run

PERIODS = [Period.parse(text) for text in ("2026Q1", "2026Q2", "202603", "202604")]
EVERYTHING = Selection(tests=("smear", "xray", "controls"))


def standing(engine):
    return [one.result for one in listing.every(engine, EVERYTHING)]


def busy_weeks(chance):
    clinic = Clinic()
    versions = Counter()
    for _ in range(200):
        clinic.now = (
            f"2026-{chance.choice(['03-31', '04-01'])}T{chance.randint(10, 17)}:00:00+03:00"
        )
        serial, slot = chance.randint(1, 30), chance.randint(1, 2)
        name, grade = f"2026-{serial}-{slot}", chance.choice(list(Grade))
        step = chance.randrange(6)
        if step == 0 or name not in versions:
            rejected = "leaking" * (chance.random() < 0.1)
            clinic.register(
                serial,
                slot,
                rejected=rejected,
                reason=chance.choice(["diagnosis"] * 4 + ["follow-up"]),
            )
            versions[name] += 0
        elif step == 1:
            clinic.batch(f"B{serial}", positive=grade)
        elif step == 2:
            clinic.film(f"X{len(clinic.records)}", chance.choice([10, 90]), release=True)
        else:
            versions[name] += 1
            clinic.release(name, grade, versions[name], scan=clinic.scan(name, grade, serial))
    return clinic


@pytest.mark.parametrize("in_order", [True, False])
def test_records_arriving_in_pieces_give_the_results_and_totals_of_the_station(engine, in_order):
    chance = random.Random(5)
    clinic = busy_weeks(chance)
    pieces = [clinic.records[start : start + 17] for start in range(0, len(clinic.records), 17)]
    if not in_order:
        chance.shuffle(pieces)
    for piece in pieces:
        deliver(engine, "Hill", clinic, piece)
    expected = results_of(clinic.records)
    assert sorted(standing(engine), key=repr) == sorted(expected, key=repr)
    with engine.connect() as connection:
        found = totals.by_period(connection, PERIODS)
    assert found == {period: counts_in(period, expected) for period in PERIODS}
    assert all(counts["diagnosis_patients"] for counts in found.values())


def test_a_restored_station_hides_no_result_behind_another(engine):
    first = Clinic()
    shared, corrected = first.register(1), first.slide(2, "negative")
    second = first.clone()
    first.batch("B1")
    first.release(shared, "2+")
    first.slide(3, "3+", patient="ill")
    second.release(shared, "negative")
    second.slide(3, "negative", patient="well")
    second.release(corrected, "1+", version=2)
    deliver(engine, "Hill", first)
    deliver(engine, "Hill", second)
    smears = [one.result for one in listing.every(engine, Selection())]
    assert sorted((one.name, one.patient, one.decision, one.twin) for one in smears) == [
        ("2026-1-1", "p1", "negative", True),
        ("2026-1-1", "p1", "positive", True),
        ("2026-2-1", "p2", "positive", False),
        ("2026-3-1", "ill", "positive", True),
        ("2026-3-1", "well", "negative", True),
    ]
    with engine.connect() as connection:
        (counts,) = totals.by_period(connection, PERIODS[:1]).values()
    assert (counts["diagnosis_patients"], counts["diagnosis_patients_positive"]) == (4, 3)


def test_odd_values_in_a_record_do_not_stop_the_rest(engine):
    clinic = Clinic()
    clinic.register(1)
    specimen = body_of(clinic.records[0], Specimen)
    clinic.add("a", specimen, serial=10**18, patient="\0", received_at="0001-01-01T00:00+14:00")
    clinic.add("b", specimen, sex=[])
    clinic.slide(2, "negative", bacilli=10**15, received_at="soon")
    deliver(engine, "Hill", clinic)
    assert {one.name: one.status for one in standing(engine)} == {
        "2026-1-1": "waiting",
        "a": "waiting",
        "b": "preliminary",
        "2026-2-1": "final",
    }


def test_pages_of_results_follow_on_without_gap_or_repeat(engine, monkeypatch):
    monkeypatch.setattr(listing, "_ROWS_AT_ONCE", 7)
    for name in ("Hill", "Lake"):
        deliver(engine, name, busy_weeks(random.Random(name)))
    for selection in (Selection(), Selection(2, PERIODS[0]), Selection(decision="positive")):
        expected = sorted((one.result.day, one.id) for one in listing.every(engine, selection))
        seen = []
        with engine.connect() as connection:
            while page := listing.newest(connection, selection, 5, seen[-1] if seen else None):
                seen += [(one.result.day, one.id) for one in page]
        assert seen == expected[::-1]
        assert len(set(seen)) == len(seen) > 10


def test_the_results_command_marks_what_nobody_has_released(engine, database):
    clinic = Clinic()
    clinic.scan("S1", "2+", 600)
    clinic.slide(1, "negative")
    clinic.film("X1", 80)
    deliver(engine, "Hill", clinic)

    def lines(*options):
        found = json_lines(main, "results", "--db", database, *options)
        return [
            [line[key] for key in ("station", "specimen", "decision", "released")] for line in found
        ]

    assert lines() == [["Hill", "S1", "positive", False], ["Hill", "2026-1-1", "negative", True]]
    assert lines("--xray", "--station", "hill") == [["Hill", "X1", "refer", False]]
    assert lines("--period", "2026Q2") == []
    assert "preliminary  positive  2+" in run(main, "results", "--db", database).stdout
    assert "no station named 'Lake'" in refusal(
        main, "results", "--db", database, "--station", "Lake"
    )


def test_a_simulated_slide_counts_in_no_indicator_until_it_is_read_by_eye(engine):
    clinic, (quarter, *_) = Clinic(), PERIODS
    name = clinic.register(1)

    def counts():
        deliver(engine, "Hill", clinic)
        with engine.connect() as connection:
            return totals.by_period(connection, [quarter])[quarter]

    assert counts() == Counter(specimens=1, unreleased=1)
    clinic.release(name, "3+", simulated=True)
    assert counts() == Counter(simulated=1)
    clinic.release(name, "1+", version=2)
    assert counts() == counts_in(quarter, results_of(clinic.records))


def test_the_results_table_says_which_are_simulated_or_share_a_number(engine, database):
    clinic = Clinic()
    clinic.release(clinic.register(1), "negative", simulated=True)
    for grade in ("negative", "2+"):
        clinic.scan("S1", grade)
    deliver(engine, "Hill", clinic)
    _, simulated, *twins = run(main, "results", "--db", database).stdout.splitlines()
    assert simulated.endswith("simulated")
    assert [line.endswith("same number") for line in twins] == [True, True]
