"""What `tbscreen-export adapt` does for a simulated microscope unlike the training ones.

python -m benchmarks.adaptation [SEED]

Adapting sees only the slides' labels. Both bundles are then measured on other slides, against the
simulator's true boxes.
"""

import os
import sys
import time
from dataclasses import replace
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from tbscreen.simulate.folder import write_slide
from tbscreen.simulate.optics import Optics
from tbscreen.simulate.render import render, scan_positions
from tbscreen.simulate.smear import Smear
from tbscreen.vision.loading import detector_for
from tbscreen_export.box_metrics import rank_detections
from tbscreen_export.evaluation.per_bacillus import LOWEST_SCORE, scored
from tbscreen_export.main import main
from tbscreen_export.signing import open_own_bundle

OPTICS = Optics(
    width=1600,
    height=1200,
    um_per_px=0.33,
    numerical_aperture=0.55,
    astigmatism_waves=0.2,
    background=30,
    tint=(0.2, 1, 0.5),
)


def slides(first_seed, count, positive):
    """Splinters are rod-like debris that the built-in detector has never seen."""
    for seed in range(first_seed, first_seed + count):
        rng = np.random.default_rng(seed)
        dirty = Smear(seed, debris=rng.uniform(1.5, 2.5), splinters_per_mm2=rng.uniform(10, 30))
        yield replace(dirty, bacilli_per_mm2=rng.uniform(20, 150) * positive)


def rankings(bundles, smears, fields):
    detectors = [detector_for(bundle, OPTICS.um_per_px) for bundle in bundles]
    places = (
        (smear, at) for smear in smears for at in islice(scan_positions(smear, OPTICS), fields)
    )
    results = [
        [scored(detector.analyse(field.frame, LOWEST_SCORE), field.boxes) for detector in detectors]
        for field in (render(smear, OPTICS, *at) for smear, at in places)
    ]
    return [rank_detections(column, "centre") for column in zip(*results, strict=True)]


def measure(folder, seed):
    for kind, first in (("negative", seed), ("positive", seed + 100)):
        for smear in slides(first, 6, kind == "positive"):
            sum(write_slide(folder / kind / str(smear.seed), smear, OPTICS, 10))
    started = time.process_time()
    sides = ["--positive", folder / "positive", "--negative", folder / "negative"]
    main(
        [str(word) for word in ("adapt", *sides, "--out", folder / "site.zip")],
        standalone_mode=False,
    )
    print(f"Adapting to 120 fields took {time.process_time() - started:.0f} CPU seconds.")

    bundles = open_own_bundle("auramine"), open_own_bundle(folder / "site.zip")
    found = rankings(bundles, slides(seed + 200, 10, True), 8)
    alarms = rankings(bundles, slides(seed + 300, 20, False), 10)
    print(
        f"Other slides: {found[0].bacilli} bacilli, and {alarms[0].area_mm2:.0f} mm² of negatives."
    )
    scores, sensitivity, _ = found[1].curve()
    equal = scores[np.argmax(sensitivity >= found[0].sensitivity(bundles[0].smear.min_score))]
    for name, which, score in (
        ("built-in", 0, bundles[0].smear.min_score),
        ("adapted", 1, bundles[1].smear.min_score),
        ("adapted, at equal sensitivity (target: half the false alarms)", 1, equal),
    ):
        print(
            f"  sensitivity {found[which].sensitivity(score):.3f}, "
            f"{alarms[which].false_alarms(score):4} false alarms: {name}"
        )


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        os.environ["TBSCREEN_SIGNING_KEY"] = str(Path(scratch) / "key")
        measure(Path(scratch), int(sys.argv[1]) if len(sys.argv) > 1 else 7000)
