"""How many marked bacilli a detector finds, and how many false alarms it raises."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from tbscreen.bundle.archive import Bundle
from tbscreen.cli.output import with_progress
from tbscreen.core.intervals import wilson_interval
from tbscreen.station.folders import read_ahead
from tbscreen.vision.detector import FieldAnalysis
from tbscreen.vision.images import UnreadableImage
from tbscreen.vision.loading import detector_for
from tbscreen_export.box_metrics import Ranking, ScoredField, rank_detections
from tbscreen_export.boxes import BoxedField

# Detections down to this score are kept, to draw the whole curve.
LOWEST_SCORE = 0.01
PAPER_FALSE_ALARMS_PER_MM2 = 0.024


@dataclass(frozen=True, slots=True)
class BacillusAccuracy:
    """At the bundle's threshold. A detection is right if its centre is in an unclaimed box."""

    fields: int
    fields_refused: int
    bacilli: int
    sensitivity: float
    sensitivity_interval: tuple[float, float]
    precision: float
    precision_interval: tuple[float, float]
    ap50: float
    ap_centre: float
    false_alarms: int
    false_alarm_area_mm2: float
    false_alarms_per_mm2: float
    false_alarm_interval: tuple[float, float]
    sensitivity_at_paper_rate: float | None  # None where the area is too small to show that rate


def scored(analysis: FieldAnalysis, truth: ArrayLike) -> ScoredField:
    found = analysis.detections
    return ScoredField([d.box for d in found], [d.score for d in found], truth, analysis.area_mm2)


def score_boxed(
    bundle: Bundle, fields: Sequence[BoxedField], um_per_px: float | None
) -> Iterator[ScoredField]:
    """The bacilli of a refused field count as missed."""
    detector = detector_for(bundle, um_per_px)
    frames = with_progress(read_ahead(field.path for field in fields), "Fields", len(fields))
    for field, (_, frame) in zip(fields, frames, strict=True):
        if isinstance(frame, UnreadableImage):
            raise frame
        yield scored(detector.analyse(frame, LOWEST_SCORE), field.boxes)


def bacillus_accuracy(
    fields: Sequence[ScoredField], negative_fields: Sequence[ScoredField], min_score: float
) -> BacillusAccuracy:
    """False alarms are counted on `negative_fields`, or on `fields` if there are none."""
    ranking = rank_detections(fields, "centre")
    alarms = rank_detections(negative_fields, "centre") if negative_fields else ranking
    found, false_alarms = ranking.found(min_score), alarms.false_alarms(min_score)
    every_field = [*fields, *negative_fields]
    return BacillusAccuracy(
        fields=len(every_field),
        fields_refused=sum(field.area_mm2 == 0 for field in every_field),
        bacilli=ranking.bacilli,
        sensitivity=ranking.sensitivity(min_score),
        sensitivity_interval=wilson_interval(found, ranking.bacilli),
        precision=ranking.precision(min_score),
        precision_interval=wilson_interval(found, found + ranking.false_alarms(min_score)),
        ap50=rank_detections(fields, "iou").average_precision(),
        ap_centre=ranking.average_precision(),
        false_alarms=false_alarms,
        false_alarm_area_mm2=alarms.area_mm2,
        false_alarms_per_mm2=alarms.false_alarms_per_mm2(min_score),
        false_alarm_interval=_rate_interval(false_alarms, alarms.area_mm2),
        sensitivity_at_paper_rate=_sensitivity_at_paper_rate(ranking, alarms),
    )


def _rate_interval(count: int, area_mm2: float) -> tuple[float, float]:
    """The exact 95% interval of a Poisson rate (Garwood 1936)."""
    if not area_mm2:
        return 0.0, 0.0
    low = stats.gamma.ppf(0.025, count) if count else 0.0
    return float(low / area_mm2), float(stats.gamma.ppf(0.975, count + 1) / area_mm2)


def _sensitivity_at_paper_rate(ranking: Ranking, alarms: Ranking) -> float | None:
    allowed = int(PAPER_FALSE_ALARMS_PER_MM2 * alarms.area_mm2)
    if not allowed:
        return None
    false_scores = alarms.scores[~alarms.hits]
    too_many = len(false_scores) > allowed
    return ranking.sensitivity(np.nextafter(false_scores[allowed], 2) if too_many else 0)
