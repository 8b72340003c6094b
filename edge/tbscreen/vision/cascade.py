"""The cascade of Santiago-Mozos et al.: bright spots, outlines, then two SVMs."""

from collections.abc import Iterator
from typing import Annotated

import msgspec
import numpy as np
from numpy.typing import NDArray

from tbscreen.bundle.archive import Bundle
from tbscreen.bundle.models import OnnxModel
from tbscreen.core.errors import BadInput
from tbscreen.core.refusal import Refusal
from tbscreen.vision.candidates import Preprocessor, Survey, bright_spots
from tbscreen.vision.clumps import bacillus_boxes
from tbscreen.vision.detector import Detection, FieldAnalysis, Frame
from tbscreen.vision.features import aligned_pixels, invariant_features
from tbscreen.vision.quality import Lighting, assess_lighting, focus_of, refusal_of
from tbscreen.vision.repeats import fingerprint
from tbscreen.vision.segmentation import PATCH_UM, Floats, Objects, Spots, segment

FEATURE_MODEL, PIXEL_MODEL = "features.onnx", "pixels.onnx"
_BATCH = 256  # keeps a strip of patches within the processor's cache
_NO_SPOTS = Spots(*np.empty((3, 0), np.float32))


class CascadeSettings(msgspec.Struct, frozen=True, kw_only=True):
    colour: bool  # false: the green band stands for all three, whatever the camera
    least_feature_margin: float  # objects below this never reach the pixel SVM
    feature_weight: float
    pixel_weight: float
    offset: float
    widest_um: Annotated[float, msgspec.Meta(gt=0)]  # see quality.refusal_of

    def scores(self, feature_margins: Floats, pixel_margins: Floats) -> NDArray[np.float64]:
        """From 0 to 1, for objects that reached the pixel SVM."""
        logit = self.feature_weight * feature_margins + self.pixel_weight * pixel_margins
        return np.asarray(1 / (1 + np.exp(-(logit.astype(np.float64) + self.offset))))


def outlined(survey: Survey, lighting: Lighting, colour: bool) -> Iterator[tuple[Objects, Spots]]:
    """The frame's objects, in batches."""
    cells = bright_spots(survey, lighting.lit, lighting.spread)
    for start in range(0, len(cells), _BATCH):
        yield segment(survey, cells[start : start + _BATCH], colour)


def is_searchable(frame: Frame, um_per_px: float) -> bool:
    return bool(min(frame.shape[:2]) * um_per_px >= 1.2 * PATCH_UM)


class CascadeDetector:
    def __init__(self, bundle: Bundle, um_per_px: float, threads: int = 1) -> None:
        self.bundle = bundle
        self.um_per_px = um_per_px
        self._settings = bundle.model_settings(CascadeSettings)
        self._preprocessor = Preprocessor(um_per_px)
        self._feature_svm = OnnxModel(bundle, FEATURE_MODEL, threads)
        self._pixel_svm = OnnxModel(bundle, PIXEL_MODEL, threads)

    def analyse(self, frame: Frame, min_score: float | None = None) -> FieldAnalysis:
        frame = _checked(frame)
        if not is_searchable(frame, self.um_per_px):
            return FieldAnalysis(Refusal.TOO_SMALL, 0.0)
        survey = self._preprocessor.survey(frame)
        lighting = assess_lighting(survey)
        if lighting.reason:
            return FieldAnalysis(lighting.reason, focus_of(lighting, _NO_SPOTS))
        # The gate counts at the bundle's threshold, so that `min_score` cannot change its verdict.
        usual = self.bundle.smear.min_score
        least = usual if min_score is None else min_score
        found: list[Detection] = []
        batches = [_NO_SPOTS]
        for objects, spots in outlined(survey, lighting, self._settings.colour):
            batches.append(spots)
            found += self._classify(objects, min(least, usual))
        spots = Spots(*np.hstack([(s.peaks, s.contrast, s.widths_um) for s in batches]))
        focus = focus_of(lighting, spots)
        bacilli = sum(detection.score >= usual for detection in found)
        if reason := refusal_of(lighting, spots, bacilli, self._settings.widest_um):
            return FieldAnalysis(reason, focus)
        found.sort(key=lambda detection: -detection.score)
        return FieldAnalysis(
            None,
            focus,
            lighting.area_mm2,
            tuple(detection for detection in found if detection.score >= least),
            lighting.usable,
            fingerprint(survey.overview, lighting.lit),
        )

    def _classify(self, objects: Objects, min_score: float) -> list[Detection]:
        if not len(objects):
            return []
        features, pose = invariant_features(objects)
        margins = self._feature_svm(features)[:, 0]
        chosen = np.flatnonzero(margins >= self._settings.least_feature_margin)
        if not len(chosen):
            return []
        pixel_margins = self._pixel_svm(aligned_pixels(objects, pose, chosen))[:, 0]
        scores = self._settings.scores(margins[chosen], pixel_margins)
        passed = scores >= min_score
        boxes = bacillus_boxes(objects, pose, chosen[passed])
        return [
            Detection(box, score)
            for members, score in zip(boxes, scores[passed].tolist(), strict=True)
            for box in members
        ]


def _checked(frame: Frame) -> Frame:
    if frame.ndim == 3 and frame.shape[2] == 1:
        frame = frame[..., 0]
    if (
        frame.dtype not in (np.uint8, np.uint16)
        or frame.shape[2:] not in ((), (3,), (4,))
        or frame.ndim < 2
    ):
        raise BadInput(
            f"A frame of {frame.dtype} with shape {frame.shape} cannot be read. "
            "Give a grey or BGR array of uint8 or uint16."
        )
    return np.ascontiguousarray(frame)
