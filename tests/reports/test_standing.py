import msgspec
from hypothesis import given
from hypothesis import strategies as st

from tbscreen.core.clinic_records import Release
from tbscreen.core.xray_records import XrayRelease, XrayResult
from tbscreen.reports.results import Result
from tbscreen.reports.standing import results_of, smears_of
from tbscreen.store.codec import body_of
from tests.reports.clinic import Clinic


def state(result):
    return result.status, result.decision, result.released


def across(*copies):
    """Results over several copies of one station, with ancestry taken from the copies."""
    chains = [{record.hash for record in copy.records} for copy in copies]
    records = {record.hash: record for copy in copies for record in copy.records}

    def precedes(earlier, later):
        together = any({earlier.hash, later.hash} <= chain for chain in chains)
        return together and earlier.seq < later.seq

    return results_of(records.values(), precedes)


def test_a_specimen_keeps_its_key_from_waiting_to_corrected():
    clinic, seen = Clinic(), []
    name = clinic.register(1)
    seen += smears_of(clinic.records)
    scan = clinic.scan(name, "negative")
    seen += smears_of(clinic.records)
    clinic.release(name, "negative", scan=scan)
    seen += smears_of(clinic.records)
    clinic.release(name, "scanty", version=2, reason="second look")
    seen += smears_of(clinic.records)
    assert [state(smear) for smear in seen] == [
        ("waiting", None, False),
        ("preliminary", "negative", False),
        ("final", "negative", True),
        ("corrected", "positive", True),
    ]
    assert len({smear.key for smear in seen}) == 1
    assert (seen[-1].proposal.decision, len(seen[-1].versions)) == ("negative", 2)


def test_rejected_specimens_unfinished_scans_and_refused_films_are_not_negative():
    clinic = Clinic()
    clinic.register(1, rejected="leaking pot")
    clinic.start_scan("S2")
    clinic.film("X1", None)
    assert [state(result) for result in results_of(clinic.records)] == [
        ("rejected", None, False),
        ("preliminary", "inconclusive", False),
        ("rejected", "inconclusive", False),
    ]


def test_an_unreadable_correction_does_not_leave_the_negative_standing():
    clinic = Clinic()
    name = clinic.slide(1, "negative")
    clinic.add(name, body_of(clinic.records[-1], Release), version=2, grade="4+")
    (smear,) = smears_of(clinic.records)
    assert (*state(smear), smear.grade) == ("preliminary", "inconclusive", False, None)


def test_two_unregistered_scans_under_one_name_both_show():
    clinic = Clinic()
    clinic.scan("S1", "2+", 600)
    clinic.scan("S1", "negative")
    smears = smears_of(clinic.records)
    assert [smear.decision for smear in smears] == ["positive", "negative"]
    assert {smear.status for smear in smears} == {"preliminary"}


def test_scanning_again_does_not_hide_a_positive_proposal():
    clinic = Clinic()
    name = clinic.register(1)
    clinic.scan(name, "1+", 60)
    clinic.scan(name, "negative")
    assert [state(one) for one in smears_of(clinic.records)] == [("preliminary", "positive", False)]


def test_a_film_moved_to_another_patient_loses_its_release():
    clinic = Clinic()
    clinic.film("X1", 80, release=False)
    clinic.add("X1", body_of(clinic.records[0], XrayResult), patient="another")
    (moved,) = results_of(clinic.records)
    assert (*state(moved), moved.patient) == ("preliminary", "refer", False, "another")
    clinic.add("X1", XrayRelease("X1", 2, True, "doctor"))
    assert state(*results_of(clinic.records)) == ("corrected", "refer", True)


def test_a_person_may_overrule_the_machine_on_a_film():
    clinic = Clinic()
    clinic.film("X1", 20, release=True)
    (film,) = results_of(clinic.records)
    assert (*state(film), film.proposal.refer) == ("final", "refer", True, False)


def test_two_patients_given_one_name_by_a_restored_station_keep_their_own_results():
    first = Clinic()
    first.slide(1, "negative")
    second = first.clone()
    name = first.register(2, patient="ill")
    second.register(2, patient="well")
    first.batch("B1")
    first.release(name, "3+")
    second.release(name, "negative")
    twins = {one.patient: one.decision for one in across(first, second) if one.twin}
    assert twins == {"ill": "positive", "well": "negative"}


def test_one_specimen_released_differently_on_two_copies_shows_both():
    first = Clinic()
    name = first.register(1)
    second = first.clone()
    first.release(name, "1+")
    second.release(name, "negative")
    found = across(first, second)
    assert [(one.decision, one.twin) for one in found] == [("positive", True), ("negative", True)]
    assert found[0].key == smears_of(first.records)[0].key != found[1].key


def test_an_edited_request_on_a_copy_does_not_revive_a_corrected_result():
    first = Clinic()
    name = first.slide(1, "negative")
    second = first.clone()
    first.release(name, "1+", version=2)
    second.register(1, remarks="typo")
    (smear,) = across(second, first)
    assert state(smear) == ("corrected", "positive", True)
    assert smear.key == smears_of(second.records)[0].key


@given(st.lists(st.tuples(st.integers(0, 3), st.sampled_from("cRSL"), st.integers(1, 2))))
def test_every_release_and_scan_on_any_copy_shows_under_a_key_of_its_own(steps):
    copies, scans, releases = [Clinic()], set(), set()
    for number, (which, step, serial) in enumerate(steps):
        clinic, name = copies[which % len(copies)], f"2026-{serial}-1"
        clinic.now = f"2026-02-03T09:{number // 60:02}:{number % 60:02}+03:00"
        if step == "c":
            copies.append(clinic.clone())
        elif step == "R":
            clinic.register(serial, patient=f"p{number % 3}")
        elif step == "S":
            scans.add(clinic.scan(name, "scanty", 7))
        else:
            clinic.release(name, "1+", reason=str(number))
            releases.add(str(number))
    found = across(*copies)
    assert len({one.key for one in found}) == len(found)
    assert {scan.scan for one in found for scan in one.scans} == scans
    assert {signed.release.reason for one in found for signed in one.versions} == releases
    assert msgspec.json.decode(msgspec.json.encode(found), type=list[Result]) == found
