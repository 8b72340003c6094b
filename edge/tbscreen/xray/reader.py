"""From a film to its score and heat map, or to the reason why it has none."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np
from numpy.typing import NDArray

from tbscreen.bundle.archive import Bundle, BundleError
from tbscreen.bundle.models import SelfTestFailed, replay_reference
from tbscreen.xray.framing import WHOLE, Box, Grey, network_view, square, with_margin
from tbscreen.xray.gate import Gate, check_age
from tbscreen.xray.intake import Film, film_or_refusal
from tbscreen.xray.lite import LiteModel
from tbscreen.xray.refusal import FilmRefusal, FilmRefused

GATE_FILE = "gate.tflite"
TRIAGE_FILE = "triage.tflite"
_POINTS_A_LOGIT = 10
_FADING_POINTS = 10  # this far below the threshold, a film shows no heat


class XraySettings(msgspec.Struct, frozen=True, kw_only=True):
    threshold: Annotated[int, msgspec.Meta(ge=0, le=100)]  # refer at this score and above
    min_frontal: Annotated[float, msgspec.Meta(ge=0, le=1)]
    as_published: bool = False  # the whole film and its map's mean, not the lungs and its peaks


@dataclass(frozen=True, slots=True)
class Triage:
    """One film's result. A refused film has no score, and so is neither referred nor cleared."""

    reason: FilmRefusal | None = None
    score: int | None = None  # 0 to 100; a rank, not a probability
    refer: bool | None = None
    picture: Grey | None = field(default=None, repr=False, compare=False)
    box: Box = WHOLE  # the part of the picture that was scored
    heat: NDArray[np.float32] | None = field(default=None, repr=False, compare=False)  # 0 to 1

    @property
    def usable(self) -> bool:
        return self.reason is None


class XrayReader:
    """Call from one thread at a time."""

    def __init__(self, bundle: Bundle, threads: int = 1) -> None:
        if bundle.manifest.kind != "xray":
            raise BundleError(
                f"The bundle {bundle.name} does not read X-rays. Choose one that does."
            )
        self.bundle = bundle
        self.settings = bundle.model_settings(XraySettings)
        self.gate = Gate(_checked(bundle, GATE_FILE, threads), self.settings.min_frontal)
        self._triage = _checked(bundle, TRIAGE_FILE, threads)

    def read(self, path: Path, age_years: float | None = None) -> Triage:
        return self.assess(film_or_refusal(path), age_years)

    def assess(self, film: Film | FilmRefusal, age_years: float | None = None) -> Triage:
        if isinstance(film, FilmRefusal):
            return Triage(film)
        squared = square(film.picture)
        try:
            lungs = self.gate.lungs_in(squared, film.picture.shape)
            check_age(age_years, film.age_years)
        except FilmRefused as refusal:
            return Triage(refusal.reason, picture=film.picture)
        box = scored_box(lungs, self.settings.as_published)
        cells = self._triage(network_view(squared, box))[:, :, 0]
        score = int(scores_for(film_logit(cells, self.settings.as_published)))
        # Each cell's share of the evidence. It fades, so that a clear film shows no false spot.
        fading = np.clip(1 + (score - self.settings.threshold) / _FADING_POINTS, 0, 1)
        heat = np.exp(cells - cells.max()) * np.float32(fading)
        return Triage(None, score, score >= self.settings.threshold, film.picture, box, heat)


def scored_box(lungs: NDArray[np.float32], as_published: bool) -> Box:
    return WHOLE if as_published else tuple(with_margin(lungs).tolist())


def film_logit(cells: NDArray[np.float32], as_published: bool) -> NDArray[np.float32]:
    return np.asarray(cells.mean() if as_published else np.log(np.exp(cells, dtype=float).mean()))


def scores_for(logits: NDArray[np.float32]) -> NDArray[np.float32]:
    scores: NDArray[np.float32] = np.rint(50 + _POINTS_A_LOGIT * logits).clip(0, 100)
    return scores


def _checked(bundle: Bundle, name: str, threads: int) -> LiteModel:
    content = bundle.file(name)
    try:
        model = LiteModel(content, threads)
        replay_reference(bundle, name, model)
    except (ValueError, RuntimeError) as error:
        raise SelfTestFailed(bundle, name, "does not load") from error
    return model
