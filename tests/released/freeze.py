"""Freeze a small station as this release writes it: python -m tests.released.freeze

Its patients are made up and its pictures simulated.
"""

import json
import shutil
import sqlite3
import tarfile
import tempfile
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

import tbscreen
from tbscreen.cli.main import main
from tbscreen.core.grading import Grade
from tbscreen.devices.profile import PROFILE_FILE, Profile
from tbscreen.reports.periods import Period
from tbscreen.settings import write_settings
from tbscreen.simulate.optics import Optics
from tbscreen.simulate.render import render
from tbscreen.simulate.smear import Smear
from tbscreen.station import clock, xray
from tbscreen.station.backup import back_up, recovery_code
from tbscreen.station.home import Home
from tbscreen.station.patients import erase_patient
from tbscreen.station.screening import Screening
from tbscreen.station.specimens import Request, amend_specimen, reject_specimen
from tbscreen.station.totals import totals_in
from tbscreen.station.usb_backup import confirm_code
from tbscreen.station.xray_filing import file_film
from tbscreen.store import register
from tbscreen.store.patients import patient_coded
from tbscreen.sync import client, names
from tbscreen.sync.ledger import Ledger
from tbscreen.xray.intake import open_film
from tbscreen.xray.reader import XrayReader
from tbscreen_lab.database import open_database
from tbscreen_lab.sync.enrolment import invite
from tests.kiosk import rig
from tests.station.desk import SUPERVISOR, TECHNICIAN, Desk
from tests.support import json_lines
from tests.sync.rig import DirectLink, Lab
from tests.xray.films import drawn_chest, encoded, lenient_bundle


def smears(desk):
    """Gives what each page must say."""
    batch, patient = desk.batch(), desk.patient("Zoé Simulée", birth_year=1980, clinic_number="C-1")
    scanned = desk.specimen(patient, batch=batch, hiv="no", appearance="saliva")
    optics, detector = Optics(1296, 972), tbscreen.load_detector("auramine", 0.25)
    screening = Screening.start(desk.store, detector, scanned, TECHNICIAN.name, "simulated")
    for x_um, defocus_um in ((0, 0), (900, 30), (1800, 0)):
        screening.add_frame(render(Smear(5, 60), optics, x_um, 0, defocus_um).frame, "simulated")
    scan = screening.finish()
    desk.review(scan, confirmed=range(1, scan.result.evidence.bacilli), rejected=[0])
    first = desk.release(scan)
    register.count_print(desk.store, scanned, first.version)

    negative = desk.specimen(patient, batch=batch)
    desk.release(desk.scan(negative, fields=3))
    corrected = desk.specimen(batch=batch, reason="follow-up", follow_up_month=2)
    desk.by_eye(corrected)
    desk.by_eye(corrected, Grade.SCANTY, version=2, bacilli=12, reason="Read again")
    rejected = desk.specimen(erased := desk.patient("Erased Later"), batch="")
    reject_specimen(desk.store, rejected, "Leaking pot")
    erase_patient(desk.store, SUPERVISOR, erased)
    restained = desk.specimen(batch=desk.batch(negative=Grade.SCANTY))
    desk.scan(restained, pixel_size_guessed=True)
    amend_specimen(desk.store, restained, Request(batch=batch))
    unfinished = desk.scan(restained, candidates=2, area_um2=10**6, finished=False)
    desk.review(unfinished, confirmed=[0])
    return {
        "/patients?q=zoe": ["Zoé Simulée", "C-1"],
        f"/specimens/{scanned}/slip": [f"Positive, {first.grade}", "Negative", "Reprint"],
        f"/specimens/{corrected}": ["Positive, scanty (12)", "Negative Version 1", "month 2"],
        f"/specimens/{rejected}": ["Erased patient", "Leaking pot"],
        f"/specimens/{restained}": ["Interrupted scan", "Earlier staining"],
        f"/review/{unfinished.name}": ["1 Bacilli", "1 To look at"],
        "/batches": ["Controls passed", "Control failed"],
        "/register": ["Zoé Simulée", "Corrected result", "Rejected", "Not released"],
    }


def chest_film(desk, scratch):
    patient = patient_coded(desk.store, desk.patient("Drawn Chest", birth_year=1970))
    (path := scratch / "film.png").write_bytes(encoded(drawn_chest(shadow=True)))
    reader = XrayReader(lenient_bundle()[0])
    film = file_film(desk.store, reader, open_film(path), patient, blind=True).film
    for user in (SUPERVISOR, TECHNICIAN):
        xray.read_blind(desk.store, user, film, refer=True)
    xray.release_film(desk.store, SUPERVISOR, film, refer=True, version=1)
    return {f"/xray/film/{film}": ["Drawn Chest", "Final result Refer", "Technician Refer"]}


def enrolment(store, scratch):
    lab = Lab(open_database(str(scratch / "lab.sqlite"), create=True), scratch)
    client.enrol(Ledger(store), DirectLink(lab.desk), lab.do(invite, "Hill"), url="")
    names.set_sharing(store, True, SUPERVISOR.name)
    names.record_changes(store)
    return {"/sync": ["Hill", "Shared with the lab"]}


def small_backup(home, scratch, folder):
    """Encrypted bytes do not compress, so this is of a copy with small pages and no X-ray."""
    copy = Home(shutil.copytree(home.folder, scratch / "copy"))
    with closing(sqlite3.connect(copy.store_path)) as db:
        db.executescript("DELETE FROM film_pictures; PRAGMA page_size = 512; VACUUM")
    back_up(copy, folder)


def _without_owner(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def freeze(scratch):
    folder = scratch / "frozen"
    home = rig.staffed_home(folder / "station")
    write_settings(home.folder / PROFILE_FILE, Profile(um_per_px=0.25))
    confirm_code(home, recovery_code(home))
    quarter = Period.quarter_of(clock.now())
    with home.open_store() as store:
        pages = smears(Desk(store)) | chest_film(Desk(store), scratch) | enrolment(store, scratch)
        facts = {"head": store.head(), "counts": totals_in(store, quarter).counts}
    facts |= {"quarter": str(quarter), "pages": pages, "recovery_code": recovery_code(home)}
    facts["results"] = json_lines(main, "results", "--data", home.folder)
    (folder / "facts.json").write_text(json.dumps(facts, indent=1))
    small_backup(home, scratch, folder)
    with tarfile.open(Path(__file__).with_name(f"{version('tbscreen')}.tar.xz"), "x:xz") as archive:
        archive.add(folder, ".", filter=_without_owner)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        freeze(Path(name))
