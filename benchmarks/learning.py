"""The CPU time and memory of calibrate, train and adapt, at one size and at ten times it.

python -m benchmarks.learning [STAIN [FIELDS_PER_SLIDE]]

The slides are drawn. A network is fitted for only a few steps, whose cost the data does not change.
"""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

from tbscreen.simulate.folder import write_slide
from tbscreen.simulate.optics import Optics
from tbscreen.simulate.smear import Smear
from tests.learning.drawn import write_zn_slide

SLIDES = 6
OPTICS = Optics(width=800, height=600, um_per_px=0.33)
PROGRAM = sys.executable, "-c", "from tbscreen_export.main import main; main()"


def write_site(folder, stain, fields):
    for seed in range(SLIDES):
        slide, positive = folder / ("neg", "pos")[seed % 2] / str(seed), seed % 2
        if stain == "zn":
            write_zn_slide(slide, seed, fields, rods=(6 + seed) * positive, specks=1 + seed // 2)
        else:
            smear = Smear(seed, (300 + 50 * seed) * positive, splinters_per_mm2=100 + 20 * seed)
            sum(write_slide(slide, smear, OPTICS, fields))
    rows = (f"{n},{n % 2},400000,{n % 7 + 90 * (n % 2) * (n % 5)}\n" for n in range(1000 * fields))
    (folder / "cohort.csv").write_text("subject,culture,patches,bacilli\n" + "".join(rows))


def commands(folder, stain):
    sides = "--positive", folder / "pos", "--negative", folder / "neg", "--bundle", stain
    steps = ("--steps", 3) * (stain == "zn")
    start = ("--start-from", "zn") * (stain == "zn")
    return {
        "calibrate, table": ("calibrate", folder / "cohort.csv", "--shared-shape"),
        "calibrate, folders": ("calibrate", *sides, "--shared-shape"),
        "train": ("train", folder / "pos", "--stain", stain, *start, *steps),
        "adapt": ("adapt", *sides, *steps),
    }


def cost(*words):
    """CPU seconds, and the most megabytes held."""
    with TemporaryFile("w+") as output:
        child = subprocess.Popen([*PROGRAM, *map(str, words)], stdout=output, stderr=output)
        _, child.returncode, usage = os.wait4(child.pid, 0)
        output.seek(0)
        said = output.read()
    # So short a fit may not pass adapt's comparison, which comes after all the reading.
    if child.returncode and "no bundle was written" not in said:
        sys.exit(said)
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def measure(scratch, stain, fields):
    costs = {}
    for count in (fields, 10 * fields):
        folder = scratch / str(count)
        write_site(folder, stain, count)
        for name, words in commands(folder, stain).items():
            costs.setdefault(name, []).append(cost(*words, "--out", folder / "site.zip"))
    print(
        f"{SLIDES} {stain} slides of {fields} fields, then of {10 * fields} (target: at most 10x)"
    )
    for name, ((seconds, held), (more_seconds, more_held)) in costs.items():
        print(
            f"  {name:20} {seconds:5.1f} to {more_seconds:5.1f} s ({more_seconds / seconds:.1f}x), "
            f"{held:5.0f} to {more_held:5.0f} MB ({more_held / held:.1f}x)"
        )


if __name__ == "__main__":
    with TemporaryDirectory() as place:
        os.environ |= {"TBSCREEN_SIGNING_KEY": f"{place}/key", "OMP_NUM_THREADS": "1"}
        measure(
            Path(place),
            sys.argv[1] if len(sys.argv) > 1 else "zn",
            int(sys.argv[2]) if len(sys.argv) > 2 else 6,
        )
