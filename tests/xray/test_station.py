from dataclasses import replace

import pytest

from tbscreen.cli.main import main
from tbscreen.core.xray_records import XrayResult
from tbscreen.station import clock
from tbscreen.station.entry import Refused
from tbscreen.station.home import Home
from tbscreen.station.patients import erase_patient, keep_patient
from tbscreen.station.users import add_user
from tbscreen.station.xray import (
    film_case,
    picture_to_show,
    read_blind,
    release_film,
    stop_waiting_for_readers,
)
from tbscreen.station.xray_filing import file_film
from tbscreen.store import films
from tbscreen.store.patients import Patient
from tbscreen.xray.intake import Film
from tbscreen.xray.reader import XrayReader
from tests.support import json_lines, refusal, run
from tests.xray.films import dicom, drawn_chest, lenient_bundle, twelve_bit

FILM = Film(drawn_chest())


@pytest.fixture(scope="module")
def says():
    """A reader for each verdict."""
    return {True: XrayReader(lenient_bundle(0)[0]), False: XrayReader(lenient_bundle(100)[0])}


@pytest.fixture
def store(tmp_path):
    with Home(tmp_path).open_store() as store:
        yield store


@pytest.fixture
def people(store):
    return [add_user(store, name, "supervisor", "4071") for name in ("First", "Second")]


@pytest.fixture
def patient(store):
    return keep_patient(store, Patient("a", "Patient A", birth_year=1980, clinic_number="C-1"))


@pytest.mark.parametrize("model", [True, False])
@pytest.mark.parametrize("votes", [(True, True), (True, False), (False, True), (False, False)])
def test_the_majority_of_two_readers_and_the_model_decides(
    store, says, people, patient, model, votes
):
    film = file_film(store, says[model], FILM, patient, blind=True).film
    for person, vote in zip(people, votes, strict=True):
        assert picture_to_show(store, film, heat=True) is None
        read_blind(store, person, film, refer=vote)
    assert film_case(store, film).advice is (sum(votes) + model >= 2)
    assert picture_to_show(store, film, heat=True)


def test_one_person_cannot_read_twice_or_release_a_blind_film(store, says, people, patient):
    film = file_film(store, says[False], FILM, patient, blind=True).film
    for _ in range(2):
        read_blind(store, people[0], film, refer=True)
    with pytest.raises(Refused, match="Another person"):
        read_blind(store, people[0], film, refer=False)
    with pytest.raises(Refused, match="being read blind"):
        release_film(store, people[0], film, refer=True, version=1)
    stop_waiting_for_readers(store, film)
    with pytest.raises(Refused, match="out of date"):
        read_blind(store, people[1], film, refer=False)
    case = film_case(store, film)
    assert (len(case.readings), case.advice) == (1, True)


def test_overruling_a_referral_or_correcting_needs_a_reason(store, says, people, patient):
    film = file_film(store, says[True], FILM, patient).film
    with pytest.raises(Refused, match="reason"):
        release_film(store, people[0], film, refer=False, version=1)
    assert films.count_waiting(store) == 1
    for _ in range(2):
        release_film(store, people[0], film, refer=True, version=1)
    with pytest.raises(Refused, match="just been released"):
        release_film(store, people[1], film, refer=False, version=1, reason="Old scar")
    release_film(store, people[1], film, refer=False, version=2, reason="Old scar")
    assert [release.refer for release in film_case(store, film).releases] == [True, False]
    assert films.count_waiting(store) == 0


def test_a_childs_film_waits_for_a_person_and_is_never_cleared_by_default(store, says, people):
    child = keep_patient(store, Patient("c", "Child", birth_year=clock.now().year - 9))
    result = file_film(store, says[False], FILM, child)
    assert (result.score, result.refer, result.refusal) == (None, None, "under 15")
    assert films.count_waiting(store) == 1
    with pytest.raises(Refused, match="reason"):
        release_film(store, people[0], result.film, refer=False, version=1)


def test_a_film_is_scored_once_a_wrong_birth_year_is_corrected(store, says, patient):
    refused = file_film(store, says[True], FILM, replace(patient, birth_year=clock.now().year - 2))
    file_film(store, says[True], FILM, patient)
    assert (refused.refer, film_case(store, refused.film).result.refer) == (None, True)


def test_a_typed_reason_carries_no_name(store, says, people):
    patient = keep_patient(store, Patient("o", "Amina Okello", sex="female"))
    result = file_film(store, says[True], FILM, patient)
    release = release_film(
        store, people[0], result.film, refer=True, version=1, reason="okello ill"
    )
    assert (release.reason, result.sex) == ("*** ill", "female")


def test_one_picture_is_in_one_patients_record(store, says, patient):
    first = file_film(store, says[True], FILM, patient)
    assert file_film(store, says[True], FILM, patient) == first
    other = keep_patient(store, Patient("b", "Patient B"))
    with pytest.raises(Refused, match="record of Patient A"):
        file_film(store, says[True], FILM, other)
    file_film(store, says[True], FILM, other, move=True)
    assert (films.films_of(store, "a"), films.films_of(store, "b")) == ([], [first.film])
    assert film_case(store, first.film).result.patient == "b"


def test_erasing_a_patient_erases_the_whole_film_and_keeps_the_result(store, says, people, patient):
    result = file_film(store, says[True], FILM, patient)
    assert picture_to_show(store, result.film, heat=False)
    erase_patient(store, people[0], patient.code)
    assert picture_to_show(store, result.film, heat=False) is None
    assert film_case(store, result.film).result == result


def test_the_command_stores_a_film_without_its_dicom_identifiers(tmp_path, store, patient):
    Home(tmp_path).installed("xray").add(*lenient_bundle(0))
    path = tmp_path / "HEADERNAME.dcm"
    path.write_bytes(
        dicom(twelve_bit(drawn_chest()), PatientName="HEADERNAME", PatientID="HEADERID")
    )
    assert "No patient has" in refusal(main, "xray", path, "--patient", "C-2", "--data", tmp_path)
    (line,) = json_lines(main, "xray", path, "--patient", "C-1", "--data", tmp_path)
    (record,) = store.records(kind=XrayResult.kind)
    assert (record.subject, record.body["score"]) == (line["film"], line["score"])
    assert len(store.blob(record.attachments[0])) < 15_000
    assert b"HEADER" not in store.path.read_bytes()
    assert run(main, "verify", "--data", tmp_path).exit_code == 0
