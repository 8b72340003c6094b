"""Registering a patient, mending the details and erasing them."""

import secrets
from dataclasses import replace

from tbscreen.station.entry import Refused, tidy
from tbscreen.station.users import User, require_supervisor
from tbscreen.store import register
from tbscreen.store.database import Store
from tbscreen.store.patients import Patient, patient_coded, save_patient, search_patients, words_in

MAX_AGE_YEARS = 120
_NEAR_MATCHES = 50


def known_patient(store: Store, code: str) -> Patient:
    patient = patient_coded(store, code)
    if patient is None:
        raise Refused("There is no such patient. Search for the name again.")
    return patient


def new_patient_code() -> str:
    return secrets.token_hex(8)


def birth_year_from(text: str, this_year: int) -> int | None:
    """Patients know their age or their year of birth, so either is accepted."""
    if not (digits := tidy(text)):
        return None
    if digits.isdecimal():
        if int(digits) <= MAX_AGE_YEARS:
            return this_year - int(digits)
        if 0 <= this_year - int(digits) <= MAX_AGE_YEARS:
            return int(digits)
    raise Refused("That is not an age. Type the age in years, or the year of birth.")


def keep_patient(store: Store, patient: Patient) -> Patient:
    """Save a new patient, or mended details, which then show in the register too."""
    texts = ("name", "clinic_number", "tb_number", "phone", "address")
    patient = replace(patient, **{name: tidy(getattr(patient, name)) for name in texts})  # type: ignore[arg-type]
    if not words_in(patient.name):
        raise Refused("The name is missing. Type it and try again.")
    with store.transaction():
        holder = patient_with_card(store, patient.clinic_number)
        if holder and holder.code != patient.code:
            raise Refused(
                "%(name)s already has that card number. Check the card.", name=holder.name
            )
        save_patient(store, patient)
        for specimen, _ in register.of_patient(store, patient.code):
            age_years = patient.age_in(int(specimen.received_at[:4]))
            if (specimen.sex, specimen.age_years) != (patient.sex, age_years):
                mended = replace(specimen, sex=patient.sex, age_years=age_years)
                store.append(specimen.specimen, mended)
    return patient


def patient_with_card(store: Store, number: str) -> Patient | None:
    """The patient whose card number is exactly this, separators and letter case aside."""
    wanted = "".join(words_in(number))
    near = search_patients(store, wanted, _NEAR_MATCHES)
    return next((one for one in near if "".join(words_in(one.clinic_number)) == wanted), None)


def is_named_in(patient: Patient, text: str) -> bool:
    """Whether `text` holds the patient's card number, or two of their names, or their only one."""
    said, names = words_in(text), set(words_in(patient.name))
    card = words_in(patient.clinic_number)
    if card and ("".join(card) in said or f" {' '.join(card)} " in f" {' '.join(said)} "):
        return True
    return len(names.intersection(said)) >= min(2, len(names))


def erase_patient(store: Store, user: User, code: str) -> None:
    """Forget who the patient is. The results stay, under the random code."""
    require_supervisor(user)
    save_patient(store, Patient(known_patient(store, code).code))
