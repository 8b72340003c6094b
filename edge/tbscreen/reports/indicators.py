"""Quarterly indicators. They rest on counts that add up, so that a lab can keep running totals."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import date, timedelta

from tbscreen.core.grading import Grade
from tbscreen.core.intervals import wilson_interval
from tbscreen.core.sequential import Decision
from tbscreen.reports.periods import day_of, moment
from tbscreen.reports.register import RegisterRow, register_rows
from tbscreen.reports.results import Controls, Film, Result, Smear, Status
from tbscreen.reports.spreadsheet import Cell

Counts = Counter[str]

# A patient is a register row. Examined means released as positive or negative.
MEASURES = {
    "diagnosis_patients": "Patients examined for diagnosis",
    "diagnosis_patients_positive": "Patients positive at diagnosis",
    "follow_up_patients": "Patients examined at follow-up",
    "follow_up_patients_positive": "Patients positive at follow-up",
    "diagnosis_slides": "Slides examined for diagnosis",
    "diagnosis_slides_positive": "Slides positive at diagnosis",
    "follow_up_slides": "Slides examined at follow-up",
    "follow_up_slides_positive": "Slides positive at follow-up",
    "diagnosis_scanty": "Diagnostic slides graded scanty",
    "diagnosis_1_plus": "Diagnostic slides graded 1+",
    "diagnosis_2_plus": "Diagnostic slides graded 2+",
    "diagnosis_3_plus": "Diagnostic slides graded 3+",
    "specimens": "Specimens received",
    "rejected": "Specimens rejected",
    "unreleased": "Slides not yet released",
    "inconclusive": "Slides released as inconclusive",
    "corrected": "Slides corrected",
    "timed": "Released slides with usable times",
    "within_24_hours": "Slides released within 24 hours",
    "within_48_hours": "Slides released within 48 hours",
    "batches": "Stain batches with controls read",
    "batches_failed": "Stain batches that failed",
    "scanned_negatives": "Scanned slides released as negative",
    "films": "Chest X-rays released",
    "films_referred": "Chest X-rays referred",
    "films_refused": "Chest X-rays refused",
}
# Over scanned negatives: detections per 100 mm², and their squares, from which a variance follows.
FALSE_ALARM_SUMS = ("false_alarm_sum", "false_alarm_squares")
SIMULATED = "simulated"  # slides not of real patients, which the lab leaves out of the above
_MOST_FALSE_ALARMS = 10_000  # so that one filthy slide cannot swamp a quarter

INDICATOR_HEADINGS = ("indicator", "count", "out of", "percent")

_GRADE_MEASURES = {
    Grade.SCANTY: "diagnosis_scanty",
    Grade.ONE_PLUS: "diagnosis_1_plus",
    Grade.TWO_PLUS: "diagnosis_2_plus",
    Grade.THREE_PLUS: "diagnosis_3_plus",
}


@dataclass(frozen=True, slots=True)
class Share:
    count: int
    out_of: int

    @property
    def percent(self) -> float | None:
        return 100 * self.count / self.out_of if self.out_of else None

    @property
    def interval(self) -> tuple[float, float]:
        low, high = wilson_interval(self.count, self.out_of)
        return 100 * low, 100 * high


@dataclass(frozen=True, slots=True)
class Indicator:
    title: str
    counted: tuple[str, ...]
    among: str
    usual: str = ""

    def share(self, counts: Mapping[str, int]) -> Share:
        return Share(sum(counts[measure] for measure in self.counted), counts[self.among])


INDICATORS = {
    "diagnosis_positivity": Indicator(
        "Positivity at diagnosis, patients",
        ("diagnosis_patients_positive",),
        "diagnosis_patients",
        "about 10%",
    ),
    "follow_up_positivity": Indicator(
        "Positivity at follow-up, patients",
        ("follow_up_patients_positive",),
        "follow_up_patients",
        "5–10%",
    ),
    "diagnosis_slide_positivity": Indicator(
        "Positivity at diagnosis, slides", ("diagnosis_slides_positive",), "diagnosis_slides"
    ),
    "follow_up_slide_positivity": Indicator(
        "Positivity at follow-up, slides", ("follow_up_slides_positive",), "follow_up_slides"
    ),
    "low_positives": Indicator(
        "Scanty and 1+ among diagnostic positives",
        ("diagnosis_scanty", "diagnosis_1_plus"),
        "diagnosis_slides_positive",
        "30–50%",
    ),
    "scanty": Indicator(
        "Scanty among diagnostic positives", ("diagnosis_scanty",), "diagnosis_slides_positive"
    ),
    "within_24_hours": Indicator("Released within 24 hours", ("within_24_hours",), "timed"),
    "within_48_hours": Indicator("Released within 48 hours", ("within_48_hours",), "timed"),
    "rejections": Indicator("Specimens rejected", ("rejected",), "specimens"),
    "failed_controls": Indicator("Stain batches that failed", ("batches_failed",), "batches"),
    "referrals": Indicator("Chest X-rays referred", ("films_referred",), "films"),
}


def counts_by_day(results: Iterable[Result]) -> dict[date, Counts]:
    """One station's counts, by day of receipt. Give whole register rows."""
    results = list(results)
    days: defaultdict[date, Counts] = defaultdict(Counter)
    for result in results:
        if isinstance(result, Smear):
            _count_smear(days[result.day], result)
        else:
            days[result.day].update(_other_measures(result))
    for row in register_rows(results):
        days[row.day].update(_patient_measures(row))
    return days


