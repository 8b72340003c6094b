"""The WHO grade of a smear from the bacilli counted and the area examined."""

from dataclasses import dataclass
from enum import StrEnum


class Grade(StrEnum):
    INCOMPLETE = "incomplete"
    NEGATIVE = "negative"
    CONFIRM = "confirmation required"
    SCANTY = "scanty"
    ONE_PLUS = "1+"
    TWO_PLUS = "2+"
    THREE_PLUS = "3+"

    @property
    def is_positive(self) -> bool:
        return self not in (Grade.INCOMPLETE, Grade.NEGATIVE, Grade.CONFIRM)


PLUS_GRADES = (Grade.ONE_PLUS, Grade.TWO_PLUS, Grade.THREE_PLUS)


@dataclass(frozen=True, slots=True)
class Scale:
    """One column of the grading table. A field is an eyepiece field, not a camera frame."""

    name: str
    field_um2: int
    length_um2: int
    scanty_per_length: int  # 0 where a single bacillus is already scanty
    one_plus_per_length: int
    two_plus_per_field: int
    three_plus_above_per_field: int
    fields_for_plus: tuple[int, int, int]  # least fields to read for 1+, 2+ and 3+

    def grade(self, bacilli: int, area_um2: int) -> Grade:
        if bacilli == 0 or area_um2 == 0:
            covered = area_um2 >= self.length_um2
            return Grade.NEGATIVE if covered else Grade.INCOMPLETE
        per_length = bacilli * self.length_um2
        per_field = bacilli * self.field_um2
        if bacilli < self.scanty_per_length or per_length < self.scanty_per_length * area_um2:
            return Grade.CONFIRM
        if per_field > self.three_plus_above_per_field * area_um2:
            return Grade.THREE_PLUS
        if per_field >= self.two_plus_per_field * area_um2:
            return Grade.TWO_PLUS
        if per_length >= self.one_plus_per_length * area_um2:
            return Grade.ONE_PLUS
        return Grade.SCANTY

    def least_area_um2(self, grade: Grade) -> int:
        """The area below which `grade` is only provisional."""
        if grade in PLUS_GRADES:
            return self.fields_for_plus[PLUS_GRADES.index(grade)] * self.field_um2
        return self.length_um2


# Areas are for an eyepiece with field number 20 mm.
SCALES = {
    scale.name: scale
    for scale in (
        Scale("who-fm-200x", 785_000, 15_700_000, 5, 50, 25, 250, (15, 6, 6)),
        Scale("who-fm-400x", 196_000, 7_850_000, 3, 25, 7, 60, (20, 8, 8)),
        Scale("who-zn-1000x", 31_400, 3_140_000, 0, 10, 1, 10, (100, 50, 20)),
        Scale("older-fm-200x", 785_000, 15_700_000, 0, 30, 10, 100, (20, 6, 6)),
        Scale("older-fm-400x", 196_000, 7_850_000, 0, 20, 5, 50, (40, 8, 8)),
    )
}
