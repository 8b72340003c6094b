"""What every bacillus detector offers."""

from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from tbscreen.bundle.archive import Bundle
from tbscreen.core.refusal import Refusal

Frame = NDArray[Any]  # uint8 or uint16; (height, width) grey or (height, width, 3) BGR
Box = tuple[int, int, int, int]  # xmin, ymin, xmax, ymax in the frame's pixels


@dataclass(frozen=True, slots=True)
class Detection:
    """One bacillus. A clump gives several."""

    box: Box
    score: float  # 0 to 1


@dataclass(frozen=True, slots=True)
class FieldAnalysis:
    """One frame's verdict. A refused frame has no area and no detections."""

    reason: Refusal | None
    focus: float  # higher is sharper; given for refused frames too
    area_mm2: float = 0.0
    detections: tuple[Detection, ...] = ()  # best first
    # A coarse map over the whole frame, true where the area was counted.
    usable_map: NDArray[np.bool_] | None = field(default=None, repr=False, compare=False)
    fingerprint: bytes = field(default=b"", repr=False)  # for vision.repeats

    @property
    def usable(self) -> bool:
        return self.reason is None


class Detector(Protocol):
    bundle: Bundle
    um_per_px: float

    def analyse(self, frame: Frame, min_score: float | None = None) -> FieldAnalysis:
        """Run the quality gate and every stage. `min_score` defaults to the bundle's.

        Nothing is remembered between calls. Call from one thread at a time.
        """
