"""Learning a site from slides known only as positive or negative."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from msgspec import structs

from tbscreen.bundle.archive import Bundle
from tbscreen.bundle.manifest import SmearSettings
from tbscreen.core.errors import BadInput, TbscreenError
from tbscreen.core.grading import SCALES
from tbscreen.core.sequential import Decision, SafeRule
from tbscreen.vision.cascade import CascadeSettings
from tbscreen.vision.detector import FieldAnalysis
from tbscreen_export.calibration import LEAST_SUBJECTS_PER_CLASS
from tbscreen_export.cohorts import CountedSlide
from tbscreen_export.evaluation.per_bacillus import LOWEST_SCORE
from tbscreen_export.learning.betas import cautious_fit
from tbscreen_export.learning.cascade_learner import CascadeLearner
from tbscreen_export.learning.learner import Learner, Model
from tbscreen_export.network.recipe import Recipe
from tbscreen_export.slide_folders import Slide, numbered, usual_camera

FOLDS = 3
LEAST_BACILLI = 30
_SIMULATED_FIELDS = 60
_BATCH = 16
_MOST_SHORTFALL = 0.05  # of the old detector's bacilli, however noisy their count


class NotBetter(TbscreenError):
    code = "not-better"


@dataclass(frozen=True, slots=True)
class Reading:
    """One detector's analyses of one slide, down to a low score, refused frames included."""

    slide: Slide
    fields: Sequence[FieldAnalysis]

    def counted(self, min_score: float) -> CountedSlide:
        analyses = (
            replace(field, detections=tuple(d for d in field.detections if d.score >= min_score))
            for field in self.fields
        )
        return CountedSlide.of(self.slide, analyses)


@dataclass(frozen=True, slots=True)
class Performance:
    min_score: float
    false_alarms: int
    false_alarms_per_mm2: float
    # Detections on positive slides less false alarms: sensitivity times a density that is unknown
    # but the same for both detectors.
    bacilli_per_mm2: float
    positives_called_negative: int
    positives_called_positive: int
    negatives_called_positive: int
    negatives_called_negative: int = 0
    inconclusive: int = 0


@dataclass(frozen=True, slots=True)
class Adapted:
    model: Model
    smear: SmearSettings
    old: Performance
    new: Performance


def learner_for(old: Bundle, checkpoints: Path, steps: int, seed: int) -> Learner:
    if old.manifest.kind == "cascade":
        return CascadeLearner(old.model_settings(CascadeSettings).colour, _SIMULATED_FIELDS, seed)
    # Only networks need PyTorch.
    from tbscreen_export.learning.network_learner import NetworkLearner

    recipe = Recipe(steps=steps, batch=_BATCH, seed=seed)
    return NetworkLearner(old.smear.stain, recipe, checkpoints, start=old)


def adapt(old: Bundle, slides: Sequence[Slide], learner: Learner) -> Adapted:
    """Every slide is read by a detector that never saw it; the one returned has seen them all."""
    _require_enough([slide.positive for slide in slides], "")
    readings = (_study(old, *each, learner) for each in numbered(slides, "Mining"))
    before = [reading for reading in readings if any(field.usable for field in reading.fields)]
    _require_enough([reading.slide.positive for reading in before], " with usable fields")
    old_performance = _performance(before, old.smear.min_score, old.smear.rule)
    if old_performance.bacilli_per_mm2 * _area_mm2(before, True) < LEAST_BACILLI:
        raise BadInput(
            f"The positive slides show under {LEAST_BACILLI} more detections than negative ones "
            "would. Check the labels and the pixel size, or add strongly positive slides."
        )

    after = list(_cross_validate(old, [reading.slide for reading in before], learner))
    # A doubtful field passes the gate only on its detections, so it may now be refused.
    if not (_area_mm2(after, True) and _area_mm2(after, False)):
        raise _not_better("refuses every field of one kind of slide")
    min_score = equally_sensitive_score(after, old_performance)
    um_per_px, frame_px = usual_camera(
        (r.slide.um_per_px, p) for r in before for p in r.slide.pictures
    )
    subjects = [reading.counted(min_score).subject for reading in after]
    smear = structs.replace(
        old.smear,
        um_per_px=um_per_px,
        frame_px=frame_px,
        min_score=min_score,
        calibration=cautious_fit(subjects, SCALES[old.smear.scale], "site"),
    )
    new_performance = _performance(after, min_score, smear.rule)
    require_no_worse(old_performance, new_performance)
    return Adapted(learner.fit(), smear, old_performance, new_performance)


def _cross_validate(old: Bundle, slides: Sequence[Slide], learner: Learner) -> Iterator[Reading]:
    for fold in range(FOLDS):
        held_out = slides[fold::FOLDS]
        trial = learner.fit({slide.name for slide in held_out}).on_trial(old.smear)
        for slide, title in numbered(held_out, f"Trial {fold + 1} of {FOLDS}, slide"):
            analysed = slide.analysed(trial, title, LOWEST_SCORE, quiet=True)
            yield Reading(slide, [_with_sure_clumps(seen, trial) for _, seen in analysed])


