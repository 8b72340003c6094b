"""Running a bundle's models, each checked against its reference inputs when it loads."""

import io
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tbscreen.bundle.archive import Bundle, BundleError


class SelfTestFailed(BundleError):
    code = "bundle-self-test"

    def __init__(self, bundle: Bundle, model: str, cause: str) -> None:
        super().__init__(
            f"{model} in the bundle {bundle.name} {cause} on this machine. "
            "Reinstall tbscreen, or go back to the previous bundle."
        )


def model_files(
    model: str, content: bytes, inputs: NDArray[Any], outputs: NDArray[Any], tolerance: float
) -> dict[str, bytes]:
    """The bundle's files for one model: itself, and inputs with the outputs it must give."""
    reference = io.BytesIO()
    np.savez(reference, inputs=inputs, outputs=outputs, tolerance=tolerance)
    return {model: content, f"{model}.reference.npz": reference.getvalue()}


def replay_reference(
    bundle: Bundle, model: str, run: Callable[[NDArray[Any]], NDArray[Any]]
) -> None:
    with np.load(io.BytesIO(bundle.file(f"{model}.reference.npz")), allow_pickle=False) as known:
        outputs, expected, tolerance = run(known["inputs"]), known["outputs"], known["tolerance"]
    if outputs.shape != expected.shape or not np.allclose(outputs, expected, 0, float(tolerance)):
        raise SelfTestFailed(bundle, model, "does not give its reference scores")


class OnnxModel:
    """A model with one input and one output, run by onnxruntime."""

    def __init__(self, bundle: Bundle, model: str, threads: int = 1) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 4
        # Spinning workers would take the cores that capture and decoding need.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        content = bundle.file(model)
        try:
            self._session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
        except Exception as error:  # onnxruntime's errors share no narrower base class
            raise SelfTestFailed(bundle, model, "does not load") from error
        self._input = self._session.get_inputs()[0].name
        replay_reference(bundle, model, self)

    def __call__(self, inputs: NDArray[Any]) -> NDArray[np.float32]:
        outputs: NDArray[np.float32] = self._session.run(None, {self._input: inputs})[0]
        return outputs
