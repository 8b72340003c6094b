"""Fitting the cascade's two SVMs and the weights that join them."""

from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedGroupKFold
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from tbscreen.bundle.models import model_files
from tbscreen.core.errors import BadInput
from tbscreen.vision.cascade import FEATURE_MODEL, PIXEL_MODEL, CascadeSettings, score_terms
from tbscreen.vision.quality import WIDEST_UM
from tbscreen.vision.segmentation import Floats
from tbscreen_export.cascade.examples import Examples
from tbscreen_export.cascade.svm import ReducedSvm, as_onnx

FOLDS = 3
LEAST_PER_CLASS = 30
_FEATURE_SENSITIVITY = 0.995
_COMPONENTS = 40
_FALSE_ALARM_COST = 4  # of a miss: a slide holds thousands of specks and may hold one bacillus
_SURE_SCORE = 0.9
_TOLERANCE = 0.02  # float32 sums differ between processors, and margins span several units


@dataclass(frozen=True, slots=True)
class TrainedCascade:
    model: dict[str, Any]  # for Manifest.model
    files: dict[str, bytes]  # all but the model card
    held_out_scores: NDArray[np.float64]  # each example's, from SVMs that never saw its group


def fit_cascade(
    examples: Examples, weights: Floats | None = None, colour: bool = False, seed: int = 0
) -> TrainedCascade:
    """`colour` must be as it was for `describe`. `weights` default to 1."""
    labels = examples.is_bacillus
    weights = np.ones(len(examples), np.float32) if weights is None else weights.astype(np.float32)
    margins = np.empty((len(examples), 2), np.float32)
    for seen, unseen in _folds(examples):
        feature_svm, pixel_svm = _fit_svms(examples[seen], weights[seen], seed)
        margins[unseen, 0] = feature_svm.decision_function(examples.features[unseen])
        margins[unseen, 1] = pixel_svm.decision_function(examples.pixels[unseen])
    least = float(np.quantile(margins[labels, 0], 1 - _FEATURE_SENSITIVITY))
    terms = score_terms(examples.features, margins[:, 0], margins[:, 1])
    line = LogisticRegression().fit(terms, labels, weights)
    # Halving the logit keeps scores apart near 1, where the threshold lies.
    of_features, of_pixels, of_faintness = (line.coef_[0] / 2).tolist()
    settings = CascadeSettings(
        colour=colour,
        least_feature_margin=least,
        weights=(max(of_features, 0), max(of_pixels, 0), of_faintness),
        offset=float(line.intercept_[0] / 2),
        sure_score=_SURE_SCORE,
        widest_um=WIDEST_UM,
    )
    feature_svm, pixel_svm = _fit_svms(examples, weights, seed)
    # Blends of examples, so that the bundle carries no picture of a patient's slide.
    blend = np.random.default_rng(seed).integers(len(examples), size=(8, 4))
    files = {
        **_exported(FEATURE_MODEL, feature_svm, examples.features[blend].mean(axis=1)),
        **_exported(PIXEL_MODEL, pixel_svm, examples.pixels[blend].mean(axis=1)),
    }
    scores = settings.scores(terms) * (margins[:, 0] >= least)
    return TrainedCascade(msgspec.to_builtins(settings), files, scores)


def _folds(examples: Examples) -> list[tuple[NDArray[np.intp], NDArray[np.intp]]]:
    labels = examples.is_bacillus
    for side, name in ((True, "bacilli"), (False, "other objects")):
        groups = examples.groups[labels == side]
        if len(groups) < LEAST_PER_CLASS or len(set(groups)) < FOLDS:
            raise BadInput(
                f"Training needs {LEAST_PER_CLASS} {name} from {FOLDS} slides, and found "
                f"{len(groups)} from {len(set(groups))}. Add slides, and check the pixel size."
            )
    folds = list(StratifiedGroupKFold(FOLDS).split(labels, labels, examples.groups))
    if any(len(unseen) == 0 or len(set(labels[seen])) < 2 for seen, unseen in folds):
        raise BadInput("The slides are too unequal to hold some out for validation. Add slides.")
    return folds


def _fit_svms(examples: Examples, weights: Floats, seed: int) -> tuple[Pipeline, Pipeline]:
    labels = examples.is_bacillus
    weights = weights * np.where(labels, 0.6, 0.6 * _FALSE_ALARM_COST).astype(np.float32)
    scaler = StandardScaler().fit(examples.features)
    # A feature that grey frames leave constant differs only by rounding, which must stay small.
    scaler.scale_ = np.maximum(scaler.scale_, 1e-3)
    feature_svm = ReducedSvm(300, 0.01, 10, seed)
    feature_svm.fit(scaler.transform(examples.features), labels, weights)

    components = min(_COMPONENTS, len(examples) - 1)
    axes = PCA(components, svd_solver="covariance_eigh").fit(examples.pixels)
    # Halfway to whitening: fine detail counts for more, and noise does not take over.
    axes.components_ /= np.maximum(axes.explained_variance_[:, None], 1e-6) ** 0.25
    pixel_svm = ReducedSvm(700, 0.06, 10, seed).fit(
        axes.transform(examples.pixels), labels, weights
    )
    return make_pipeline(scaler, feature_svm), make_pipeline(axes, pixel_svm)


def _exported(name: str, svm: Pipeline, inputs: Floats) -> dict[str, bytes]:
    """The reference outputs come from scikit-learn, so loading also checks the export."""
    outputs = svm.decision_function(inputs)[:, None]
    return model_files(name, as_onnx(svm, inputs), inputs, outputs, _TOLERANCE)
