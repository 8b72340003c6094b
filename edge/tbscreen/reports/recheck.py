"""Blinded rechecking: the error grid, and when a third reader is needed."""

from enum import StrEnum

from tbscreen.core.grading import Grade

GRID_GRADES = (Grade.NEGATIVE, Grade.SCANTY, Grade.ONE_PLUS, Grade.TWO_PLUS, Grade.THREE_PLUS)


class Finding(StrEnum):
    CORRECT = "correct"
    HFN = "high false negative"
    HFP = "high false positive"
    LFN = "low false negative"
    LFP = "low false positive"
    QE = "quantification error"

    @property
    def is_major(self) -> bool:
        return self in (Finding.HFN, Finding.HFP)


def classify(station: Grade, recheck: Grade) -> Finding:
    """The cell of the grid for two of GRID_GRADES."""
    first, final = GRID_GRADES.index(station), GRID_GRADES.index(recheck)
    if first == final:
        return Finding.CORRECT
    if station is Grade.NEGATIVE:
        return Finding.LFN if recheck is Grade.SCANTY else Finding.HFN
    if recheck is Grade.NEGATIVE:
        return Finding.LFP if station is Grade.SCANTY else Finding.HFP
    return Finding.QE if abs(first - final) > 1 else Finding.CORRECT


def settled_grade(station: Grade, second: Grade | None, third: Grade | None) -> Grade | None:
    """The final grade, or None while a reading is due. INCOMPLETE is a slide that nobody read."""
    if second is None or second is Grade.INCOMPLETE or classify(station, second) is Finding.CORRECT:
        return second
    # A slide that fades or breaks before the third reading must not take its error with it.
    return second if third is Grade.INCOMPLETE else third