def equally_sensitive_score(readings: Sequence[Reading], old: Performance) -> float:
    """The highest threshold that finds as many bacilli, lowered a little if that costs nothing.

    Positive slides may hold more debris than negative ones by chance. The old detector counted
    that as bacilli, and to match it the new one would have to take the debris back. So it may
    stop short, by no more than that chance, where the rest adds more noise than bacilli.
    """
    found, false = _scores(readings, True), _scores(readings, False)
    positive_mm2, negative_mm2 = _area_mm2(readings, True), _area_mm2(readings, False)
    order = np.argsort(found + false)[::-1]
    ranked, is_false = np.array(found + false)[order], order >= len(found)
    bacilli = np.cumsum(np.where(is_false, -1 / negative_mm2, 1 / positive_mm2))
    # The standard error of the difference between two Poisson counts of the same debris.
    variance_each = (1 / negative_mm2 + 1 / positive_mm2) / negative_mm2
    sure = bacilli - np.sqrt(np.cumsum(is_false) * variance_each)
    wanted = old.bacilli_per_mm2 * (1 - 1e-9)
    shortfall = min(np.sqrt(old.false_alarms * variance_each), _MOST_SHORTFALL * wanted)
    last = min(np.flatnonzero(bacilli >= wanted), default=len(bacilli))
    allowed = np.flatnonzero(bacilli[: last + 1] >= wanted - shortfall)
    if not len(allowed):
        raise _not_better("cannot find as many bacilli as the old one")
    best = allowed[np.argmax(sure[allowed])]
    # Up to 2% more detections, and half the gap to the next, allow for the final refit.
    best += np.cumprod(~is_false[best + 1 :][: best // 50]).sum()
    return float(ranked[best : best + 2].mean())


def require_no_worse(old: Performance, new: Performance) -> None:
    if new.false_alarms > old.false_alarms:
        raise _not_better(
            f"has {new.false_alarms} false alarms to {old.false_alarms} at equal sensitivity"
        )
    if new.positives_called_negative > old.positives_called_negative:
        raise _not_better("calls more positive slides negative")
    gained = new.positives_called_positive - old.positives_called_positive
    if new.negatives_called_positive - old.negatives_called_positive > gained:
        raise _not_better("decides fewer slides rightly")


def _not_better(cause: str) -> NotBetter:
    return NotBetter(
        f"On held-out slides the new detector {cause}, so no bundle was written. "
        "Add slides or reviewed crops, or refit only the betas with: tbscreen-export calibrate"
    )


def _require_enough(positives: Sequence[bool], condition: str) -> None:
    if min(positives.count(True), positives.count(False)) < LEAST_SUBJECTS_PER_CLASS:
        raise BadInput(
            f"Adapting needs {LEAST_SUBJECTS_PER_CLASS} positive and {LEAST_SUBJECTS_PER_CLASS} "
            f"negative slides{condition}, and has {positives.count(True)} and "
            f"{positives.count(False)}. Give each a folder, and check the stain and pixel size."
        )


def _study(old: Bundle, slide: Slide, title: str, learner: Learner) -> Reading:
    fields = []
    for frame, seen in slide.analysed(old, title, LOWEST_SCORE):
        if seen.usable and slide.positive:
            learner.add_positive(frame, slide.um_per_px, seen, old.smear.min_score, slide.name)
        elif seen.usable:
            learner.add_negative(frame, slide.um_per_px, seen, slide.name)
        fields.append(replace(seen, usable_map=None))
    return Reading(slide, fields)


def _with_sure_clumps(seen: FieldAnalysis, trial: Bundle) -> FieldAnalysis:
    """A network's clumps are scored at its threshold, so they will count at any new one."""
    usual = trial.smear.min_score
    detections = tuple(replace(d, score=1.0) if d.score == usual else d for d in seen.detections)
    return replace(seen, detections=detections, usable_map=None)


def _performance(readings: Sequence[Reading], min_score: float, rule: SafeRule) -> Performance:
    found, false = (
        sum(score >= min_score for score in _scores(readings, positive))
        for positive in (True, False)
    )
    false_per_mm2 = false / _area_mm2(readings, False)
    calls = [
        (reading.slide.positive, reading.counted(min_score).read(rule)[0]) for reading in readings
    ]
    return Performance(
        min_score=min_score,
        false_alarms=false,
        false_alarms_per_mm2=false_per_mm2,
        bacilli_per_mm2=found / _area_mm2(readings, True) - false_per_mm2,
        positives_called_negative=calls.count((True, Decision.NEGATIVE)),
        positives_called_positive=calls.count((True, Decision.POSITIVE)),
        negatives_called_positive=calls.count((False, Decision.POSITIVE)),
        negatives_called_negative=calls.count((False, Decision.NEGATIVE)),
        inconclusive=sum(decision is Decision.INCONCLUSIVE for _, decision in calls),
    )


def _fields(readings: Sequence[Reading], positive: bool) -> list[FieldAnalysis]:
    return [f for reading in readings if reading.slide.positive == positive for f in reading.fields]


def _scores(readings: Sequence[Reading], positive: bool) -> list[float]:
    return [d.score for field in _fields(readings, positive) for d in field.detections]


def _area_mm2(readings: Sequence[Reading], positive: bool) -> float:
    return sum(field.area_mm2 for field in _fields(readings, positive))
