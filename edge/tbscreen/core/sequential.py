"""When to stop reading a slide, and what to call it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import StrEnum

from tbscreen.core.grading import PLUS_GRADES, SCALES, Grade, Scale
from tbscreen.core.posterior import PATCHES_PER_PAPER_FIELD, Beta, Calibration, area_of, patches_in

# About the paper's 300 fields. A slide still undecided by then needs a person, not more fields.
MOST_LENGTHS = 5


class Decision(StrEnum):
    POSITIVE = "positive"
    NEGATIVE = "negative"
    INCONCLUSIVE = "inconclusive"


@dataclass(frozen=True, slots=True)
class Evidence:
    """The posterior's whole state after some usable fields."""

    fields: int = 0
    area_um2: int = 0
    bacilli: int = 0
    hits: int = 0  # patches with a detection; a patch counts at most one
    log_odds_nano: int = 0
    reached_positive: bool = False

    @property
    def patches(self) -> int:
        return patches_in(self.area_um2)

    @property
    def area_mm2(self) -> float:
        return self.area_um2 / 1e6


@dataclass(frozen=True, slots=True)
class SafeRule:
    """The station's rule. It acts on evidence alone, so prevalence never changes a decision."""

    calibration: Calibration
    scale: Scale
    area_is_known: bool = True  # with a guessed pixel size, no area is sure to be a length

    def after_field(self, before: Evidence, area_um2: int, bacilli: int, hits: int) -> Evidence:
        """Add one usable field, in constant time."""
        area_um2 += before.area_um2
        patches = patches_in(area_um2)
        hits = min(before.hits + hits, patches)
        log_odds = self.calibration.log_odds_nano(hits, patches)
        reached = before.reached_positive or log_odds <= self.calibration.positive_at_nano
        bacilli += before.bacilli
        return Evidence(before.fields + 1, area_um2, bacilli, hits, log_odds, reached)

    def after_patches(self, before: Evidence, patches: int, hits: int) -> Evidence:
        """Add a field measured in the paper's patches, with no drift from rounding its area."""
        area_um2 = area_of(before.patches + patches) - before.area_um2
        return self.after_field(before, area_um2, hits, hits)

    def read(self, fields: Iterable[tuple[int, int, int]]) -> Evidence:
        """Add (area_um2, bacilli, hits) field by field, taking none after the decision."""
        evidence = Evidence()
        for field in fields:
            evidence = self.after_field(evidence, *field)
            if self.is_decided(evidence):
                break
        return evidence

    def is_decided(self, evidence: Evidence) -> bool:
        if evidence.reached_positive:
            return True
        # A whole length that counts 1+ or more needs a person's review, whatever the betas say.
        if evidence.area_um2 >= self.scale.length_um2 and self.grade(evidence) in PLUS_GRADES:
            return True
        sure = evidence.log_odds_nano >= self.calibration.negative_at_nano
        return sure and self.decision(evidence) is Decision.NEGATIVE

    def is_complete(self, evidence: Evidence) -> bool:
        """Decided and read far enough for the grade, or read as far as is worthwhile."""
        if evidence.area_um2 >= MOST_LENGTHS * self.scale.length_um2:
            return True
        return self.is_decided(evidence) and not self.is_provisional(evidence)

    def decision(self, evidence: Evidence) -> Decision:
        """The decision if reading ends here."""
        if evidence.reached_positive:
            return Decision.POSITIVE
        if evidence.area_um2 < self.scale.length_um2 or not self.area_is_known:
            return Decision.INCONCLUSIVE
        if evidence.log_odds_nano <= 0:
            return Decision.POSITIVE
        # Betas fitted to dirty slides can explain away a count that WHO would report.
        is_doubtful = evidence.log_odds_nano < self.calibration.least_negative_nano
        if (evidence.hits and is_doubtful) or self.grade(evidence).is_positive:
            return Decision.INCONCLUSIVE
        return Decision.NEGATIVE

    def grade(self, evidence: Evidence) -> Grade:
        """The grade if every detection is a bacillus."""
        grade = self.scale.grade(evidence.bacilli, evidence.area_um2)
        return Grade.INCOMPLETE if grade is Grade.NEGATIVE and not self.area_is_known else grade

    def is_provisional(self, evidence: Evidence) -> bool:
        return evidence.area_um2 < self.scale.least_area_um2(self.grade(evidence))


@dataclass(frozen=True, slots=True)
class PaperRule(SafeRule):
    """The published rule, which calls even two empty fields negative. For comparison only."""

    def decision(self, evidence: Evidence) -> Decision:
        if evidence.patches == 0:
            return Decision.INCONCLUSIVE
        return Decision.NEGATIVE if evidence.log_odds_nano > 0 else Decision.POSITIVE


@dataclass(frozen=True, slots=True)
class CountAndThreshold(SafeRule):
    """The paper's baseline: positive at 6 detections within 300 of its fields."""

    def is_decided(self, evidence: Evidence) -> bool:
        return evidence.hits >= 6 or evidence.area_um2 >= area_of(300 * PATCHES_PER_PAPER_FIELD)

    def decision(self, evidence: Evidence) -> Decision:
        if evidence.hits >= 6:
            return Decision.POSITIVE
        covered = evidence.area_um2 >= self.scale.length_um2
        return Decision.NEGATIVE if covered else Decision.INCONCLUSIVE


# Fitted to the Madrid training subjects, with the paper's thresholds of 0.001 and 0.72.
PAPER_CALIBRATION = Calibration(
    negative=Beta(207_530_000, 35_033_000_000_000),
    positive=Beta(205_830_000, 305_710_000_000),
    positive_at_nano=-6_906_754_779,
    negative_at_nano=944_461_609,
    origin="paper",
)
PAPER_SCALE = SCALES["who-fm-200x"]
# The same betas, stopping at 0.6 once a length is covered.
MADRID_CALIBRATION = replace(PAPER_CALIBRATION, negative_at_nano=405_465_108)
PRESETS = {
    "safe": SafeRule(MADRID_CALIBRATION, PAPER_SCALE),
    "paper": PaperRule(PAPER_CALIBRATION, PAPER_SCALE),
    "baseline": CountAndThreshold(PAPER_CALIBRATION, PAPER_SCALE),
}
