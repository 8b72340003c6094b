"""Slides of known status, counted field by field: from a table, folders or the simulator."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from tbscreen.bundle.archive import Bundle
from tbscreen.core.counts import COUNT_COLUMNS, count_in
from tbscreen.core.posterior import patches_in
from tbscreen.core.refusal import Refusal
from tbscreen.core.scan_records import is_mostly_blurred
from tbscreen.core.sequential import Decision, Evidence, SafeRule
from tbscreen.core.tables import read_table
from tbscreen.vision.detector import Detector, FieldAnalysis, Frame
from tbscreen.vision.tally import Tally, tally
from tbscreen_export.calibration import Subject
from tbscreen_export.slide_folders import Slide, analyse_once_each, find_slides, numbered

_CULTURES = {
    **dict.fromkeys(("positive", "pos", "+", "1", "true", "yes"), True),
    **dict.fromkeys(("negative", "neg", "-", "0", "false", "no"), False),
}


@dataclass(frozen=True, slots=True)
class CountedSlide:
    name: str
    group: str  # "negative", "positive", or a grade where that is known
    fields: Sequence[Tally]  # the usable ones, in reading order
    blurred_after: Sequence[int] = ()  # for each blurred frame, the usable fields before it

    @classmethod
    def of(cls, slide: Slide, analyses: Iterable[FieldAnalysis]) -> Self:
        fields: list[Tally] = []
        blurred_after = []
        for analysis in analyses:
            if analysis.usable:
                fields.append(tally(analysis, slide.um_per_px))
            elif analysis.reason is Refusal.BLURRED:
                blurred_after.append(len(fields))
        return cls(slide.name, "positive" if slide.positive else "negative", fields, blurred_after)

    def read(self, rule: SafeRule) -> tuple[Decision, Evidence]:
        """What a station with this rule would propose, taking no frame after the decision."""
        evidence = rule.read(self.fields)
        decision, stopped = rule.decision(evidence), rule.is_decided(evidence)
        blurred = sum(before < evidence.fields or not stopped for before in self.blurred_after)
        if decision is Decision.NEGATIVE and is_mostly_blurred(blurred, evidence.fields):
            decision = Decision.INCONCLUSIVE
        return decision, evidence

    @property
    def positive(self) -> bool:
        return self.group != "negative"

    @property
    def subject(self) -> Subject:
        patches = patches_in(sum(field.area_um2 for field in self.fields))
        return Subject(self.positive, patches, min(patches, sum(f.hits for f in self.fields)))


def read_cohort(path: Path) -> dict[str, Subject]:
    """A counts table with a `culture` column. A subject's rows are added up."""
    subjects: dict[str, Subject] = {}
    for row in read_table(path, (*COUNT_COLUMNS, "culture")):
        name, patches, hits = count_in(row)
        positive = row.choice("culture", _CULTURES)
        before = subjects.get(name, Subject(positive, 0, 0))
        if before.positive != positive:
            raise row.error(f"subject {name} is both positive and negative. Correct one row.")
        subjects[name] = Subject(positive, before.patches + patches, before.hits + hits)
    return subjects


def count_frames(detector: Detector, frames: Iterable[Frame]) -> Iterator[Tally]:
    """What the station would count of each frame, leaving out those it would refuse."""
    for _, analysis in analyse_once_each(detector, frames):
        if analysis.usable:
            yield tally(analysis, detector.um_per_px)


def count_folders(
    bundle: Bundle, positive: Sequence[Path], negative: Sequence[Path], um_per_px: float | None
) -> list[CountedSlide]:
    """Each folder is one slide, or holds one folder for each slide."""
    return [
        CountedSlide.of(slide, (seen for _, seen in slide.analysed(bundle, title)))
        for slide, title in numbered(find_slides(positive, negative, um_per_px, bundle), "Slide")
    ]
