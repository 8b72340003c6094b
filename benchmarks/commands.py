"""Wall time and peak memory of the commands as users run them, on small and ten-fold inputs.

python -m benchmarks.commands
"""

import os
import tempfile
import time
from functools import partial
from pathlib import Path

import cv2
import numpy as np

import tbscreen
from benchmarks.timing import timed
from benchmarks.yardstick import cpu_ms
from tbscreen.bundle.trust import BUILTIN_FOLDER, open_bundle
from tbscreen.core.folders import images_in
from tbscreen.station.home import Home
from tbscreen.station.screening import Screening
from tbscreen.vision.images import read_frame

MADRID = Path(__file__).parent.parent / "tests" / "data" / "madrid"
FIELDS = 300


def floor_s(paths):
    """Decoding, by the faster of OpenCV and our reader, and then analysing, on one thread."""
    detector, total = tbscreen.load_detector(), 0.0
    for path in paths:
        marks = [time.perf_counter()]
        cv2.imread(str(path), cv2.IMREAD_UNCHANGED)
        marks.append(time.perf_counter())
        frame = read_frame(path)
        marks.append(time.perf_counter())
        detector.analyse(frame)
        total += min(marks[1] - marks[0], marks[2] - marks[1]) + time.perf_counter() - marks[2]
    return total


def slides(folder):
    for rate, fields in ((0, FIELDS // 10), (0, FIELDS), (300, FIELDS // 10)):
        slide, what = folder / f"{rate}-{fields}", f"{fields} fields, {rate} bacilli per mm²"
        drawing = ("--fields", fields, "--bacilli-per-mm2", rate, "--seed", 31_415)
        timed(f"simulate, {what}", "tbscreen-export", "simulate", slide, *drawing)
        timed(f"detect, {what}", "tbscreen", "detect", slide, "--json")
        screen = ("screen", slide, "--specimen", "s", "--every-field")
        seconds = timed(f"screen, {what}", "tbscreen", *screen, target="(target: under 300 MB)")
        paths = images_in(slide)
        sample = paths[:: max(1, fields // 30)]
        ratio = seconds / (floor_s(sample) * len(paths) / len(sample))
        print(f"  {ratio:.2f} times decoding plus detection (target: at most 1.5)")
    timed("detect, 1 field", "tbscreen", "detect", paths[0], repeats=3)


def decoding(folder):
    grey = read_frame(images_in(folder / f"0-{FIELDS}")[0])
    frames = {"grey": grey, "colour": np.dstack([grey // 3, grey, grey // 2])}
    formats = {
        "PNG": (".png", []),
        "LZW TIFF": (".tif", [cv2.IMWRITE_TIFF_COMPRESSION, 5]),
        "plain TIFF": (".tif", [cv2.IMWRITE_TIFF_COMPRESSION, 1]),
        "JPEG": (".jpg", []),
    }
    for kind, frame in frames.items():
        for name, (suffix, options) in formats.items():
            path = folder / f"field{suffix}"
            cv2.imwrite(str(path), frame, options)
            ours = cpu_ms(partial(read_frame, path), 5)
            theirs = cpu_ms(partial(cv2.imread, str(path), cv2.IMREAD_UNCHANGED), 5)
            print(f"Decoding a {kind} {name} field: {ours:.1f} ms, {ours / theirs:.2f} of OpenCV's")


def start_up():
    for name in ("auramine", "zn"):
        code = f"import tbscreen; tbscreen.load_detector({name!r})"
        timed(f"Python, to load_detector({name!r})", "python", "-c", code, repeats=3)
        print(f"  {cpu_ms(partial(tbscreen.load_detector, name), 5):.0f} ms to load it again")


def bundles():
    """The X-ray bundle is sixty times the size of the auramine one."""
    timed("key", "tbscreen-export", "key", repeats=3)
    timed("trust", "tbscreen", "trust", open_bundle("zn").signer, repeats=3)
    for name, role in (("auramine", []), ("xray", ["--xray"])):
        path = BUILTIN_FOLDER / f"{name}.zip"
        timed(f"bundle show, {name}", "tbscreen", "bundle", "show", path, repeats=3)
        timed(f"bundle install, {name}", "tbscreen", "bundle", "install", path, repeats=3)
        timed(f"bundle roll-back, {name}", "tbscreen", "bundle", "roll-back", *role)


def tables(folder):
    for subjects in (100, 1000):
        table = folder / "counts.csv"
        rows = (
            f"{subject},{1376 + subject},{int(field * subject % 211 == 7)}\n"
            for subject in range(subjects)
            for field in range(FIELDS)
        )
        table.write_text("subject,patches,bacilli\n" + "".join(rows))
        timed(f"decide, {subjects * FIELDS:,} rows", "tbscreen", "decide", table)
    timed("decide, the Madrid table", "tbscreen", "decide", MADRID / "test-subjects.csv", repeats=3)
    timed("calibrate", "tbscreen-export", "calibrate", MADRID / "training-subjects.csv", repeats=2)
    counts = ("--counts", MADRID / "test-subjects.csv", "--out", folder / "report.html")
    timed("evaluate, the Madrid table", "tbscreen-export", "evaluate", *counts)


def stores(folder):
    detector = tbscreen.load_detector()
    frame = read_frame(images_in(folder / f"0-{FIELDS}")[0])
    analysis = detector.analyse(frame)
    for count in (100, 1000):
        home = Home(folder / f"store-{count}")
        with home.open_store() as store, store.transaction():
            for number in range(count):
                screening = Screening.start(store, detector, f"s{number}")
                while not screening.complete:
                    screening.add_analysis(frame, analysis, "benchmark")
                screening.finish()
        for command in ("results", "verify"):
            timed(f"{command}, {count:,} slides", "tbscreen", command, "--data", home.folder)


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        os.environ["TBSCREEN_DATA"] = str(folder / "station")
        os.environ["TBSCREEN_SIGNING_KEY"] = str(folder / "signing-key")
        for program in ("tbscreen", "tbscreen-export", "tbscreen-lab"):
            timed(f"{program} --help", program, "--help", repeats=5, target="(target: under 0.2 s)")
        start_up()
        bundles()
        slides(folder)
        decoding(folder)
        tables(folder)
        stores(folder)
        timed("demo", "tbscreen", "demo", "--out", folder / "demo")


if __name__ == "__main__":
    main()
