"""ROC curves, AUC with DeLong's variance, and choosing a threshold.

`diseased` is a boolean for each score, and both kinds of patient must be present.
A film is referred when its score is at or above the threshold.
"""

import math
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tbscreen.core.intervals import wilson_interval

Scores = NDArray[np.floating[Any]]
Truth = NDArray[np.bool_]
_NORMAL = NormalDist()


@dataclass(frozen=True, slots=True)
class Estimate:
    """A figure with its 95% interval."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.3f} ({self.low:.3f} to {self.high:.3f})"


def auc(scores: Scores, diseased: Truth) -> float:
    return float(_placements(scores, diseased)[0].mean())


def auc_with_interval(scores: Scores, diseased: Truth) -> Estimate:
    """DeLong et al. 1988, Biometrics 44:837. The interval is cut off at 0 and 1."""
    area = auc(scores, diseased)
    reach = _NORMAL.inv_cdf(0.975) * _standard_error(*_placements(scores, diseased))
    return Estimate(area, max(0, area - reach), min(1, area + reach))


def delong_p(first: Scores, second: Scores, diseased: Truth) -> float:
    """Two-sided p for equal AUCs of two models that scored the same films."""
    ill, well = (
        a - b
        for a, b in zip(_placements(first, diseased), _placements(second, diseased), strict=True)
    )
    difference, error = abs(float(ill.mean())), _standard_error(ill, well)
    if error == 0:
        return float(difference == 0)
    return math.erfc(difference / error / math.sqrt(2))


def _placements(scores: Scores, diseased: Truth) -> tuple[Scores, Scores]:
    """For each patient, the share of the other group that it is rightly ranked against."""
    ill, well = scores[diseased], scores[~diseased]
    return _share_below(ill, well), 1 - _share_below(well, ill)


def _share_below(scores: Scores, others: Scores) -> Scores:
    ordered = np.sort(others)
    twice = np.searchsorted(ordered, scores, "left") + np.searchsorted(ordered, scores, "right")
    return twice / (2 * len(others))


def _standard_error(ill: Scores, well: Scores) -> float:
    return math.sqrt(ill.var(ddof=1) / len(ill) + well.var(ddof=1) / len(well))


def roc(scores: Scores, diseased: Truth) -> tuple[Scores, Scores, Scores]:
    """Every distinct threshold, rising, with its sensitivity and specificity."""
    thresholds = np.unique(scores)
    ill, well = np.sort(scores[diseased]), np.sort(scores[~diseased])
    found = len(ill) - np.searchsorted(ill, thresholds)
    return thresholds, found / len(ill), np.searchsorted(well, thresholds) / len(well)


def rates_at(threshold: float, scores: Scores, diseased: Truth) -> dict[str, Estimate | None]:
    """With Wilson intervals. A rate with nobody in its denominator is None."""
    referred = scores >= threshold
    return {
        "sensitivity": share_of(referred[diseased]),
        "specificity": share_of(~referred[~diseased]),
        "ppv": share_of(diseased[referred]),
        "npv": share_of(~diseased[~referred]),
        "referred": share_of(referred),
    }


def share_of(hits: Truth) -> Estimate | None:
    if not len(hits):
        return None
    return Estimate(float(hits.mean()), *wilson_interval(int(hits.sum()), len(hits)))


def threshold_for_sensitivity(target: float, scores: Scores, diseased: Truth) -> float:
    """The highest threshold that still finds `target` of the diseased."""
    thresholds, sensitivity, _ = roc(scores, diseased)
    return float(thresholds[sensitivity >= target - 1e-12][-1])


def threshold_for_budget(share: float, scores: Scores) -> float | None:
    """The lowest threshold that refers at most `share` of these films, if any does."""
    thresholds = np.unique(scores)
    referred = len(scores) - np.searchsorted(np.sort(scores), thresholds)
    affordable = thresholds[referred <= share * len(scores) + 1e-9]
    return float(affordable[0]) if len(affordable) else None
