"""Running an int8 TFLite model with LiteRT."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from numpy.typing import NDArray


class LiteModel:
    """Takes one grey view and gives maps (height, width, outputs). For one thread at a time."""

    def __init__(self, content: bytes, threads: int = 1) -> None:
        self._interpreter = Interpreter(model_content=content, num_threads=threads)
        with _silenced():
            self._interpreter.allocate_tensors()
        (self._input,) = self._interpreter.get_input_details()
        (self._output,) = self._interpreter.get_output_details()

    def __call__(self, view: NDArray[np.float32]) -> NDArray[np.float32]:
        scale, zero = self._input["quantization"]
        levels = np.rint(view / np.float32(scale) + zero).clip(-128, 127).astype(np.int8)
        self._interpreter.set_tensor(self._input["index"], levels[None, :, :, None])
        self._interpreter.invoke()
        scale, zero = self._output["quantization"]
        maps: NDArray[np.int8] = self._interpreter.get_tensor(self._output["index"])[0]
        return (maps.astype(np.float32) - np.float32(zero)) * np.float32(scale)


@contextmanager
def _silenced() -> Iterator[None]:
    """LiteRT announces its delegate on standard error from C++, and has no setting to stop it."""
    original = os.dup(2)
    try:
        with Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        os.dup2(original, 2)
        os.close(original)
