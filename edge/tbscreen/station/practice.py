"""A throwaway station to learn on."""

import shutil

from msgspec.structs import replace

from tbscreen.core.clinic_records import Sex
from tbscreen.core.grading import Grade
from tbscreen.devices.profile import PROFILE_FILE
from tbscreen.station import clock
from tbscreen.station.batches import record_controls, start_batch
from tbscreen.station.home import Home
from tbscreen.station.patients import keep_patient, new_patient_code
from tbscreen.station.site import read_site, write_site
from tbscreen.station.specimens import Request, register_specimen
from tbscreen.station.users import add_user
from tbscreen.store.patients import Patient

PRACTICE_PIN = "2580"
_PATIENTS: list[tuple[Sex, int]] = [("female", 34), ("male", 52)]


def prepare_practice(home: Home, like: Home, *, simulated: bool) -> None:
    """Fill an empty folder. Only settings are read from the real station `like`."""
    write_site(home, replace(read_site(like), name="Practice"))
    if not simulated and (like.folder / PROFILE_FILE).exists():
        shutil.copy(like.folder / PROFILE_FILE, home.folder)
    with home.open_store() as store, store.transaction():
        user = add_user(store, "Trainee", "supervisor", PRACTICE_PIN)
        now = clock.now()
        batch = start_batch(store, user, "auramine", "practice", now)
        record_controls(store, user, batch.batch, Grade.ONE_PLUS, Grade.NEGATIVE)
        for number, (sex, age) in enumerate(_PATIENTS, 1):
            name, card = f"Practice patient {number}", f"P-{number}"
            patient = Patient(new_patient_code(), name, sex, now.year - age, card)
            keep_patient(store, patient)
            register_specimen(store, user, patient.code, Request(batch=batch.batch), now)
