"""Confidence intervals for proportions."""

import math

Z_95 = 1.959963984540054


def wilson_interval(hits: int, total: int) -> tuple[float, float]:
    """The 95% score interval (Wilson 1927). With no trials, anything is possible."""
    if total == 0:
        return 0.0, 1.0
    centre = hits + Z_95**2 / 2
    spread = Z_95 * math.sqrt(hits * (total - hits) / total + Z_95**2 / 4)
    scale = total + Z_95**2
    return max(0.0, (centre - spread) / scale), min(1.0, (centre + spread) / scale)
