"""The cascade of Santiago-Mozos et al.: bright spots, outlines, then SVMs."""

import math
from collections.abc import Iterator
from typing import Annotated, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from tbscreen.bundle.archive import Bundle
from tbscreen.bundle.models import OnnxModel
from tbscreen.core.errors import BadInput
from tbscreen.core.refusal import Refusal
from tbscreen.vision.candidates import Preprocessor, Survey, bright_spots
from tbscreen.vision.clumps import ClumpSplitter
from tbscreen.vision.detector import Detection, FieldAnalysis, Frame
from tbscreen.vision.features import LOG_CONTRAST, Pose, aligned_pixels, invariant_features
from tbscreen.vision.quality import Lighting, assess_lighting, focus_of, refusal_of
from tbscreen.vision.repeats import fingerprint
from tbscreen.vision.ridges import ridge_features
from tbscreen.vision.segmentation import PATCH_UM, Floats, Indices, Objects, Spots, segment

Logits = NDArray[np.float64]
FEATURE_MODEL, PIXEL_MODEL, RIDGE_MODEL = "features.onnx", "pixels.onnx", "ridges.onnx"


class RidgeSettings(msgspec.Struct, frozen=True, kw_only=True):
    least_logit: float  # objects below this keep the first two SVMs' verdict
    weights: tuple[float, float]  # of that verdict's logit, and of the ridge SVM's margin
    offset: float

    def logits(self, before: Logits, margins: Floats) -> Logits:
        return np.asarray(self.weights[0] * before + self.weights[1] * margins + self.offset)


class CascadeSettings(msgspec.Struct, frozen=True, kw_only=True):
    colour: bool  # false: luminance stands for all three bands, whatever the camera
    least_feature_margin: float  # objects below this never reach the pixel SVM
    weights: tuple[float, float, float]  # of the score_terms
    offset: float
    sure_score: Annotated[
        float, msgspec.Meta(gt=0, lt=1)
    ]  # counts as half a bacillus in prior_gain
    widest_um: Annotated[float, msgspec.Meta(gt=0)]  # see quality.refusal_of
    ridges: RidgeSettings | None = None  # none: the paper's two SVMs alone

    def logits(self, terms: Floats) -> Logits:
        """The first two SVMs' verdict, given rows of `score_terms`."""
        return np.asarray(terms @ np.array(self.weights) + self.offset)


def scores_of(logits: Logits) -> NDArray[np.float64]:
    return np.asarray(1 / (1 + np.exp(-logits)))


def score_terms(features: Floats, feature_margins: Floats, pixel_margins: Floats) -> Floats:
    """The two margins, and the faintness: noise can give a faint speck any shape."""
    return np.column_stack([feature_margins, pixel_margins, np.exp(-features[:, LOG_CONTRAST])])


class _Judged(NamedTuple):
    objects: Objects
    pose: Pose
    chosen: Indices  # those that passed the feature SVM
    scores: NDArray[np.float64]


def prior_gain(scores: NDArray[np.float64], spots: int, sure_score: float) -> float:
    """How much likelier a spot is to be a bacillus in this field than in one with none.

    A doubtful rod or clump is debris on a clean slide and a bacillus among bacilli. The usual
    threshold suits one bacillus among 200 spots. A lone false alarm brings no others with it.
    """
    agreeing, against = (scores * (1 - sure_score)) ** 2, ((1 - scores) * sure_score) ** 2
    bacilli = float((agreeing / (agreeing + against)).sum())
    return min(1 + 200 * max(bacilli - 1, 0) / (spots - bacilli + 20), 400)


def outlined(survey: Survey, lighting: Lighting, colour: bool) -> Iterator[tuple[Objects, Spots]]:
    """The frame's objects, in batches."""
    return segment(survey, bright_spots(survey, lighting.lit, lighting.spread), colour)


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
        if self._settings.ridges:
            self._ridge_svm = OnnxModel(bundle, RIDGE_MODEL, threads)
        self._clumps = ClumpSplitter(bundle, threads)

    def analyse(self, frame: Frame, min_score: float | None = None) -> FieldAnalysis:
        frame = checked_frame(frame)
        if not is_searchable(frame, self.um_per_px):
            return FieldAnalysis(Refusal.TOO_SMALL, 0.0)
        survey = self._preprocessor.survey(frame)
        lighting = assess_lighting(survey)
        if lighting.reason:
            return FieldAnalysis(lighting.reason, focus_of(lighting, Spots.joined([])))
        # The gate counts at the bundle's threshold, so that `min_score` cannot change its verdict.
        usual = self.bundle.smear.min_score
        least = usual if min_score is None else min_score
        batches, seen = [], []
        for objects, spots in outlined(survey, lighting, self._settings.colour):
            seen.append(spots)
            if len(objects):
                batches.append(self._judge(objects))
        spots = Spots.joined(seen)
        found = self._detections(batches, len(spots.peaks), min(least, usual))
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

    def _judge(self, objects: Objects) -> _Judged:
        features, pose = invariant_features(objects)
        margins = self._feature_svm(features)[:, 0]
        chosen = np.flatnonzero(margins >= self._settings.least_feature_margin)
        if not len(chosen):
            return _Judged(objects, pose, chosen, np.empty(0))
        pixel_margins = self._pixel_svm(aligned_pixels(objects, pose, chosen))[:, 0]
        features = features[chosen]
        logits = self._settings.logits(score_terms(features, margins[chosen], pixel_margins))
        ridges = self._settings.ridges
        if ridges and len(likely := np.flatnonzero(logits >= ridges.least_logit)):
            rows = np.hstack([features[likely], ridge_features(objects, pose, chosen[likely])])
            logits[likely] = ridges.logits(logits[likely], self._ridge_svm(rows)[:, 0])
        return _Judged(objects, pose, chosen, scores_of(logits))

    def _detections(self, batches: list[_Judged], spots: int, min_score: float) -> list[Detection]:
        every_score = np.concatenate([np.empty(0), *(batch.scores for batch in batches)])
        # Bayes' rule; a score's odds are the square root of the true odds.
        gain = math.sqrt(prior_gain(every_score, spots, self._settings.sure_score))
        found: list[Detection] = []
        for objects, pose, chosen, alone in batches:
            scores = gain * alone / (gain * alone + (1 - alone))
            if len(passed := np.flatnonzero(scores >= min_score)):
                boxes, owners = self._clumps.bacilli(objects, pose, chosen[passed])
                found += map(Detection, map(tuple, boxes.tolist()), scores[passed[owners]].tolist())
        return found


def checked_frame(frame: Frame) -> Frame:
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
