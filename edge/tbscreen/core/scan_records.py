"""What the machine saw on a slide. A scan is named by the hash of its ScanStarted record."""

from dataclasses import dataclass, replace
from typing import ClassVar

from tbscreen.core.grading import SCALES, Grade
from tbscreen.core.posterior import Calibration, Origin
from tbscreen.core.refusal import Refusal
from tbscreen.core.sequential import Decision, Evidence, SafeRule


@dataclass(frozen=True, slots=True)
class ScanStarted:
    """Holds the whole rule, so that the scan replays after its bundle is gone."""

    kind: ClassVar[str] = "scan-started"

    specimen: str
    bundle: str
    bundle_sha256: str
    stain: str
    pm_per_px: int  # pixel size in picometres
    scale: str
    calibration: Calibration
    operator: str = ""
    camera: str = ""  # which camera and settings took the frames
    pixel_size_guessed: bool = False

    @property
    def rule(self) -> SafeRule:
        return SafeRule(self.calibration, SCALES[self.scale], not self.pixel_size_guessed)


@dataclass(frozen=True, slots=True)
class Candidate:
    """A detection as stored. A scan's candidates are numbered from 0 in the order stored."""

    box: tuple[int, int, int, int]
    score_milli: int
    crop: str  # hash of a JPEG


@dataclass(frozen=True, slots=True)
class Field:
    """One frame's evidence. A scan's fields form their own chain, which its result seals."""

    number: int  # from 1, refused frames included
    previous: str  # the hash of the field before, or of the scan for the first
    source: str
    reason: Refusal | None
    focus_milli: int
    area_um2: int
    hits: int
    candidates: tuple[Candidate, ...]
    evidence: Evidence  # the posterior's state after this field


@dataclass(frozen=True, slots=True)
class ScanResult:
    """The machine's proposal. Its attachment, if any, is a gallery of the best candidates."""

    kind: ClassVar[str] = "scan-result"

    specimen: str
    scan: str
    last_field: str
    decision: Decision
    grade: Grade
    provisional: bool
    scale: str
    calibration: Origin
    evidence: Evidence
    refused: dict[str, int]  # frames by Refusal

    @property
    def mostly_blurred(self) -> bool:
        return is_mostly_blurred(self.refused.get(Refusal.BLURRED, 0), self.evidence.fields)


def is_mostly_blurred(blurred: int, usable: int) -> bool:
    """Then the few frames that passed the gate are at its limit too, and may hide bacilli."""
    return blurred > 2 * usable


def conclude(
    scan: str, started: ScanStarted, last_field: str, evidence: Evidence, refused: dict[str, int]
) -> ScanResult:
    rule = started.rule
    result = ScanResult(
        specimen=started.specimen,
        scan=scan,
        last_field=last_field,
        decision=rule.decision(evidence),
        grade=rule.grade(evidence),
        provisional=rule.is_provisional(evidence),
        scale=started.scale,
        calibration=started.calibration.origin,
        evidence=evidence,
        refused=dict(refused),
    )
    return never_negative(result) if result.mostly_blurred else result


def never_negative(result: ScanResult) -> ScanResult:
    """The result of a scan that cannot be trusted to have seen what was there."""
    if result.decision is Decision.NEGATIVE:
        result = replace(result, decision=Decision.INCONCLUSIVE)
    if result.grade is Grade.NEGATIVE:
        result = replace(result, grade=Grade.INCOMPLETE, provisional=True)
    return result