def false_alarms_per_mm2(counts: Mapping[str, int]) -> float | None:
    """The machine's detections on slides that a person released as negative."""
    slides = counts["scanned_negatives"]
    return counts["false_alarm_sum"] / slides / 100 if slides else None


@dataclass(frozen=True, slots=True)
class Workload:
    reader: str
    slides: int
    days: int
    busiest_day: int

    @property
    def per_day(self) -> float:
        return self.slides / self.days


def first_release(result: Result) -> tuple[str, date] | None:
    """The reader and the working day that a slide counts for."""
    if not (isinstance(result, Smear) and result.versions):
        return None
    return result.versions[0].release.released_by, day_of(result.versions[0].at)


def workloads_of(slides: Mapping[tuple[str, date], int]) -> list[Workload]:
    """Slides per reader per working day, from a count of each `first_release`."""
    readers = defaultdict(list)
    for (reader, _), count in sorted(slides.items()):
        readers[reader].append(count)
    return [Workload(reader, sum(days), len(days), max(days)) for reader, days in readers.items()]


def indicators_table(counts: Counts) -> Iterator[list[Cell]]:
    """Cells under INDICATOR_HEADINGS: the shares, then the counts behind them."""
    for indicator in INDICATORS.values():
        share = indicator.share(counts)
        percent = None if share.percent is None else round(share.percent, 1)
        yield [indicator.title, share.count, share.out_of, percent]
    for measure, title in MEASURES.items():
        yield [title, counts[measure], None, None]


def _examined(reason: str, unit: str, decision: Decision | None) -> Iterator[str]:
    measure = f"{reason.replace('-', '_')}_{unit}"
    if decision in (Decision.POSITIVE, Decision.NEGATIVE):
        yield measure
    if decision is Decision.POSITIVE:
        yield f"{measure}_positive"


def _patient_measures(row: RegisterRow) -> Iterator[str]:
    return _examined(row.request.reason, "patients", row.decision)


def _count_smear(counts: Counts, smear: Smear) -> None:
    counts["specimens"] += 1
    counts[SIMULATED] += smear.simulated
    if not smear.released:
        counts["rejected" if smear.status is Status.REJECTED else "unreleased"] += 1
        return
    release = smear.versions[-1].release
    counts["corrected"] += smear.status is Status.CORRECTED
    counts["inconclusive"] += release.decision is Decision.INCONCLUSIVE
    if specimen := smear.specimen:
        for measure in _examined(specimen.reason, "slides", release.decision):
            counts[measure] += 1
        positive = specimen.reason == "diagnosis" and release.decision is Decision.POSITIVE
        if positive and release.grade in _GRADE_MEASURES:
            counts[_GRADE_MEASURES[release.grade]] += 1
        if (wait := _wait(specimen.received_at, smear.versions[0].at)) is not None:
            counts["timed"] += 1
            counts["within_24_hours"] += wait <= timedelta(hours=24)
            counts["within_48_hours"] += wait <= timedelta(hours=48)
    scan = smear.proposal
    if release.decision is Decision.NEGATIVE and scan and scan.area_um2:
        rate = min(max(0, (scan.bacilli or 0) * 10**8 // scan.area_um2), _MOST_FALSE_ALARMS)
        counts["scanned_negatives"] += 1
        counts["false_alarm_sum"] += rate
        counts["false_alarm_squares"] += rate**2


def _wait(received_at: str, released_at: str) -> timedelta | None:
    """None if the clock ran backwards between the two."""
    received, released = moment(received_at), moment(released_at)
    if received is None or released is None:
        return None
    if received.tzinfo is None or released.tzinfo is None:
        received, released = received.replace(tzinfo=None), released.replace(tzinfo=None)
    return released - received if released >= received else None


def _other_measures(result: Film | Controls) -> Iterator[str]:
    if isinstance(result, Controls):
        if result.released:
            yield "batches"
        if result.batch.failed:
            yield "batches_failed"
    elif result.released:
        yield "films"
        if result.versions[-1].release.refer:
            yield "films_referred"
    elif result.status is Status.REJECTED:
        yield "films_refused"
