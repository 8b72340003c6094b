from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tbscreen.core.grading import Grade
from tbscreen.settings import BadSettings
from tbscreen.station import clock
from tbscreen.station.batches import batch_named, has_faded, start_batch
from tbscreen.station.entry import Refused, tidy, whole_number
from tbscreen.station.home import Home
from tbscreen.station.patients import birth_year_from, erase_patient, keep_patient
from tbscreen.station.site import read_site
from tbscreen.station.specimens import continue_numbering, likely_request, specimens_numbered
from tbscreen.store import register
from tbscreen.store.database import Store
from tbscreen.store.patients import Patient, search_patients
from tests.station.desk import SUPERVISOR, TECHNICIAN, Desk

DECEMBER = datetime(2026, 12, 30, 9, tzinfo=UTC)


@pytest.fixture
def desk(tmp_path):
    with Store(tmp_path / "station.sqlite") as store:
        yield Desk(store)


def test_a_patients_specimens_share_a_row_and_serials_restart_each_year(desk):
    one, other, january = desk.patient(), desk.patient(), DECEMBER + timedelta(days=3)
    assert [
        desk.specimen(one, DECEMBER),
        desk.specimen(other, DECEMBER),
        desk.specimen(one, january),
        desk.specimen(one, january),
        desk.specimen(one, january),
        desk.specimen(other, january, reason="follow-up", follow_up_month=2),
        desk.specimen(one, january + timedelta(days=30)),
    ] == [
        "2026-0001-1",
        "2026-0002-1",
        "2026-0001-2",
        "2026-0001-3",
        "2027-0001-1",
        "2027-0002-1",
        "2027-0003-1",
    ]


def test_a_clock_that_falls_back_a_year_never_gives_a_number_twice(desk):
    one, january = desk.patient(), DECEMBER + timedelta(days=3)
    names = [desk.specimen(one, at) for at in [DECEMBER, january] * 5]
    assert len(set(names)) == len(names)


def test_numbering_can_follow_on_from_paper_but_never_go_back(desk):
    continue_numbering(desk.store, SUPERVISOR, 2026, 412)
    assert desk.specimen(at=DECEMBER) == "2026-0412-1"
    with pytest.raises(Refused, match="higher"):
        continue_numbering(desk.store, SUPERVISOR, 2026, 412)


@pytest.mark.parametrize("text", ["2026-0001-1", "2026/1/1", " 2026 1", "1", "0001"])
def test_a_slide_is_found_by_its_number_however_it_is_typed(desk, text):
    name = desk.specimen(at=DECEMBER)
    assert [one.specimen for one, _ in specimens_numbered(desk.store, text, 2026)] == [name]


@pytest.mark.parametrize(
    "text",
    ["éx", "EXEMPLE", "nko ex", "ex  N’Ko", "exe\u0301m", "ab-12", "AB 123", "0700 11", "dos"],
)
def test_search_ignores_accents_case_order_and_separators(desk, text):
    desk.patient("Sample Other", clinic_number="ZZ-9")
    code = desk.patient("Exémple N'Ko Ɗossier", clinic_number="AB-123/4", phone="0700 111 222")
    assert [patient.code for patient in search_patients(desk.store, text, 10)] == [code]


def test_any_text_can_be_searched_for_and_a_name_finds_itself(desk):
    @given(st.text(max_size=30))
    def check(name):
        search_patients(desk.store, name, 5)
        try:
            code = keep_patient(desk.store, Patient("same", name)).code
        except Refused:
            return
        assert [patient.code for patient in search_patients(desk.store, tidy(name), 5)] == [code]

    with desk.store.transaction():
        check()


def test_two_patients_cannot_hold_one_card(desk):
    desk.patient("First holder", clinic_number="AB-1")
    desk.patient(clinic_number="AB-10")
    with pytest.raises(Refused, match="First holder"):
        desk.patient(clinic_number="ab 1")


def test_mending_a_patient_mends_the_register(desk):
    specimen = desk.specimen(code := desk.patient("Tset", sex="male"), DECEMBER)
    keep_patient(desk.store, Patient(code, "Test", "female", 1990))
    mended = desk.case(specimen).specimen
    assert (mended.sex, mended.age_years) == ("female", 36)
    assert search_patients(desk.store, "tset", 5) == []


def test_erasure_leaves_no_trace_of_the_patient_in_the_file_and_keeps_the_result(desk):
    code = desk.patient("Zyxwvut", phone="0799123456", address="Qrstuv Road")
    desk.by_eye(specimen := desk.specimen(code), Grade.TWO_PLUS)
    with pytest.raises(Refused, match="supervisor"):
        erase_patient(desk.store, TECHNICIAN, code)
    erase_patient(desk.store, SUPERVISOR, code)
    content = desk.store.path.read_bytes().lower()
    assert [trace for trace in (b"zyxwvut", b"0799123456", b"qrstuv") if trace in content] == []
    assert desk.case(specimen).released.grade is Grade.TWO_PLUS


@pytest.mark.parametrize(("text", "year"), [("34", 1993), (" 1993", 1993), ("0", 2027), ("", None)])
def test_age_may_be_given_in_years_or_as_a_year_of_birth(text, year):
    assert birth_year_from(text, 2027) == year


@given(st.text(max_size=8))
def test_a_typed_number_is_in_range_or_refused(text):
    try:
        number, year = whole_number(text, 1, 60), birth_year_from(text, 2027)
    except Refused:
        return
    assert number is None if not tidy(text) else 1 <= number <= 60 and year == 2027 - number


def test_a_new_specimen_is_offered_todays_batch_but_not_an_old_or_failed_one(desk):
    patient, now = desk.patient(), clock.now()
    desk.batch(at=now - timedelta(days=1))
    assert likely_request(desk.store, patient, now).batch == ""
    good = desk.batch(at=now)
    assert likely_request(desk.store, patient, now).batch == good
    desk.batch(negative=Grade.SCANTY, at=now)
    assert likely_request(desk.store, patient, now).batch == ""


def test_a_new_batch_takes_in_the_specimens_that_waited_for_it(desk):
    stained, left = desk.specimen(batch=""), desk.specimen(batch="")
    batch = start_batch(desk.store, TECHNICIAN, "zn", "lot 1", clock.now(), [stained]).batch
    assert [one.specimen for one, _ in register.in_batch(desk.store, batch, 9)] == [stained]
    assert [one.specimen for one in register.waiting(desk.store, 9)] == [left, stained]


@pytest.mark.parametrize(
    ("stain", "hours", "faded"),
    [("auramine", 23, False), ("auramine", 25, True), ("zn", 99, False)],
)
def test_auramine_counts_as_faded_after_a_day(desk, stain, hours, faded):
    batch = batch_named(desk.store, desk.batch(stain=stain, at=DECEMBER))
    assert has_faded(batch, DECEMBER + timedelta(hours=hours)) == faded


def test_a_misspelt_time_zone_is_refused_and_not_taken_for_utc(tmp_path):
    (tmp_path / "site.toml").write_text('time_zone = "Africa/Kampla"')
    with pytest.raises(BadSettings, match="Africa/Kampla"):
        read_site(Home(tmp_path))
