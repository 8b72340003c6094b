"""Wall time and peak memory of the commands as users run them, on small and ten-fold inputs.

python -m benchmarks.commands
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2

import tbscreen
from tbscreen.core.folders import images_in
from tbscreen.station.home import Home
from tbscreen.station.screening import Screening
from tbscreen.vision.images import read_frame

PROGRAMS = Path(sys.executable).parent
MADRID = Path(__file__).parent.parent / "tests" / "data" / "madrid"
FIELDS = 300


def timed(title, program, *arguments, repeats=1, target=""):
    """Print and return the best wall time of a command."""
    runs = []
    for _ in range(repeats):
        started = time.perf_counter()
        # A child's peak memory starts from its parent's, so a small shell stands between them.
        with tempfile.NamedTemporaryFile("r") as peak:
            command = [sys.executable, "-S", "-c", _MEASURE, peak.name, PROGRAMS / program]
            subprocess.run([*command, *map(str, arguments)], check=True, capture_output=True)
            runs.append((time.perf_counter() - started, int(peak.read()) / 1024))
    seconds, megabytes = min(runs)
    print(f"{title:<52}{seconds:>7.2f} s{megabytes:>6.0f} MB  {target}", flush=True)
    return seconds


_MEASURE = """
import os, sys
_, status, usage = os.wait4(os.posix_spawn(sys.argv[2], sys.argv[2:], os.environ), 0)
open(sys.argv[1], "w").write(str(usage.ru_maxrss))
sys.exit(os.waitstatus_to_exitcode(status))
"""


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
        for program in ("tbscreen", "tbscreen-export", "tbscreen-lab"):
            timed(f"{program} --help", program, "--help", repeats=5, target="(target: under 0.2 s)")
        slides(folder)
        tables(folder)
        stores(folder)
        timed("demo", "tbscreen", "demo", "--out", folder / "demo")


if __name__ == "__main__":
    main()
