"""A register to work on, with scans stored as screening would store them but without pictures."""

from functools import cache

import cv2
import numpy as np

from tbscreen.core.grading import Grade
from tbscreen.core.records import digest
from tbscreen.core.scan_records import Candidate, Field, ScanStarted
from tbscreen.core.sequential import MADRID_CALIBRATION, Evidence
from tbscreen.station import clock
from tbscreen.station.batches import record_controls, start_batch
from tbscreen.station.patients import keep_patient, new_patient_code
from tbscreen.station.release import case_of, release_by_eye, release_scan
from tbscreen.station.review import give_verdicts
from tbscreen.station.site import Site
from tbscreen.station.specimens import Request, register_specimen
from tbscreen.station.users import User
from tbscreen.store import scans
from tbscreen.store.patients import Patient

SUPERVISOR = User(1, "Supervisor", "supervisor")
TECHNICIAN = User(2, "Technician", "technician")
LENGTH_UM2 = 15_700_000
SCALE = "who-fm-200x"


@cache
def rod(turn):
    crop = np.full((64, 64, 3), 30, np.uint8)
    cv2.ellipse(crop, (32, 32), (9, 2), turn * 7, 0, 360, (90, 240, 160), -1, cv2.LINE_AA)
    return cv2.imencode(".jpg", crop)[1].tobytes()


class Desk:
    def __init__(self, store, site=None):
        self.store, self.site = store, site or Site()

    def batch(self, positive=Grade.ONE_PLUS, negative=Grade.NEGATIVE, stain="auramine", at=None):
        name = start_batch(self.store, TECHNICIAN, stain, "lot 7", at or clock.now()).batch
        return record_controls(self.store, TECHNICIAN, name, positive, negative).batch

    def patient(self, name="Test patient", **details):
        return keep_patient(self.store, Patient(new_patient_code(), name, **details)).code

    def specimen(self, patient=None, at=None, **request):
        if "batch" not in request:
            request["batch"] = self.batch()
        patient, at = patient or self.patient(), at or clock.now()
        return register_specimen(self.store, TECHNICIAN, patient, Request(**request), at).specimen

    def scan(self, specimen, candidates=0, area_um2=LENGTH_UM2, finished=True, fields=1, **more):
        """Candidates are stored best first, so their numbers are also their ranks."""
        given = {"stain": "auramine", "scale": SCALE, "camera": "imx477", **more}
        started = ScanStarted(
            specimen, "test", "0" * 64, pm_per_px=370_000, calibration=MADRID_CALIBRATION, **given
        )
        with self.store.transaction():
            name = previous = self.store.append(specimen, started).hash
            evidence, stored = Evidence(), []
            for at in range(fields):
                own = range(candidates * at // fields, candidates * (at + 1) // fields)
                crops = [rod(number % 25) for number in own]
                found = tuple(
                    Candidate((40, 40, 60, 50), 999 - number % 1000, digest(crop))
                    for number, crop in zip(own, crops, strict=True)
                )
                area, hits = -(-area_um2 // fields), len(own)
                evidence = started.rule.after_field(evidence, area, hits, hits)
                stored.append(Field(at + 1, previous, "", None, 900, area, hits, found, evidence))
                previous = scans.add_field(self.store, name, stored[-1], crops, b"")
            if finished:
                self.store.append(specimen, scans.result_from_fields(name, started, stored))
        return scans.scan_named(self.store, name)

    def review(self, scan, confirmed=(), rejected=()):
        verdicts = dict.fromkeys(confirmed, True) | dict.fromkeys(rejected, False)
        give_verdicts(self.store, scan, verdicts)
        return self.case(scan.started.specimen).reading(scan.name)

    def case(self, specimen):
        return case_of(self.store, self.site, specimen)

    def release(self, scan, version=1, reason=""):
        shown = {"bacilli": self.review(scan).bacilli, "version": version}
        return release_scan(self.store, self.site, TECHNICIAN, scan, reason=reason, **shown)

    def by_eye(self, specimen, grade=Grade.NEGATIVE, version=1, scale=SCALE, **more):
        more |= {"grade": grade, "scale": scale, "version": version}
        return release_by_eye(self.store, self.site, TECHNICIAN, specimen, **more)
