"""Betas for a detector that has just been trained or adapted."""

from collections.abc import Sequence

import numpy as np

from tbscreen.core.grading import Scale
from tbscreen.core.posterior import Calibration, Origin, patches_in
from tbscreen_export.calibration import LEAST_SUBJECTS_PER_CLASS, Subject, fit_cohort

_NEGATIVE_WEIGHT = 80  # ten times the eight positive slides that are made up from each


def cautious_fit(
    subjects: Sequence[Subject], scale: Scale, origin: Origin, negative_weight: int = 1
) -> Calibration:
    """Fit a cohort with negative slides added that are each one detection dirtier than any seen.

    A few clean slides cannot show that false alarms never happen.
    """
    negatives = [subject for subject in subjects if not subject.positive and subject.patches]
    worst = max(negatives, key=lambda subject: (subject.hits + 1) / subject.patches)
    extra = range(1, max(2, 1 + LEAST_SUBJECTS_PER_CLASS - len(negatives)))
    dirtier = [Subject(False, worst.patches, worst.hits + more) for more in extra]
    positives = [subject for subject in subjects if subject.positive]
    return fit_cohort(
        (negatives + dirtier) * negative_weight + positives, scale, origin, shared_shape=True
    )


def provisional_betas(
    negatives: Sequence[Subject], sensitivity: float, scale: Scale, origin: Origin
) -> Calibration:
    """Without positive slides: the same false alarms, plus what would be found of 1+ to 3+."""
    negatives = _with_small_ones_pooled(negatives)
    length = patches_in(scale.length_um2)
    three_plus = scale.three_plus_above_per_field * scale.length_um2 / scale.field_um2
    bacilli = np.geomspace(scale.one_plus_per_length, 5 * three_plus, 8)
    positives = [
        Subject(True, length, round(length * (1 - (1 - rate) * np.exp(-sensitivity * n / length))))
        for rate in (subject.hits / subject.patches for subject in negatives)
        for n in bacilli
    ]
    # The betas share a shape. That of the made-up slides would let a negative one have a false
    # alarm in every field. Where one bacillus rules out a negative, narrowing it risks none.
    weight = 1 if scale.scanty_per_length else _NEGATIVE_WEIGHT
    return cautious_fit([*negatives, *positives], scale, origin, weight)


def _with_small_ones_pooled(negatives: Sequence[Subject]) -> list[Subject]:
    """The fit takes each rate as exact, and that of a few fields is mostly chance."""
    usual = np.mean([subject.patches for subject in negatives])
    small = [subject for subject in negatives if subject.patches < usual * 0.75]
    pooled = Subject(False, sum(s.patches for s in small), sum(s.hits for s in small))
    return [subject for subject in negatives if subject not in small] + [pooled] * bool(small)
