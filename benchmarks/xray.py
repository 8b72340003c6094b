"""X-ray reading against ResNet-50 in float32, each kind of file, and the X-ray commands.

Run as `python -m benchmarks.xray`. It needs the nets extra, to build the baseline.
"""

import io
import multiprocessing
import os
import statistics
import tempfile
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from pydicom import uid

from benchmarks.timing import timed
from tbscreen.station.home import Home
from tbscreen.xray.heat_map import as_jpeg, heat_picture
from tbscreen.xray.intake import Film, open_film, open_films
from tbscreen.xray.reader import XrayReader
from tbscreen_export.signing import write_bundle
from tests.xray.films import dicom, drawn_chest, encoded, lenient_bundle, twelve_bit

ROUNDS = 40
FILMS = 100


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
    for film in open_films(paths * 2):
        as_jpeg(heat_picture(reader.assess(film)))
    # getrusage would report the peak of the parent, which holds PyTorch.
    status = Path("/proc/self/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6


def model() -> None:
    reader = XrayReader(lenient_bundle()[0])
    film = Film(drawn_chest(shadow=True))
    ours, baseline = median_ms([lambda: reader.assess(film), resnet50()], ROUNDS)
    print(f"Gate, score and heat map: {ours:.1f} ms. ResNet-50, float32: {baseline:.1f} ms.")
    print(f"Times faster: {baseline / ours:.1f} (target: at least 4)")


def large_films(folder: Path) -> dict[str, Path]:
    """3000 x 3000, with noise in every pixel, which is what makes real films slow to decode."""
    small = twelve_bit(drawn_chest(side=1000, shadow=True))
    noise = np.random.default_rng(0).integers(0, 16, (3000, 3000), np.uint16)
    levels = np.kron(small, np.ones((3, 3), np.uint16)) + noise
    grey = ((levels + noise).clip(0, 4095) // 16).astype(np.uint8)
    contents = {
        "plain.dcm": dicom(levels, WindowCenter=2048, WindowWidth=4096),
        "lossless-jpeg.dcm": dicom(levels, syntax=uid.JPEGLosslessSV1),
        "jpeg-ls.dcm": dicom(levels, syntax=uid.JPEGLSLossless),
        "jpeg-2000.dcm": dicom(levels, syntax=uid.JPEG2000Lossless),
        "film.png": encoded(grey, compress_level=1),
        "film.jpg": encoded(grey, "JPEG"),
    }
    for name, content in contents.items():
        (folder / name).write_bytes(content)
    return {name: folder / name for name in contents}


def files(paths: dict[str, Path]) -> None:
    for name, path in paths.items():
        (opening,) = median_ms([partial(open_film, path)], 1)
        print(f"Opening {name}, 3000 x 3000: {opening:.0f} ms")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        peak = fresh.submit(peak_mb, list(paths.values())).result()
    print(f"Peak memory, reading those and drawing heat maps: {peak:.0f} MB (target: under 300)")


def copies(path: Path, folder: Path, count: int) -> Path:
    folder.mkdir(parents=True)
    for number in range(count):
        (folder / f"{number}{path.suffix}").hardlink_to(path)
    return folder


def commands(folder: Path, large: dict[str, Path]) -> None:
    lenient, _ = lenient_bundle(100)
    write_bundle(folder / "lenient.zip", lenient.manifest, lenient.files)
    Home.at(None).installed("xray").add(*lenient_bundle(100))
    for kind in ("normal", "tb"):
        (folder / f"{kind}.png").write_bytes(encoded(drawn_chest(side=512, shadow=kind == "tb")))
    timed("xray, 1 PNG of 512 x 512", "tbscreen", "xray", folder / "tb.png", repeats=3)
    timed("xray, 1 plain.dcm", "tbscreen", "xray", large["plain.dcm"], repeats=3)
    for name in ("plain.dcm", "lossless-jpeg.dcm"):
        for count in (5, 50):
            films = copies(large[name], folder / f"{count} {name}", count)
            timed(f"xray, {count} {name}", "tbscreen", "xray", films, "--json")
    for count in (FILMS, 10 * FILMS):
        films, what = folder / str(count), f"{count:,} PNG of 512 x 512"
        for kind in ("normal", "tb"):
            copies(folder / f"{kind}.png", films / kind, count // 2)
        timed(f"xray, {what}", "tbscreen", "xray", films, "--json")
        if count == FILMS:
            maps = ("--heat-maps", folder / "maps")
            timed(f"xray --heat-maps, {what}", "tbscreen", "xray", films, *maps)
        labelled = (films, "--bundle", folder / "lenient.zip")
        timed(f"xray evaluate, {what}", "tbscreen-export", "xray", "evaluate", *labelled)
        aim = ("--sensitivity", 0.95, "--out", folder / "site.zip")
        timed(f"xray threshold, {what}", "tbscreen-export", "xray", "threshold", *labelled, *aim)


def main() -> None:
    model()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        os.environ["TBSCREEN_DATA"] = str(folder / "station")
        os.environ["TBSCREEN_SIGNING_KEY"] = str(folder / "signing-key")
        large = large_films(folder)
        files(large)
        commands(folder, large)


if __name__ == "__main__":
    main()
