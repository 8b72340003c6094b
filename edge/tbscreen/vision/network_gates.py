"""The two stains' quality gates, in the one form that the network detector asks for."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from tbscreen.core.refusal import Refusal
from tbscreen.vision.brightfield import BLOCK_PX, assess_brightfield
from tbscreen.vision.candidates import Preprocessor
from tbscreen.vision.cascade import outlined
from tbscreen.vision.detector import Frame
from tbscreen.vision.quality import WIDEST_UM, assess_lighting, focus_of, refusal_of
from tbscreen.vision.repeats import fingerprint, stain_fingerprint
from tbscreen.vision.segmentation import Spots


@dataclass(frozen=True, slots=True)
class Sight:
    """What a gate makes of a frame before it is searched."""

    reason: Refusal | None  # set when the frame is not worth searching
    verdict: Callable[[int], Refusal | None]  # from the number of bacilli then found
    focus: float
    lit: NDArray[np.bool_]
    usable: NDArray[np.bool_]
    area_mm2: float
    fingerprint: bytes
    shows_clumps: bool = False  # in true colours, which the rule for them needs


class Gate(Protocol):
    def inspect(self, frame: Frame, view: Frame) -> Sight:
        """`view` is `frame` at the network's pixel size."""


class BrightfieldGate:
    def __init__(self, view_um_per_px: float) -> None:
        self._block_mm2 = (BLOCK_PX * view_um_per_px) ** 2 / 1e6

    def inspect(self, frame: Frame, view: Frame) -> Sight:
        field = assess_brightfield(view)
        area_mm2 = int(field.usable.sum()) * self._block_mm2
        seen = b"" if field.reason else stain_fingerprint(view, field.lit)
        true_colours = field.doubt is not Refusal.SATURATED
        return Sight(
            field.reason,
            field.verdict,
            field.focus,
            field.lit,
            field.usable,
            area_mm2,
            seen,
            true_colours,
        )


class FluorescenceGate:
    def __init__(self, um_per_px: float) -> None:
        self._preprocessor = Preprocessor(um_per_px)

    def inspect(self, frame: Frame, view: Frame) -> Sight:
        survey = self._preprocessor.survey(frame)
        lighting = assess_lighting(survey)
        batches = [] if lighting.reason else [s for _, s in outlined(survey, lighting, False)]
        spots = Spots.joined(batches)
        return Sight(
            lighting.reason,
            lambda bacilli: refusal_of(lighting, spots, bacilli, WIDEST_UM),
            focus_of(lighting, spots),
            lighting.lit,
            lighting.usable,
            lighting.area_mm2,
            fingerprint(survey.overview, lighting.lit),
        )
