"""The auramine detector on the public data, and on simulated slides by density of bacilli.

python -m benchmarks.detector_accuracy [$DATA] [--bacilli 500]
"""

from itertools import count
from pathlib import Path

import click
import numpy as np

import tbscreen
from tbscreen.cli.output import print_table
from tbscreen.core.folders import images_in
from tbscreen.core.tables import read_table
from tbscreen.simulate.optics import Optics
from tbscreen.simulate.render import render
from tbscreen.simulate.smear import Smear
from tbscreen.vision.images import read_frame
from tbscreen_export.box_metrics import rank_detections
from tbscreen_export.evaluation.per_bacillus import scored
from tests.vision.copies import COPIES

FIRST_SEED = 2**50  # used neither in training nor in tuning
CROPS_UM_PER_PX = 0.33  # not recorded; a 6.5 µm sensor at 20x


def by_density(bacilli):
    detector, rows = tbscreen.load_detector("auramine"), []
    for rate in (3, 10, 30, 100, 300, 1000):
        fields, seeds = [], count(FIRST_SEED + rate * 10**6)
        while sum(len(field.truth) for field in fields) < bacilli:
            view = render(Smear(next(seeds), rate), Optics())
            fields.append(scored(detector.analyse(view.frame), view.boxes))
        ranking = rank_detections(fields, "centre")
        rows.append(
            (rate, ranking.bacilli, f"{ranking.sensitivity():.1%}", f"{ranking.precision():.1%}")
        )
    print_table(["simulated bacilli per mm²", "bacilli", "sensitivity", "precision"], rows)


def verdict(frame, um_per_px):
    field = tbscreen.load_detector("auramine", um_per_px).analyse(frame)
    return str(field.reason or len(field.detections))


def real_fields(data):
    folders = [data / "smear-auramine" / f"{kind}-slide" for kind in ("negative", "positive")]
    paths = [path for folder in folders for path in images_in(folder)]
    frames = [read_frame(path) for path in paths]
    rows = [(name, *(verdict(*copy(frame)) for frame in frames)) for name, copy in COPIES.items()]
    print_table(["copy", *(f"{path.parent.name[:3]} {path.stem}" for path in paths)], rows)
    for kind, um_per_px in (("content", 0.5), ("empty", 0.5), ("boundary", 0.5), ("focus", 0.25)):
        pictures = images_in(data / "field-quality" / kind)
        print(f"{kind}: {', '.join(verdict(read_frame(path), um_per_px) for path in pictures)}")


def real_crops(data):
    """Each crop is a frame of its own, so no bacillus is helped by others in its field."""
    detector, tally = tbscreen.load_detector("auramine", CROPS_UM_PER_PX), {}
    folder = data / "smear-auramine"
    for row in read_table(folder / "crops.csv", ("file", "tile", "label")):
        field = detector.analyse(read_frame(folder / "crops" / row.text("file")))
        outcome = np.array([1, bool(field.detections), not field.usable])
        for key in ((row.text("tile"), row.text("label")), ("all", row.text("label"))):
            tally[key] = tally.get(key, 0) + outcome
    rows = [(*key, *counts) for key, counts in sorted(tally.items())]
    print_table(["tile", "label", "crops", "with a detection", "refused"], rows)


@click.command()
@click.argument("data", required=False, type=click.Path(path_type=Path))
@click.option("--bacilli", default=500, show_default=True, help="At each density.")
def main(data, bacilli):
    if data:
        real_fields(data)
        real_crops(data)
    by_density(bacilli)


if __name__ == "__main__":
    main()
