"""The gate: refuses what is not an upright frontal chest film, and finds the lungs in what is."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from tbscreen.xray.framing import BOX_GAIN, Grey, gate_view
from tbscreen.xray.refusal import GATE_CLASSES, MINIMUM_AGE_YEARS, FilmRefusal, FilmRefused

Model = Callable[[NDArray[np.float32]], NDArray[np.float32]]


class Gate:
    def __init__(self, model: Model, min_frontal: float) -> None:
        self._model, self._min_frontal = model, min_frontal

    def lungs_in(self, squared: Grey) -> NDArray[np.float32]:
        """The lungs' box, as fractions of the picture. Raises FilmRefused."""
        logits, box = np.split(self._model(gate_view(squared)).mean((0, 1)), [len(GATE_CLASSES)])
        odds = np.exp(logits - logits.max())
        if odds[0] < self._min_frontal * odds.sum():
            reason = GATE_CLASSES[1 + int(odds[1:].argmax())]
            assert reason is not None
            raise FilmRefused(reason)
        lungs: NDArray[np.float32] = (box / BOX_GAIN + 0.5).clip(-0.2, 1.2)
        return lungs


def check_age(*ages_years: float | None) -> None:
    """The register and the film's header may disagree. Either is enough to refuse."""
    if any(age is not None and age < MINIMUM_AGE_YEARS for age in ages_years):
        raise FilmRefused(FilmRefusal.TOO_YOUNG)
