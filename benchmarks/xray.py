"""Speed and memory of X-ray reading on one thread, against ResNet-50 in float32.

Run as `python -m benchmarks.xray`. It needs the nets extra, to build the baseline.
"""

import io
import multiprocessing
import statistics
import tempfile
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

from tbscreen.xray.heat_map import as_jpeg, heat_picture
from tbscreen.xray.intake import Film, open_film
from tbscreen.xray.reader import XrayReader
from tests.xray.films import dicom, drawn_chest, encoded, lenient_bundle, twelve_bit

ROUNDS = 40


def resnet50() -> Callable[[], object]:
    """Untrained weights take as long as trained ones."""
    import onnxruntime
    import torch

    from tbscreen_export.xray.networks import Mapper

    content, view = io.BytesIO(), torch.randn(1, 1, 224, 224)
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            Mapper("resnet50", 1).eval(), (view,), content, input_names=["view"], dynamo=False
        )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(content.getvalue(), options)
    return lambda: session.run(None, {"view": view.numpy()})


def median_ms(jobs: list[Callable[[], object]], rounds: int) -> list[float]:
    """The jobs take turns, so that a busy moment slows them all. Each is warmed before its turn."""
    times: list[list[float]] = [[] for _ in jobs]
    for _ in range(rounds):
        for job, taken in zip(jobs, times, strict=True):
            job()
            start = time.perf_counter()
            job()
            taken.append(1000 * (time.perf_counter() - start))
    return [statistics.median(taken) for taken in times]


def peak_mb(paths: list[Path]) -> float:
    reader = XrayReader(lenient_bundle()[0])
    for path in paths * 3:
        as_jpeg(heat_picture(reader.read(path)))
    # getrusage would report the peak of the parent, which holds PyTorch.
    status = Path("/proc/self/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6


def main() -> None:
    reader = XrayReader(lenient_bundle()[0])
    film = Film(drawn_chest(shadow=True))
    ours, baseline = median_ms([lambda: reader.assess(film), resnet50()], ROUNDS)
    print(f"Gate, score and heat map: {ours:.1f} ms. ResNet-50, float32: {baseline:.1f} ms.")
    print(f"Times faster: {baseline / ours:.1f} (target: at least 4)")

    large = np.kron(drawn_chest(side=1000, shadow=True), np.ones((3, 3), np.uint8))
    with tempfile.TemporaryDirectory() as folder:
        contents = {
            "dcm": dicom(twelve_bit(large)),
            "png": encoded(large),
            "jpg": encoded(large, "JPEG"),
        }
        paths = [Path(folder) / f"film.{suffix}" for suffix in contents]
        for path, content in zip(paths, contents.values(), strict=True):
            path.write_bytes(content)
            (opening,) = median_ms([partial(open_film, path)], 3)
            print(f"Opening a 3000 x 3000 {path.suffix} file: {opening:.0f} ms")
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            peak = fresh.submit(peak_mb, paths).result()
    print(f"Peak memory, reading those and drawing heat maps: {peak:.0f} MB (target: under 300)")


if __name__ == "__main__":
    main()
