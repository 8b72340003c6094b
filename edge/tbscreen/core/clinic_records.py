"""What people did with a specimen. These records travel to the lab, so they hold no names of
patients: `patient` is a random code, and the details behind it live in an erasable table.

Times and dates are ISO 8601. A record's subject is its specimen, or its batch for StainBatch.
"""

from dataclasses import dataclass
from typing import ClassVar, Literal

from tbscreen.core.grading import Grade
from tbscreen.core.sequential import Decision

Sex = Literal["female", "male", "other", "unknown"]
YesNo = Literal["yes", "no", "unknown"]
Reason = Literal["diagnosis", "follow-up"]
Appearance = Literal["mucopurulent", "blood-stained", "saliva", "unknown"]


@dataclass(frozen=True, slots=True)
class StainBatch:
    """A day's staining and its two controls. A later record for the batch replaces this one."""

    kind: ClassVar[str] = "stain-batch"

    batch: str
    stain: str
    lots: str
    stained_at: str
    technician: str
    positive_control: Grade | None = None  # as read; None until it has been
    negative_control: Grade | None = None
    read_by: str = ""  # who last entered a control
    reason: str = ""  # why a control that had been entered was changed

    @property
    def passed(self) -> bool:
        positive = self.positive_control is not None and self.positive_control.is_positive
        return positive and self.negative_control is Grade.NEGATIVE

    @property
    def failed(self) -> bool:
        missed = self.positive_control is not None and not self.positive_control.is_positive
        return missed or self.negative_control not in (None, Grade.NEGATIVE)


@dataclass(frozen=True, slots=True)
class Specimen:
    """One sputum specimen. A later record for the same specimen replaces this one."""

    kind: ClassVar[str] = "specimen"

    specimen: str  # year-serial-slot, unique at one station
    year: int
    serial: int  # one register row: restarts each year, shared by a patient's set of specimens
    slot: int  # 1 to 3 within that row
    patient: str
    received_at: str
    reason: Reason
    registered_by: str
    follow_up_month: int | None = None
    sex: Sex = "unknown"
    age_years: int | None = None
    hiv: YesNo = "unknown"
    previously_treated: YesNo = "unknown"
    appearance: Appearance = "unknown"
    treatment_unit: str = ""
    batch: str = ""
    xpert: str = ""
    rejected: str = ""  # why the pot was not examined; rejected is not negative
    remarks: str = ""


@dataclass(frozen=True, slots=True)
class ScanExtended:
    """A finished scan is opened for more fields. It is unfinished until its next result."""

    kind: ClassVar[str] = "scan-extended"

    specimen: str
    scan: str
    operator: str
    least_area_um2: int  # to be read, whatever the machine has decided by then


@dataclass(frozen=True, slots=True)
class Review:
    """A person's verdicts on a scan's candidates. Its attachment is a gallery of some of them."""

    kind: ClassVar[str] = "review"

    specimen: str
    scan: str
    reviewer: str
    confirmed: tuple[int, ...]
    rejected: tuple[int, ...]


@dataclass(frozen=True, slots=True)
class Release:
    """A signed result. Version 2 and above are corrections; the highest version stands."""

    kind: ClassVar[str] = "release"

    specimen: str
    version: int
    decision: Decision
    grade: Grade
    scale: str
    stain: str
    released_by: str
    bacilli: int | None = None
    area_um2: int | None = None
    provisional: bool = False
    scan: str = ""  # empty for a result read by eye
    batch: str = ""
    reason: str = ""  # why it corrects the last version or overrides the count
    estimated: bool = False  # the count extends the reviewed candidates' share to the others
    simulated: bool = False  # the scan's pictures were simulated or replayed
