"""An RBF SVM on a fixed budget of support vectors, and its export as two matrix products."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import ModelProto
from skl2onnx import to_onnx, update_registered_converter
from skl2onnx.algebra import onnx_ops as ops
from skl2onnx.common.data_types import FloatTensorType
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import Ridge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.pipeline import Pipeline
from sklearn.svm import SVC

from tbscreen.bundle.models import model_files
from tbscreen.vision.segmentation import Floats

OPSET = 18
_TOLERANCE = 0.02  # float32 sums differ between processors, and margins span several units
_PILOT_ROWS = 5000
_NEWTON_STEPS = 12


class ReducedSvm(ClassifierMixin, BaseEstimator):
    """A reduced SVM (Lee and Mangasarian, 2001) with the squared hinge loss.

    An ordinary SVM on a sample proposes the support vectors, and their weights are then fitted
    to every example. So more examples cost the station nothing.
    """

    def __init__(self, vectors: int, gamma: float, c: float, seed: int = 0) -> None:
        self.vectors = vectors
        self.gamma = gamma
        self.c = c
        self.seed = seed

    def fit(self, rows: Floats, labels: NDArray[np.bool_], sample_weight: Floats) -> "ReducedSvm":
        rng = np.random.default_rng(self.seed)
        self.classes_ = np.array([False, True])
        pilot = np.concatenate(
            [rng.permutation(np.flatnonzero(labels == side))[: _PILOT_ROWS // 2] for side in (0, 1)]
        )
        machine = SVC(C=self.c, gamma=self.gamma).fit(rows[pilot], labels[pilot])
        basis = Nystroem(
            gamma=self.gamma,
            n_components=min(self.vectors, len(machine.support_)),
            random_state=self.seed,
        ).fit(machine.support_vectors_)
        self.support_vectors_ = basis.components_.astype(np.float32)
        kernel = rbf_kernel(rows, self.support_vectors_, self.gamma)
        whitening = basis.normalization_.T.astype(np.float32)
        signs = np.where(labels, 1, -1).astype(np.float32)
        # Newton's method: least squares on the examples inside the margin, until they settle.
        inside = np.zeros(len(rows), bool)
        inside[pilot] = True
        for _ in range(_NEWTON_STEPS):
            line = Ridge(1 / (2 * self.c), copy_X=False)
            line.fit(kernel[inside] @ whitening, signs[inside], sample_weight[inside])
            self.coef_, self.intercept_ = whitening @ line.coef_, float(line.intercept_)
            was_inside, inside = inside, signs * (kernel @ self.coef_ + self.intercept_) < 1
            if np.count_nonzero(inside != was_inside) <= inside.sum() // 200 or not inside.any():
                break
        return self

    def decision_function(self, rows: Floats) -> Floats:
        kernel = rbf_kernel(rows, self.support_vectors_, self.gamma)
        return np.asarray(kernel @ self.coef_ + self.intercept_, np.float32)


def svm_files(name: str, svm: Pipeline, inputs: Floats) -> dict[str, bytes]:
    """A model whose one output is the margin, shaped (rows, 1)."""
    graph = to_onnx(svm, inputs[:1], name="svm", target_opset=OPSET)
    return exported(name, graph, inputs, svm.decision_function(inputs)[:, None])


def exported(name: str, graph: ModelProto, inputs: Floats, outputs: Floats) -> dict[str, bytes]:
    """The bundle's files. `outputs` come from scikit-learn, so loading also checks the export."""
    # skl2onnx lists the operator sets in no fixed order, and the same seeds must give one file.
    graph.opset_import.sort(key=lambda opset: opset.domain)
    return model_files(name, graph.SerializeToString(), inputs, outputs, _TOLERANCE)


def _declare(scope: Any, model: ReducedSvm, inputs: Any, custom_parsers: Any = None) -> Any:
    operator = scope.declare_local_operator("ReducedSvm", model)
    operator.inputs = inputs
    operator.outputs.append(scope.declare_local_variable("margin", FloatTensorType()))
    return operator.outputs


def _shape(operator: Any) -> None:
    operator.outputs[0].type = FloatTensorType([None, 1])


def _convert(scope: Any, operator: Any, container: Any) -> None:
    """exp(-g |x - v|²) with the square multiplied out, which is far faster than SVMClassifier."""
    svm, rows, version = operator.raw_operator, operator.inputs[0], {"op_version": OPSET}
    gamma, vectors = np.float32(svm.gamma), svm.support_vectors_
    cross = ops.OnnxGemm(rows, 2 * gamma * vectors.T, -gamma * (vectors**2).sum(axis=1), **version)
    norms = ops.OnnxReduceSumSquare(rows, np.array([1]), **version)
    exponent = ops.OnnxSub(cross, ops.OnnxMul(norms, np.array([gamma]), **version), **version)
    weights, bias = svm.coef_[:, None].astype(np.float32), np.array([svm.intercept_], np.float32)
    kernel = ops.OnnxExp(exponent, **version)
    margin = ops.OnnxGemm(kernel, weights, bias, output_names=operator.outputs, **version)
    margin.add_to(scope, container)


update_registered_converter(ReducedSvm, "ReducedSvm", _shape, _convert, parser=_declare)
