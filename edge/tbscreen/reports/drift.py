"""Whether a station's recent months differ from its year before by more than chance."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from tbscreen.reports.indicators import FALSE_ALARM_SUMS, INDICATORS, false_alarms_per_mm2

RECENT_MONTHS = 3
EARLIER_MONTHS = 12
DRIFT_MEASURES = (
    "diagnosis_patients",
    "diagnosis_patients_positive",
    "batches",
    "batches_failed",
    "scanned_negatives",
    *FALSE_ALARM_SUMS,
)

_LEAST_SAMPLE = 20
_PLAUSIBLE_POSITIVITY = (3, 30)  # percent; catches a station that was wrong from its first day
_FAILED_BATCHES_PERCENT = 10
# One in a thousand, since a country's supervisor watches thousands of stations.
_STANDARD_ERRORS = 3.29


@dataclass(frozen=True, slots=True)
class Drift:
    title: str
    evidence: str
    remedy: str


def drifts(recent: Mapping[str, int], earlier: Mapping[str, int]) -> Iterator[Drift]:
    """Each argument holds DRIFT_MEASURES."""
    for check in (_positivity, _false_alarms, _controls):
        if drift := check(recent, earlier):
            yield drift


def _positivity(recent: Mapping[str, int], earlier: Mapping[str, int]) -> Drift | None:
    now, before = map(INDICATORS["diagnosis_positivity"].share, (recent, earlier))
    if now.out_of < _LEAST_SAMPLE:
        return None
    low, high = now.interval
    evidence = f"{now.count} of {now.out_of} patients ({now.percent:.1f}%) at diagnosis"
    least, most = _PLAUSIBLE_POSITIVITY
    falling, rising = high < least, low > most
    if before.out_of >= _LEAST_SAMPLE:
        evidence += f", against {before.percent:.1f}% in the year before"
        least_before, most_before = before.interval
        falling, rising = falling or high < least_before, rising or low > most_before
    if falling:
        remedy = "Cases may be missed. Check the stain, light and focus, and recheck negatives."
        return Drift("Positivity is low", f"{evidence}.", remedy)
    if rising:
        remedy = "Check for dirty stain or water and for who is being tested; recheck positives."
        return Drift("Positivity is high", f"{evidence}.", remedy)
    return None


def _false_alarms(recent: Mapping[str, int], earlier: Mapping[str, int]) -> Drift | None:
    if min(recent["scanned_negatives"], earlier["scanned_negatives"]) < _LEAST_SAMPLE:
        return None
    now, before = false_alarms_per_mm2(recent) or 0, false_alarms_per_mm2(earlier) or 0
    # The spread is measured, since dirt comes by the slide and is far from a Poisson count.
    # A few months may miss the rare dirty slides, so they are allowed the year's spread too.
    spreads = max(_variance(recent), _variance(earlier)), _variance(earlier)
    error = math.sqrt(
        spreads[0] / recent["scanned_negatives"] + spreads[1] / earlier["scanned_negatives"]
    )
    if max(now, before) < 2 * min(now, before) or abs(now - before) <= _STANDARD_ERRORS * error:
        return None
    evidence = f"{now:.2f} per mm² on negative slides, against {before:.2f} in the year before."
    if now > before:
        remedy = "Filter the stain, clean the optics, and calibrate the model again if it lasts."
        return Drift("False alarms have risen", evidence, remedy)
    remedy = "Unless the model was changed, the light or stain may have weakened. Run the controls."
    return Drift("False alarms have fallen", evidence, remedy)


def _variance(counts: Mapping[str, int]) -> float:
    slides, total = counts["scanned_negatives"], counts["false_alarm_sum"]
    variance = (counts["false_alarm_squares"] * slides - total**2) / (slides * (slides - 1))
    return variance / 100**2


def _controls(recent: Mapping[str, int], earlier: Mapping[str, int]) -> Drift | None:
    now, before = map(INDICATORS["failed_controls"].share, (recent, earlier))
    if now.count < 2 or now.percent is None:
        return None
    if now.percent < _FAILED_BATCHES_PERCENT and now.interval[0] <= before.interval[1]:
        return None
    return Drift(
        "Stain controls are failing",
        f"{now.count} of {now.out_of} batches failed.",
        "Replace the reagent lots and the control slides, and watch a staining.",
    )
