"""Fitting the cascade's three SVMs and the weights that join them."""

from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedGroupKFold
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from tbscreen.core.errors import BadInput
from tbscreen.vision.cascade import (
    FEATURE_MODEL,
    PIXEL_MODEL,
    RIDGE_MODEL,
    CascadeSettings,
    Logits,
    RidgeSettings,
    score_terms,
    scores_of,
)
from tbscreen.vision.quality import WIDEST_UM
from tbscreen.vision.segmentation import Floats
from tbscreen_export.cascade.examples import Examples
from tbscreen_export.cascade.perceptron import fit_perceptron
from tbscreen_export.cascade.svm import ReducedSvm, svm_files

Labels = NDArray[np.bool_]
FOLDS = 3
LEAST_PER_CLASS = 30
_FEATURE_SENSITIVITY = 0.995
_FALSE_ALARM_COST = 4  # of a miss: a slide holds thousands of specks and may hold one bacillus
_SURE_SCORE = 0.9
_LEAST_LOGIT, _SURE_LOGIT = -1.0, 3.5
_PLENTY = 20_000  # of more bacilli than this, the ridge SVM needs only a sample of the sure ones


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
    costs = weights * np.where(labels, 0.6, 0.6 * _FALSE_ALARM_COST).astype(np.float32)
    folds = _folds(examples)
    margins = np.empty((3, len(examples)), np.float32)
    for seen, unseen in folds:
        feature_svm, pixel_svm = _fit_first_svms(examples[seen], costs[seen], seed)
        margins[0, unseen] = feature_svm.decision_function(examples.features[unseen])
        margins[1, unseen] = pixel_svm.decision_function(examples.pixels[unseen])
    terms = score_terms(examples.features, margins[0], margins[1])
    (of_features, of_pixels, of_faintness), offset = _joining(terms, labels, weights)
    settings = CascadeSettings(
        colour=colour,
        least_feature_margin=float(np.quantile(margins[0, labels], 1 - _FEATURE_SENSITIVITY)),
        weights=(max(of_features, 0), max(of_pixels, 0), of_faintness),
        offset=offset,
        sure_score=_SURE_SCORE,
        widest_um=WIDEST_UM,
    )
    logits = settings.logits(terms)

    rows = np.hstack([examples.features, examples.ridges])
    for seen, unseen in folds:
        ridge_svm = _fit_ridge_svm(rows[seen], labels[seen], costs[seen], logits[seen], seed)
        margins[2, unseen] = ridge_svm.decision_function(rows[unseen])
    hard = _hard(labels, logits)
    terms = np.column_stack([logits, margins[2]])
    (of_logit, of_ridges), offset = _joining(terms[hard], labels[hard], weights[hard])
    ridges = RidgeSettings(
        least_logit=_LEAST_LOGIT, weights=(max(of_logit, 0), max(of_ridges, 0)), offset=offset
    )

    feature_svm, pixel_svm = _fit_first_svms(examples, costs, seed)
    ridge_svm = _fit_ridge_svm(rows, labels, costs, logits, seed)
    # Blends of examples, so that the bundle carries no picture of a patient's slide.
    blend = np.random.default_rng(seed).integers(len(examples), size=(8, 4))
    files = {
        **svm_files(FEATURE_MODEL, feature_svm, examples.features[blend].mean(axis=1)),
        **svm_files(PIXEL_MODEL, pixel_svm, examples.pixels[blend].mean(axis=1)),
        **svm_files(RIDGE_MODEL, ridge_svm, rows[blend].mean(axis=1)),
    }
    logits = np.where(logits >= _LEAST_LOGIT, ridges.logits(logits, margins[2]), logits)
    scores = scores_of(logits) * (margins[0] >= settings.least_feature_margin)
    return TrainedCascade(msgspec.to_builtins(replace(settings, ridges=ridges)), files, scores)


def _joining(terms: Floats, labels: Labels, weights: Floats) -> tuple[list[float], float]:
    line = LogisticRegression().fit(terms, labels, weights)
    # Halving the logit keeps scores apart near 1, where the threshold lies.
    return (line.coef_[0] / 2).tolist(), float(line.intercept_[0] / 2)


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


def _fit_first_svms(examples: Examples, costs: Floats, seed: int) -> tuple[Pipeline, Pipeline]:
    labels = examples.is_bacillus
    scaler = _scaler(examples.features)
    feature_svm = ReducedSvm(300, 0.01, 10, seed)
    feature_svm.fit(scaler.transform(examples.features), labels, costs)
    axes = _axes(examples.pixels)
    pixel_svm = ReducedSvm(700, 0.06, 10, seed).fit(axes.transform(examples.pixels), labels, costs)
    return make_pipeline(scaler, feature_svm), make_pipeline(axes, pixel_svm)


def _fit_ridge_svm(
    rows: Floats, labels: Labels, costs: Floats, logits: Logits, seed: int
) -> Pipeline:
    """Its support vectors are spent where the first two SVMs are in doubt."""
    is_spare = labels & (logits > _SURE_LOGIT) & (np.arange(len(rows)) % 5 > 0)
    is_spare &= labels.sum() > _PLENTY
    kept = _hard(labels, logits) & ~is_spare
    scaler = _scaler(rows[kept])
    scaled = scaler.transform(rows[kept])
    axes = _telling_axes(scaled, labels[kept], seed)
    points = axes.transform(scaled)
    # The hinge is flat beyond the margin, so dearer false alarms keep the threshold inside it.
    costs = costs * np.where(labels, 1, 3).astype(np.float32)
    svm = ReducedSvm(1000, 0.35 / float(points.var(axis=0).sum()), 10, seed)
    return make_pipeline(scaler, axes, svm.fit(points, labels[kept], costs[kept]))


def _telling_axes(rows: Floats, labels: Labels, seed: int) -> TruncatedSVD:
    """The directions that a perceptron's first layer finds useful, each as long as it is useful."""
    first, second, _ = fit_perceptron((128, 64), 15, lambda _: (rows, labels), seed).coefs_
    axes = TruncatedSVD(56, algorithm="arpack", random_state=seed)
    axes.fit((first * np.linalg.norm(second, axis=1)).T)
    axes.components_ *= axes.singular_values_[:, None]
    return axes


def _hard(labels: Labels, logits: Logits) -> Labels:
    """The bacilli, and the third of the other objects that look most like them."""
    return np.asarray(labels | (logits >= np.quantile(logits[~labels], 2 / 3)))


def _scaler(rows: Floats) -> StandardScaler:
    scaler = StandardScaler().fit(rows)
    # A feature that grey frames leave constant differs only by rounding, which must stay small.
    scaler.scale_ = np.maximum(scaler.scale_, 1e-3)
    return scaler


def _axes(rows: Floats) -> PCA:
    axes = PCA(min(40, len(rows) - 1), svd_solver="covariance_eigh").fit(rows)
    # Halfway to whitening: fine detail counts for more, and noise does not take over.
    axes.components_ /= np.maximum(axes.explained_variance_[:, None], 1e-6) ** 0.25
    return axes
