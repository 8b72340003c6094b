"""Patients' details: erasable, and searchable by the start of any name or number."""

import json
import re
import unicodedata
from collections.abc import Callable, Collection
from dataclasses import astuple, dataclass

from tbscreen.core.clinic_records import Sex
from tbscreen.store.database import Store

_COLUMNS = "code, name, sex, birth_year, clinic_number, tb_number, phone, address"
_MAX_SEARCH_WORDS = 6
_LAST_CHARACTER = "\U0010ffff"
_COMMON = 2000
# Letters of West African and European alphabets that Unicode does not split into base and mark.
_PLAIN_LETTERS = str.maketrans("ɓɗɖɛƒɣƙŋɲɔƴøłđ", "bddefgknnoyold", "'’\u02bc")


@dataclass(frozen=True, slots=True)
class Patient:
    code: str  # random; the only part that records hold
    name: str = ""  # empty once erased
    sex: Sex = "unknown"
    birth_year: int | None = None
    clinic_number: str = ""  # as on the patient's card or its barcode
    tb_number: str = ""
    phone: str = ""
    address: str = ""

    def age_in(self, year: int) -> int | None:
        return None if self.birth_year is None else max(0, year - self.birth_year)


def save_patient(store: Store, patient: Patient) -> None:
    updates = ", ".join(f"{name} = excluded.{name}" for name in _COLUMNS.split(", "))
    numbers = (patient.clinic_number, patient.tb_number, patient.phone)
    words = {*words_in(patient.name), *("".join(words_in(number)) for number in numbers)} - {""}
    with store.transaction():
        ((row,),) = store.db.execute(
            f"INSERT INTO patients ({_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?) "
            f"ON CONFLICT (code) DO UPDATE SET {updates} RETURNING id",
            astuple(patient),
        ).fetchall()
        store.db.execute("DELETE FROM patient_words WHERE patient = ?", (row,))
        rows = [(word, row) for word in words]
        store.db.conn.executemany("INSERT INTO patient_words VALUES (?, ?)", rows)


def erase_as_in(store: Store, other: Store) -> None:
    """Erase the details of every patient whom `other` has erased."""
    erased = other.db.execute("SELECT code FROM patients WHERE name = ''").fetchall()
    for code in patients_coded(store, [code for (code,) in erased]):
        save_patient(store, Patient(code))


def patient_coded(store: Store, code: str) -> Patient | None:
    return patients_coded(store, [code]).get(code)


def patients_coded(store: Store, codes: Collection[str]) -> dict[str, Patient]:
    query = f"SELECT {_COLUMNS} FROM patients WHERE code IN (SELECT value FROM json_each(?))"
    rows = store.db.execute(query, (json.dumps(list(codes)),)).fetchall()
    return {row[0]: Patient(*row) for row in rows}


def newest_patients(store: Store, limit: int) -> list[Patient]:
    query = f"SELECT {_COLUMNS} FROM patients WHERE name != '' ORDER BY id DESC LIMIT ?"
    return [Patient(*row) for row in store.db.execute(query, (limit,)).fetchall()]


def search_patients(store: Store, text: str, limit: int) -> list[Patient]:
    """Patients with a word that starts with each word of `text`, whatever the accents or order."""
    words = words_in(text)
    if not words:
        return []
    # A number is stored without its separators, and a name may be typed with too many.
    found = _starting_with(store, ["".join(words)], limit)
    if len(words) > 1:
        found += _starting_with(store, words[:_MAX_SEARCH_WORDS], limit)
    return list(dict.fromkeys(found))[:limit]


def words_in(text: str) -> list[str]:
    letters = unicodedata.normalize("NFKD", text.casefold()).translate(_PLAIN_LETTERS)
    plain = "".join(
        letter for letter in letters if not unicodedata.category(letter).startswith("M")
    )
    return re.findall(r"[^\W_]+", plain)


def _starting_with(store: Store, words: list[str], limit: int) -> list[Patient]:
    # The rarest word leads, so that few patients have to be checked for the others.
    ranges = sorted(((word, word + _LAST_CHARACTER) for word in words), key=_rarity(store))
    also = (
        " AND EXISTS (SELECT 1 FROM patient_words "
        "WHERE patient = lead.patient AND word >= ? AND word < ?)"
    ) * (len(words) - 1)
    rows = store.db.execute(
        f"SELECT {_COLUMNS} FROM patient_words AS lead JOIN patients ON id = lead.patient "
        f"WHERE lead.word >= ? AND lead.word < ?{also} ORDER BY lead.word, lead.patient DESC "
        "LIMIT ?",
        (*(bound for bounds in ranges for bound in bounds), limit),
    )
    return [Patient(*row) for row in rows.fetchall()]


def _rarity(store: Store) -> Callable[[tuple[str, str]], int]:
    query = (
        "SELECT count(*) FROM "
        f"(SELECT 1 FROM patient_words WHERE word >= ? AND word < ? LIMIT {_COMMON})"
    )
    return lambda bounds: int(store.db.execute(query, bounds).fetchone()[0])
