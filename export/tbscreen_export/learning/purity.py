"""Telling a positive slide's bacilli from the false alarms that it shares with negative slides."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import ExtraTreesClassifier

from tbscreen_export.cascade.examples import Examples

_LEAST_SHARE = 0.8


def unlike_false_alarms(
    found: Examples, false: Examples, areas_mm2: Mapping[str, float]
) -> NDArray[np.bool_]:
    """Which of `found` look like things that negative slides seldom have.

    Debris is as dense on either kind of slide, so with the areas evened out a forest can give it
    only even odds of coming from a positive one. Each object is judged by trees that never saw it.
    """
    weights = [
        np.full(len(side), 1 / sum(areas_mm2[name] for name in set(side.groups)))
        for side in (found, false)
    ]
    rows = np.vstack([found.features, false.features])
    from_positive = np.arange(len(rows)) < len(found)
    forest = ExtraTreesClassifier(
        100, min_samples_leaf=3, max_features=0.3, bootstrap=True, oob_score=True, random_state=0
    ).fit(rows, from_positive, np.concatenate(weights))
    return np.asarray(forest.oob_decision_function_[: len(found), 1] >= _LEAST_SHARE)
