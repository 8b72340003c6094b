import pytest

from tbscreen.station.anonymity import without_names
from tbscreen.station.home import Home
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
