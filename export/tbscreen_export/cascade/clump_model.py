"""Teaching the perceptron that splits clumps, from simulated fields."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from skl2onnx.algebra import onnx_ops as ops
from sklearn.neural_network import MLPClassifier

from tbscreen.vision.clumps import CLUMP_MODEL, MOST_RODS, PLACES, VIEW, clump_inputs
from tbscreen.vision.features import LOG_ELONGATION
from tbscreen_export.cascade.examples import Candidates, marked_objects
from tbscreen_export.cascade.perceptron import Lesson, fit_perceptron
from tbscreen_export.cascade.svm import OPSET, exported

_REACH_PX = 18  # a rod further than this from every object belongs to none
_NEAR_PX = 2.3
_HIDDEN = (128, 128)
_EPOCHS = 48
_MIRRORS = [(1, 1), (1, -1), (-1, 1), (-1, -1)]


@dataclass(frozen=True, slots=True)
class Clumps:
    views: NDArray[np.uint8]
    rods: NDArray[np.complex64]  # (objects, MOST_RODS): centres within the view, then NaN


def clumps_in(candidates: Candidates, truth: ArrayLike) -> Clumps:
    """Each marked rod belongs to the nearest object. Every second lone rod is left out.

    Some long debris stands for a lone rod, since real rods can be broader than simulated ones.
    """
    boxes = np.asarray(truth, np.float32).reshape(-1, 4)
    is_marked, is_clear = marked_objects(candidates, boxes)
    kept = np.flatnonzero(is_marked)
    rods = np.full((len(kept), MOST_RODS), np.nan, np.complex64)
    counts = np.zeros(len(kept), int)
    if len(kept):
        centres = (boxes[:, :2] + boxes[:, 2:]) @ np.array([0.5, 0.5j])
        for offsets in (centres[:, None] - candidates.centres[kept]) / candidates.axes[kept]:
            nearest = np.abs(offsets).argmin()
            if abs(offsets[nearest]) < _REACH_PX and counts[nearest] < MOST_RODS:
                rods[nearest, counts[nearest]] = offsets[nearest]
                counts[nearest] += 1
    wanted = counts > np.arange(len(kept)) % 2
    debris = np.flatnonzero(is_clear & (candidates.features[:, LOG_ELONGATION] > np.log(1.7)))[::2]
    centred = np.full((len(debris), MOST_RODS), np.nan, np.complex64)
    centred[:, 0] = 0
    views = candidates.views[np.concatenate([kept[wanted], debris])]
    return Clumps(views, np.vstack([rods[wanted], centred]))


def fit_clump_model(fields: Sequence[Clumps]) -> dict[str, bytes]:
    """The model's files for a bundle."""
    views = np.vstack([field.views for field in fields]).reshape(-1, *VIEW.shape)
    rods = np.vstack([field.rods for field in fields])

    def mirrored(epoch: int) -> Lesson:
        inputs, targets = [], []
        for part, (down, along) in enumerate(np.roll(_MIRRORS, epoch, axis=0)):
            own = rods[part :: len(_MIRRORS)]
            seen = views[part :: len(_MIRRORS), ::down, ::along]
            inputs.append(clump_inputs(seen.reshape(len(own), -1)))
            targets.append(_targets(along * own.real + 1j * down * own.imag))
        return np.vstack(inputs), np.vstack(targets)

    perceptron = fit_perceptron(_HIDDEN, _EPOCHS, mirrored)
    known = clump_inputs(views[:4].reshape(4, -1))
    graph = _layers(perceptron).to_onnx({"views": known}, target_opset=OPSET)
    return exported(CLUMP_MODEL, graph, known, perceptron.predict_proba(known))


def _targets(rods: NDArray[np.complex64]) -> NDArray[np.bool_]:
    is_near = np.any([np.abs(rod[:, None] - PLACES) < _NEAR_PX for rod in rods.T], axis=0)
    return np.hstack([is_near, np.isfinite(rods[:, 1:])])


def _layers(perceptron: MLPClassifier) -> Any:
    """skl2onnx's own converter gives labels first, and the station reads one output."""
    node: Any = "views"
    activations = [ops.OnnxRelu] * len(_HIDDEN) + [ops.OnnxSigmoid]
    for weights, biases, activation in zip(
        perceptron.coefs_, perceptron.intercepts_, activations, strict=True
    ):
        node = activation(ops.OnnxGemm(node, weights, biases, op_version=OPSET), op_version=OPSET)
    return ops.OnnxIdentity(node, output_names=["chances"], op_version=OPSET)
