import pytest

from tbscreen.core.grading import Grade
from tbscreen.station.anonymity import without_names
from tbscreen.station.home import Home
from tbscreen.station.specimens import reject_specimen
from tests.station.desk import Desk


@pytest.fixture
def desk(tmp_path):
    with Home(tmp_path).open_store() as store:
        yield Desk(store)


@pytest.mark.parametrize(
    ("typed", "stored"),
    [
        ("zoe coughs blood", "*** coughs blood"),
        ("Mother of ZOË (N'Diaye), waiting", "Mother of *** *** waiting"),
        ("swapped with hope okello's slide", "swapped with *** *** slide"),
        ("swapped with okello, hope", "swapped with *** ***"),
        ("lame d'Okello", "lame ***"),
        ("Swapped with Okello", "Swapped with ***"),
        ("call 0772 123-456 or see card k12345", "call *** *** or see card ***"),
        ("Hope to repeat; 12 bacilli as in 2026-0004-1", None),
        ("Échec de la coloration", None),
        ("", None),
    ],
)
def test_typed_text_loses_the_names_and_numbers_of_patients_and_nothing_else(desk, typed, stored):
    own = desk.patient("Zoë N’Diaye de la Cruz", clinic_number="12")
    desk.patient("Hope Okello", phone="0772123456", clinic_number="K-12345")
    assert without_names(desk.store, typed, own) == (stored or typed)


def test_no_record_holds_a_name_that_was_typed_into_a_remark_or_a_reason(desk):
    patient, typed = desk.patient("Amina Okello"), "as amina said"
    released = desk.specimen(patient, remarks=typed, xpert=typed)
    desk.by_eye(released)
    desk.by_eye(released, Grade.ONE_PLUS, version=2, reason=typed)
    reject_specimen(desk.store, desk.specimen(patient), typed)
    stored = b"".join(record.content for record in desk.store.records())
    assert (stored.count(b"as *** said"), stored.count(b"amina")) == (4, 0)
