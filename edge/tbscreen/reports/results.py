"""What stands for a specimen, a film or a stain batch, once all its records are read."""

from datetime import date
from enum import StrEnum

import msgspec

from tbscreen.core.clinic_records import Release, Specimen, StainBatch
from tbscreen.core.grading import Grade
from tbscreen.core.sequential import Decision
from tbscreen.core.xray_records import XrayReading, XrayRelease, XrayResult

DOUBTED = "later scan positive"


class Status(StrEnum):
    WAITING = "waiting"  # registered, not yet read
    PRELIMINARY = "preliminary"  # the machine's proposal, which nobody has signed
    FINAL = "final"
    CORRECTED = "corrected"
    REJECTED = "rejected"  # not examined, which is not negative


class Outcome(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, tag_field="kind"):
    key: str  # unique, and the same through every later version
    station: str
    name: str
    day: date  # when it was received, by the station's clock
    changed_at: str
    status: Status
    twin: bool = False  # another copy of the station has its own history under this name
    unreadable: bool = False  # a record could not be read, so no result can be said to stand
    doubted: bool = False  # released as negative, and a later scan was positive

    @property
    def released(self) -> bool:
        return self.status in (Status.FINAL, Status.CORRECTED)

    @property
    def simulated(self) -> bool:
        """Whether it was released from simulated or replayed pictures."""
        return False

    @property
    def warning(self) -> str:
        flags = {"simulated": self.simulated, "same number": self.twin, DOUBTED: self.doubted}
        return ", ".join(words for words, applies in flags.items() if applies)


class Proposal(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What the machine made of one scan. An unfinished scan is inconclusive."""

    scan: str
    at: str
    bundle: str
    bundle_sha256: str
    stain: str
    scale: str
    camera: str = ""
    decision: Decision = Decision.INCONCLUSIVE
    grade: Grade = Grade.INCOMPLETE
    provisional: bool = False
    bacilli: int | None = None
    area_um2: int | None = None
    galleries: tuple[str, ...] = ()  # attachments of the scan and of its reviews
    confirmed: tuple[int, ...] = ()  # candidates, by the reviewer's last word on each
    rejected: tuple[int, ...] = ()


class Signed(msgspec.Struct, frozen=True):
    at: str
    release: Release


class Smear(Outcome, frozen=True, kw_only=True, tag="smear"):
    specimen: Specimen | None = None  # a slide screened from the command line has none
    scans: tuple[Proposal, ...] = ()
    versions: tuple[Signed, ...] = ()  # the last one stands

    @property
    def patient(self) -> str:
        return self.specimen.patient if self.specimen else ""

    @property
    def simulated(self) -> bool:
        return bool(self.versions) and self.versions[-1].release.simulated

    @property
    def proposal(self) -> Proposal | None:
        """The scan behind the result. A slide that was only ever released by eye has none."""
        if not self.versions:
            return self.gravest_scan
        named = [signed.release.scan for signed in self.versions if signed.release.scan]
        return next((scan for scan in self.scans if [scan.scan] == named[-1:]), None)

    @property
    def gravest_scan(self) -> Proposal | None:
        """A positive one, else the newest."""
        return max(self.scans[::-1], key=lambda x: x.decision is Decision.POSITIVE, default=None)

    @property
    def finding(self) -> Release | Proposal | None:
        """The grade, count and area that stand. Check `released` before calling them final."""
        if self.released:
            return self.versions[-1].release
        if self.status is Status.PRELIMINARY and not self.unreadable:
            return self.proposal
        return None

    @property
    def decision(self) -> Decision | None:
        if self.unreadable:
            return Decision.INCONCLUSIVE
        return finding.decision if (finding := self.finding) else None

    @property
    def grade(self) -> Grade | None:
        return finding.grade if (finding := self.finding) else None

    @property
    def area_mm2(self) -> float | None:
        finding = self.finding
        return None if finding is None or finding.area_um2 is None else finding.area_um2 / 1e6


class SignedFilm(msgspec.Struct, frozen=True):
    at: str
    release: XrayRelease


class Film(Outcome, frozen=True, kw_only=True, tag="xray"):
    proposal: XrayResult | None = None
    picture: str = ""
    readings: tuple[XrayReading, ...] = ()
    versions: tuple[SignedFilm, ...] = ()

    @property
    def patient(self) -> str:
        return self.proposal.patient if self.proposal else ""

    @property
    def decision(self) -> str:
        """Triage is no diagnosis, so it never says positive or negative."""
        if self.released:
            refer: bool | None = self.versions[-1].release.refer
        else:
            refer = self.proposal.refer if self.proposal and not self.unreadable else None
        return {True: "refer", False: "do not refer", None: "inconclusive"}[refer]


class Controls(Outcome, frozen=True, kw_only=True, tag="controls"):
    batch: StainBatch

    @property
    def decision(self) -> str:
        return "failed" if self.batch.failed else "passed" if self.batch.passed else "not read"


Result = Smear | Film | Controls
