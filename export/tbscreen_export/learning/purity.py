"""Telling a positive slide's bacilli from the false alarms that it shares with negative slides."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import ExtraTreesClassifier

from tbscreen_export.cascade.examples import Examples

_LEAST_SHARE = 0.8
_DOUBTFUL_SHARES = (0.65, 0.85)  # debris scatters well above its even odds


def unlike_false_alarms(
    found: Examples, false: Examples, areas_mm2: Mapping[str, float]
) -> NDArray[np.bool_]:
    """Which of `found` look like things that negative slides seldom have."""
    areas = [sum(areas_mm2[name] for name in set(side.groups)) for side in (found, false)]
    return _from_positive(found.features, false.features, *areas) >= _LEAST_SHARE


def trust_in(
    found: NDArray[np.float32], false: NDArray[np.float32], found_mm2: float, false_mm2: float
) -> NDArray[np.float64]:
    """For each row of features in `found`: from 0 if it looks like debris to 1 if it does not."""
    return np.interp(_from_positive(found, false, found_mm2, false_mm2), _DOUBTFUL_SHARES, (0, 1))


def _from_positive(
    found: NDArray[np.float32], false: NDArray[np.float32], found_mm2: float, false_mm2: float
) -> NDArray[np.float64]:
    """The chance that something like each of `found` comes from a positive slide.

    Debris is as dense on either kind of slide, so with the areas evened out a forest can give it
    only even odds. Each object is judged by trees that never saw it.
    """
    rows = np.vstack([found, false])
    from_positive = np.arange(len(rows)) < len(found)
    forest = ExtraTreesClassifier(
        100, min_samples_leaf=3, max_features=0.3, bootstrap=True, oob_score=True, random_state=0
    ).fit(rows, from_positive, np.where(from_positive, 1 / found_mm2, 1 / false_mm2))
    return np.asarray(forest.oob_decision_function_[: len(found), 1])
