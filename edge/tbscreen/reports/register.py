"""The laboratory register: one row for a patient's set of specimens."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import date

from tbscreen.core.clinic_records import Specimen
from tbscreen.core.grading import Grade
from tbscreen.core.sequential import Decision
from tbscreen.reports.periods import day_of
from tbscreen.reports.results import Result, Smear, Status
from tbscreen.reports.spreadsheet import Cell

SLOTS = (1, 2, 3)
REGISTER_HEADINGS = (
    "year",
    "lab serial number",
    "date received",
    "patient code",
    "patient name",
    "sex",
    "age",
    "address",
    "treatment unit",
    "TB register number",
    "HIV",
    "previously treated",
    "reason",
    "follow-up month",
    "Xpert result",
    *(f"smear {slot} {part}" for slot in SLOTS for part in ("result", "date")),
    "remarks",
)


@dataclass(frozen=True, slots=True)
class Person:
    """The erasable details that only the station holds."""

    name: str = ""
    address: str = ""
    tb_number: str = ""


@dataclass(frozen=True, slots=True)
class RegisterRow:
    specimens: tuple[Specimen, ...]
    smears: tuple[Smear, ...]  # in the same order, by slot

    @property
    def request(self) -> Specimen:
        return self.specimens[0]

    @property
    def day(self) -> date:
        return min(smear.day for smear in self.smears)

    @property
    def xpert(self) -> str:
        return "; ".join(dict.fromkeys(filter(None, (one.xpert for one in self.specimens))))

    @property
    def decision(self) -> Decision | None:
        """From released results alone. One positive is enough; one in doubt bars a negative."""
        decisions = {smear.decision for smear in self.smears if smear.released}
        worst_first = (Decision.POSITIVE, Decision.INCONCLUSIVE, Decision.NEGATIVE)
        return next((decision for decision in worst_first if decision in decisions), None)

    def in_slot(self, slot: int) -> list[Smear]:
        """One smear or none, unless two copies of the station each filled the slot."""
        pairs = zip(self.specimens, self.smears, strict=True)
        return [smear for specimen, smear in pairs if specimen.slot == slot]


def row_key(specimen: Specimen) -> tuple[int, int, str]:
    # The patient is part of it, because a restored station may give out a serial number twice.
    return specimen.year, specimen.serial, specimen.patient


def register_rows(results: Iterable[Result]) -> list[RegisterRow]:
    """One station's registered smears, by year and serial number."""
    rows = defaultdict(list)
    for result in results:
        if isinstance(result, Smear) and result.specimen:
            rows[row_key(result.specimen)].append((result.specimen, result))
    ordered = (sorted(rows[key], key=lambda p: (p[0].slot, p[1].key)) for key in sorted(rows))
    return [RegisterRow(*zip(*pairs, strict=True)) for pairs in ordered]


def entry_text(smear: Smear) -> str:
    """What the register says of a smear. A machine's proposal is never entered."""
    if not smear.released:
        return "rejected" if smear.status is Status.REJECTED else "pending"
    release = smear.versions[-1].release
    text = str(release.grade)
    if release.grade is Grade.SCANTY and release.bacilli is not None:
        text += f" ({release.bacilli})"
    if release.grade is Grade.NEGATIVE and release.decision is not Decision.NEGATIVE:
        text = str(release.decision)
    if release.simulated:
        text += ", simulated"
    if release.provisional:
        text += ", provisional"
    return f"{text}, corrected" if smear.status is Status.CORRECTED else text


def register_table(
    rows: Iterable[RegisterRow], people: Mapping[str, Person] | None = None
) -> Iterator[list[Cell]]:
    """Cells under REGISTER_HEADINGS. `people` is by patient code."""
    for row in rows:
        request = row.request
        person = (people or {}).get(request.patient, Person())
        smears: list[Cell] = []
        for slot in SLOTS:
            found = row.in_slot(slot)
            days = (str(day_of(smear.versions[-1].at)) for smear in found if smear.released)
            smears += [" / ".join(map(entry_text, found)), " / ".join(days)]
        notes = (note for one in row.specimens for note in (one.rejected, one.remarks) if note)
        yield [
            request.year,
            request.serial,
            row.day,
            request.patient,
            person.name,
            request.sex,
            request.age_years,
            person.address,
            request.treatment_unit,
            person.tb_number,
            request.hiv,
            request.previously_treated,
            request.reason,
            request.follow_up_month,
            row.xpert,
            *smears,
            "; ".join(dict.fromkeys(notes)),
        ]
