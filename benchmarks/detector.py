"""The auramine detector's CPU time per field, quality gate included, on one thread.

python -m benchmarks.detector [PICTURE_OR_FOLDER...]

Pictures are taken to be 0.25 µm per pixel. Simulated fields are always timed too.
"""

import statistics
import time
from functools import partial
from pathlib import Path

import click

import tbscreen
from benchmarks.yardstick import cpu_ms, yardstick_ms
from tbscreen.cli.output import print_table
from tbscreen.core.folders import images_among
from tbscreen.simulate.optics import Optics
from tbscreen.simulate.render import render
from tbscreen.simulate.smear import Smear
from tbscreen.vision.images import read_frame

TARGET, GOAL, CELLSCOPE = 0.64, 0.32, 2.55


def simulated_fields():
    yield "simulated, negative", render(Smear(1), Optics()).frame
    yield "simulated, negative, colour", render(Smear(1), Optics(tint=(0.2, 1, 0.5))).frame
    yield "simulated, negative, 12 bits", render(Smear(1), Optics(bits=12)).frame
    for rate in (500, 2500, 5000, 10_000):
        field = render(Smear(1, rate), Optics())
        yield f"simulated, {len(field.boxes)} bacilli", field.frame


@click.command()
@click.argument("pictures", nargs=-1, type=click.Path(path_type=Path))
@click.option("--rounds", default=5, show_default=True)
def main(pictures, rounds):
    detector = tbscreen.load_detector("auramine", um_per_px=0.25, threads=1)
    real = [(f"{p.parent.name}/{p.name}", read_frame(p)) for p in images_among(pictures)]
    rows, ratios = [], []
    for name, frame in [*real, *simulated_fields()]:
        field = detector.analyse(frame)
        process, thread = time.process_time(), time.thread_time()
        # Taking turns with the yardstick lets both feel the same neighbours.
        pairs = [
            (cpu_ms(partial(detector.analyse, frame), 7), yardstick_ms(5)) for _ in range(rounds)
        ]
        ratios.append(statistics.median(ms / yardstick for ms, yardstick in pairs))
        ms = statistics.median(ms for ms, _ in pairs)
        # Over 1, a library's idle threads are spinning, and inflate the yardstick too.
        threads = (time.process_time() - process) / (time.thread_time() - thread)
        found = field.reason or len(field.detections)
        rows.append((name, found, f"{ms:.1f}", f"{ratios[-1]:.2f}", f"{threads:.1f}"))
    print_table(["field", "detections", "ms", "yardsticks", "threads busy"], rows)
    if real:
        mean, worst = statistics.mean(ratios[: len(real)]), max(ratios[: len(real)])
        print(f"Given fields: mean {mean:.2f}, worst {worst:.2f} yardsticks.")
    print(f"Target {TARGET} for a real field, goal {GOAL}. CellScope's C++ takes {CELLSCOPE}.")


if __name__ == "__main__":
    main()
