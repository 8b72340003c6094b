"""The gate: refuses what is not an upright frontal chest film, and finds the lungs in what is."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from tbscreen.xray.detail import check_detail
from tbscreen.xray.framing import BOX_GAIN, Grey, gate_view, square
from tbscreen.xray.refusal import GATE_CLASSES, MINIMUM_AGE_YEARS, FilmRefusal, FilmRefused

_WIDE = 1.4  # width over height; a single film is seldom as wide
Model = Callable[[NDArray[np.float32]], NDArray[np.float32]]


class Gate:
    def __init__(self, model: Model, min_frontal: float) -> None:
        self._model, self._min_frontal = model, min_frontal

    def lungs_in(self, squared: Grey, shape: tuple[int, ...]) -> NDArray[np.float32]:
        """The lungs' box, as fractions of a picture that had `shape`. Raises FilmRefused."""
        height_px, width_px = shape
        halves = np.hsplit(squared, 2) if width_px > _WIDE * height_px else []
        if any(self._judged(square(half))[0] is None for half in halves):
            raise FilmRefused(FilmRefusal.SEVERAL)
        reason, lungs = self._judged(squared)
        if reason is not None:
            raise FilmRefused(reason)
        check_detail(squared, lungs, width_px)
        return lungs

    def _judged(self, squared: Grey) -> tuple[FilmRefusal | None, NDArray[np.float32]]:
        logits, box = np.split(self._model(gate_view(squared)).mean((0, 1)), [len(GATE_CLASSES)])
        odds = np.exp(logits - logits.max())
        is_frontal = odds[0] >= self._min_frontal * odds.sum()
        reason = None if is_frontal else GATE_CLASSES[1 + int(odds[1:].argmax())]
        return reason, (box / BOX_GAIN + 0.5).clip(-0.2, 1.2)


def check_age(*ages_years: float | None) -> None:
    """The register and the film's header may disagree. Either is enough to refuse."""
    if any(age is not None and age < MINIMUM_AGE_YEARS for age in ages_years):
        raise FilmRefused(FilmRefusal.TOO_YOUNG)
