"""The beta-binomial posterior of Santiago-Mozos et al., in integer arithmetic.

Log odds are natural logarithms of negative against positive, held in billionths. Floats appear
only where a setting is quantised and where a figure is shown.
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from tbscreen.core.fixedpoint import NANO, ONE, from_nano, log_gamma_unscaled, to_nano

# The paper's patch is 37 x 37 pixels of 0.37 µm: 187.4 µm².
_PATCH_TENTHS_UM2 = 1874
PATCH_SIDE_UM = 13.69
PATCHES_PER_MM2 = 1e7 / _PATCH_TENTHS_UM2
PATCHES_PER_PAPER_FIELD = 1376

Origin = Literal["built-in", "site", "paper"]


def patches_in(area_um2: int) -> int:
    return area_um2 * 10 // _PATCH_TENTHS_UM2


def area_of(patches: int) -> int:
    """The least area in µm² that holds this many patches."""
    return -(-patches * _PATCH_TENTHS_UM2 // 10)


def log_odds_of(p_negative: float) -> int:
    return round(math.log(p_negative / (1 - p_negative)) * NANO)


def p_negative_of(log_odds_nano: int) -> float:
    odds = math.exp(-abs(log_odds_nano) / NANO)
    return (1 if log_odds_nano >= 0 else odds) / (1 + odds)


@dataclass(frozen=True, slots=True)
class Beta:
    """A beta distribution over detections per patch, its parameters in billionths."""

    a_nano: int
    b_nano: int

    def __post_init__(self) -> None:
        if self.a_nano <= 0 or self.b_nano <= 0:
            raise ValueError("a beta's parameters must be positive")

    @classmethod
    def of(cls, a: float, b: float) -> "Beta":
        return cls(round(a * NANO), round(b * NANO))

    @property
    def a(self) -> float:
        return self.a_nano / NANO

    @property
    def b(self) -> float:
        return self.b_nano / NANO


@dataclass(frozen=True, slots=True)
class Calibration:
    """How one detector behaves on negative and positive slides, and when that is enough."""

    negative: Beta
    positive: Beta
    positive_at_nano: int
    negative_at_nano: int
    origin: Origin
    least_negative_nano: int = 0  # a slide with detections and less than this is inconclusive

    def __post_init__(self) -> None:
        if not self.positive_at_nano < 0 < self.negative_at_nano:
            raise ValueError("the stopping thresholds must lie on either side of even odds")

    def log_odds_nano(self, hits: int, patches: int) -> int:
        """The evidence for negative, at even prior odds, from `hits` patches with a detection."""
        if not 0 <= hits <= patches:
            raise ValueError("hits must lie between zero and the number of patches")
        return _log_odds_nano(self.negative, self.positive, hits, patches)


# Slides from one camera pass through the same few states.
@lru_cache(maxsize=2**14)
def _log_odds_nano(negative: Beta, positive: Beta, hits: int, patches: int) -> int:
    for_negative = _log_likelihood(negative, hits, patches)
    return to_nano(for_negative - _log_likelihood(positive, hits, patches))


def _log_likelihood(beta: Beta, hits: int, patches: int) -> int:
    return _log_beta(beta, hits, patches - hits) - _log_beta_before_evidence(beta)


@lru_cache(maxsize=64)
def _log_beta_before_evidence(beta: Beta) -> int:
    return _log_beta(beta, 0, 0)


def _log_beta(beta: Beta, hits: int, misses: int) -> int:
    a = from_nano(beta.a_nano) + hits * ONE
    b = from_nano(beta.b_nano) + misses * ONE
    return log_gamma_unscaled(a) + log_gamma_unscaled(b) - log_gamma_unscaled(a + b)
