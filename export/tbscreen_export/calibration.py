"""Fitting the two betas and the stopping thresholds to a detector's behaviour on known slides."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import optimize, special

from tbscreen.core.errors import BadInput
from tbscreen.core.fixedpoint import NANO
from tbscreen.core.grading import Scale
from tbscreen.core.posterior import Beta, Calibration, Origin, log_odds_of, patches_in
from tbscreen.core.sequential import MOST_LENGTHS

LEAST_SUBJECTS_PER_CLASS = 3
# The paper's stand-in for a count of zero, whose logarithm a beta's likelihood cannot take.
_ZERO_COUNT = 1e-6
# The detection rate per patch at which the paper reads the bound for a clean slide.
_CLEAN_RATE = 1e-6
_POSITIVE_THRESHOLD_RANGE = (0.001, 0.01)


class BadFit(BadInput):
    code = "bad-fit"


@dataclass(frozen=True, slots=True)
class Subject:
    positive: bool
    patches: int
    hits: int


def fit_cohort(
    subjects: Sequence[Subject], scale: Scale, origin: Origin, shared_shape: bool = False
) -> Calibration:
    """Maximum likelihood on the subjects' detection rates.

    `shared_shape` gives both betas one `a`. That fit is monotone whenever positive slides have
    more detections than negative ones, which two free fits are not.
    """
    rates = [_rates(subjects, positive) for positive in (False, True)]
    betas = _fit_betas(rates) if shared_shape else [_fit_betas([each])[0] for each in rates]
    return _calibration(betas[0], betas[1], subjects, scale, origin)


def fit_prototypes(
    subjects: Sequence[Subject], scale: Scale, origin: Origin, prior: tuple[float, float] = (1, 1)
) -> Calibration:
    """One slide per class: n hits in N patches turn beta(a, b) into beta(n + a, N - n + b)."""
    if sorted(subject.positive for subject in subjects) != [False, True]:
        raise BadFit("Prototypes are one negative and one positive slide. Give exactly those two.")
    negative, positive = (
        Beta.of(subject.hits + prior[0], subject.patches - subject.hits + prior[1])
        for subject in sorted(subjects, key=lambda subject: subject.positive)
    )
    return _calibration(negative, positive, subjects, scale, origin)


def bound_log_odds(negative: Beta, positive: Beta, rate: float) -> float:
    """The log odds of negative after endless fields at `rate` detections per patch."""
    return _log_density(negative, rate) - _log_density(positive, rate)


def is_monotone(negative: Beta, positive: Beta, most_patches: int) -> bool:
    """Whether no detection favours negative, and no clean patch positive, up to `most_patches`.

    Both hold where (hits + a0)(misses + b1) <= (hits + a1)(misses + b0). The difference of the
    two sides is linear in hits and misses, so the three corners settle it.
    """
    most = most_patches * NANO
    return all(
        (hits + negative.a_nano) * (misses + positive.b_nano)
        < (hits + positive.a_nano) * (misses + negative.b_nano)
        for hits, misses in ((0, 0), (0, most), (most, 0))
    )


def _calibration(
    negative: Beta, positive: Beta, subjects: Sequence[Subject], scale: Scale, origin: Origin
) -> Calibration:
    length = patches_in(scale.length_um2)
    most_patches = max(MOST_LENGTHS * length, *(subject.patches for subject in subjects))
    if not is_monotone(negative, positive, most_patches):
        raise BadFit(
            f"The fit, beta({negative.a:.5g}, {negative.b:.5g}) against beta({positive.a:.5g}, "
            f"{positive.b:.5g}), is not monotone: one more detection could favour negative. "
            "Check the labels, add slides, or fit a cohort with --shared-shape."
        )
    # Positive: as sure as the bound allows for the weakest 1+ slide, within fixed limits.
    surest, least_sure = map(log_odds_of, _POSITIVE_THRESHOLD_RANGE)
    weakest_one_plus = bound_log_odds(negative, positive, scale.one_plus_per_length / length)
    positive_at = min(max(round(weakest_one_plus * NANO), surest), least_sure)
    # Negative: halfway to what a clean slide can reach, so one stray detection does not hold it up.
    clean_length = Calibration(negative, positive, -1, 1, origin).log_odds_nano(0, length)
    clean_bound = round(bound_log_odds(negative, positive, _CLEAN_RATE) * NANO)
    reachable = min(clean_length, clean_bound) if clean_bound > 0 else clean_length
    return Calibration(negative, positive, positive_at, max(1, reachable // 2), origin)


def _rates(subjects: Sequence[Subject], positive: bool) -> list[float]:
    kind = "positive" if positive else "negative"
    chosen = [subject for subject in subjects if subject.positive == positive and subject.patches]
    if len(chosen) < LEAST_SUBJECTS_PER_CLASS:
        raise BadFit(
            f"A cohort needs at least {LEAST_SUBJECTS_PER_CLASS} {kind} slides with usable fields, "
            f"and this has {len(chosen)}. Add slides, or use --prototypes with one of each."
        )
    rates = [np.clip(s.hits, _ZERO_COUNT, s.patches - _ZERO_COUNT) / s.patches for s in chosen]
    if not any(subject.hits for subject in chosen) or min(rates) == max(rates):
        raise BadFit(
            f"The {kind} slides have no detections, or all the same rate, so they show no spread. "
            "Add slides, dirty ones included."
        )
    return rates


def _fit_betas(groups: Sequence[Sequence[float]]) -> list[Beta]:
    """One beta per group, all with the same `a`. Solved on logarithms, as b spans many decades."""
    sizes = np.array([len(group) for group in groups])
    mean_log = np.array([np.log(group).mean() for group in groups])
    mean_log_rest = np.array([np.log1p(-np.asarray(group)).mean() for group in groups])

    def best_b(a: float) -> list[float]:
        def slope(log_b: float, target: float) -> float:
            return _digamma_step(np.exp(log_b), a) + target

        return [np.exp(optimize.brentq(slope, -30, 60, args=(each,))) for each in mean_log_rest]

    def slope_in_a(log_a: float) -> float:
        a = np.exp(log_a)
        return float(
            sizes @ (special.digamma(a + np.array(best_b(a))) - special.digamma(a) + mean_log)
        )

    try:
        a = float(np.exp(optimize.brentq(slope_in_a, -8, 14)))
    except ValueError:
        raise BadFit("The slides' rates are too alike to fit a spread. Add more slides.") from None
    return [Beta.of(a, b) for b in best_b(a)]


def _digamma_step(b: float, a: float) -> float:
    """digamma(b + a) - digamma(b), without the cancellation that a large b brings."""
    if b > 1e5:
        return float(np.log1p(a / (b - 0.5)))
    return float(special.digamma(b + a) - special.digamma(b))


def _log_density(beta: Beta, rate: float) -> float:
    inside = (beta.a - 1) * np.log(rate) + (beta.b - 1) * np.log1p(-rate)
    return float(inside - special.betaln(beta.a, beta.b))
