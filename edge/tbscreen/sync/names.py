"""Sharing patients' names with the lab, which is off until a supervisor turns it on.

Records cannot be erased, so they say only whose details changed. The details follow like
pictures, read from the erasable table at the moment of sending.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, ClassVar

import msgspec

from tbscreen.sync.wire import MAX_ITEMS

if TYPE_CHECKING:  # the lab imports this module, and has no use for a station's store
    from tbscreen.store.database import Store

_SUBJECT = "name sharing"
_PATIENTS_PER_RECORD = 50

_Text = Annotated[str, msgspec.Meta(pattern=r"\A[^\x00]*\Z")]
PatientCode = Annotated[str, msgspec.Meta(max_length=64, pattern=r"\A[^\x00]*\Z")]


@dataclass(frozen=True, slots=True)
class NameSharing:
    """When it is turned off, the lab erases every name that it has from the station."""

    kind: ClassVar[str] = "name-sharing"

    on: bool
    supervisor: str


@dataclass(frozen=True, slots=True)
class PatientsShared:
    kind: ClassVar[str] = "patients-shared"

    patients: tuple[str, ...]


class Person(msgspec.Struct, frozen=True):
    name: _Text
    address: _Text
    phone: _Text


# None erases.
Details = Annotated[dict[PatientCode, Person | None], msgspec.Meta(max_length=MAX_ITEMS)]


def is_sharing(store: "Store") -> bool:
    return store.db.execute("SELECT 1 FROM sharing_names WHERE is_on").fetchone() is not None


def set_sharing(store: "Store", on: bool, supervisor: str) -> None:
    with store.transaction():
        if on == is_sharing(store):
            return
        store.append(_SUBJECT, NameSharing(on, supervisor))
        store.db.execute("DELETE FROM changed_patients")
        if on:
            store.db.execute("INSERT INTO changed_patients SELECT code FROM patients")


def record_changes(store: "Store") -> None:
    """Note in the chain whose details have changed since the last sync."""
    if not has_changes(store):
        return
    with store.transaction():
        codes = [code for (code,) in store.db.execute("SELECT code FROM changed_patients")]
        for first in range(0, len(codes), _PATIENTS_PER_RECORD):
            some = tuple(codes[first : first + _PATIENTS_PER_RECORD])
            store.append(_SUBJECT, PatientsShared(some))
        store.db.execute("DELETE FROM changed_patients")


def has_changes(store: "Store") -> bool:
    return store.db.execute("SELECT 1 FROM changed_patients LIMIT 1").fetchone() is not None


def details_of(store: "Store", shared: PatientsShared) -> bytes:
    details: Details = dict.fromkeys(shared.patients)
    if is_sharing(store):
        query = "SELECT name, address, phone FROM patients WHERE code = ?"
        for code in shared.patients:
            row = store.db.execute(query, (code,)).fetchone()
            if row and any(row):
                details[code] = Person(*row)
    return msgspec.json.encode(details)
