"""A station's chain of records, built in memory for the tests of reports and of the lab."""

import copy
from dataclasses import replace

from tbscreen.core.clinic_records import Release, Review, Specimen, StainBatch
from tbscreen.core.grading import Grade
from tbscreen.core.records import Record, digest
from tbscreen.core.scan_records import ScanResult, ScanStarted
from tbscreen.core.sequential import PAPER_CALIBRATION, Decision, Evidence
from tbscreen.core.xray_records import XrayRelease, XrayResult
from tbscreen.store.codec import plain_body

SCALE = "who-fm-200x"
LENGTH_UM2 = 15_700_000


def decision_for(grade):
    if grade.is_positive:
        return Decision.POSITIVE
    return Decision.NEGATIVE if grade is Grade.NEGATIVE else Decision.INCONCLUSIVE


class Clinic:
    def __init__(self, station="00112233aabbccdd", now="2026-02-03T09:00:00+03:00"):
        self.station, self.now = station, now
        self.records, self.pictures = [], {}
        self._head = ""

    def clone(self):
        return copy.deepcopy(self)

    def add(self, subject, body, attachments=(), **changes):
        self.pictures |= {digest(picture): picture for picture in attachments}
        names = tuple(map(digest, attachments))
        seq = len(self.records) + 1
        record = Record(
            self.station, seq, self._head, self.now, body.kind, subject, plain_body(body), names
        )
        self.records.append(replace(record, body=record.body | changes))
        self._head = self.records[-1].hash
        return self._head

    def register(self, serial, slot=1, **details):
        year = int(self.now[:4])
        name = f"{year}-{serial}-{slot}"
        usual = {"patient": f"p{serial}", "received_at": self.now, "reason": "diagnosis"}
        specimen = Specimen(name, year, serial, slot, registered_by="tech", **usual | details)
        self.add(name, specimen)
        return name

    def start_scan(self, name, camera=""):
        started = ScanStarted(
            name, "auramine", "ab" * 32, "auramine", 250_000, SCALE, PAPER_CALIBRATION
        )
        return self.add(name, started, camera=camera)

    def scan(self, name, grade, bacilli=0, gallery=None, camera=""):
        scan = self.start_scan(name, camera)
        evidence = Evidence(53, LENGTH_UM2, bacilli, bacilli)
        decision, grade = decision_for(Grade(grade)), Grade(grade)
        result = ScanResult(name, scan, scan, decision, grade, False, SCALE, "paper", evidence, {})
        self.add(name, result, [gallery] if gallery else [])
        return scan

    def review(self, name, scan, confirmed, rejected, gallery=None):
        self.add(
            name, Review(name, scan, "tech", confirmed, rejected), [gallery] if gallery else []
        )

    def release(self, name, grade, version=1, by="tech", stain="auramine", **details):
        grade = Grade(grade)
        self.add(
            name, Release(name, version, decision_for(grade), grade, SCALE, stain, by, **details)
        )

    def slide(self, serial, grade, slot=1, bacilli=0, gallery=None, **details):
        """Register, scan and release."""
        name = self.register(serial, slot, **details)
        scan = self.scan(name, grade, bacilli, gallery)
        self.release(name, grade, scan=scan, bacilli=bacilli, area_um2=LENGTH_UM2)
        return name

    def batch(self, name, positive=Grade.ONE_PLUS, negative=Grade.NEGATIVE, **details):
        stained = name, "auramine", "lot 7", self.now, "tech"
        self.add(name, StainBatch(*stained, positive, negative, **details))

    def film(self, name, score, release=None, picture=None):
        refer = None if score is None else score >= 50
        refusal = "not a chest" if score is None else ""
        result = XrayResult(name, f"p-{name}", "xray", "cd" * 32, 50, score, refer, refusal)
        self.add(name, result, [picture] if picture else [])
        if release is not None:
            self.add(name, XrayRelease(name, 1, release, "doctor"))
