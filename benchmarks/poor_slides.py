"""Weak 1+ slides read out of focus or in poor light. None may end negative.

python -m benchmarks.poor_slides [--slides 1] [--frames 250]
"""

from collections import Counter
from itertools import islice

import click
import cv2

import tbscreen
from tbscreen.cli.output import print_table
from tbscreen.simulate.optics import Optics
from tbscreen.simulate.render import render, scan_positions
from tbscreen.simulate.smear import Smear
from tbscreen.vision.tally import tally

FIRST_SEED = 2**51
BACILLI_PER_MM2 = 4
DEBRIS = (0.5, 1, 2)
FAULTS = {
    "none": {},
    **{f"defocus {um} µm": {"defocus_um": um} for um in (-4, -3.5, 1.5, 2, 2.5, 2.75, 3, 4)},
    **{f"blur of {px} px": {"blur_px": px} for px in (1.25, 1.5, 2, 3, 6)},
    **{f"exposure {share}": {"exposure": share} for share in (0.35, 0.25, 0.15, 0.05)},
}


def read_slide(detector, smear, frames, defocus_um=0.0, blur_px=0, exposure=1.0):
    """The decision, and a count of frames, usable frames, their bacilli and their detections."""
    optics, rule, seen = Optics(exposure=exposure), detector.bundle.smear.rule, Counter()

    def tallies():
        for x_um, y_um in islice(scan_positions(smear, optics), frames):
            view = render(smear, optics, x_um, y_um, defocus_um)
            frame = cv2.GaussianBlur(view.frame, (0, 0), blur_px) if blur_px else view.frame
            field = detector.analyse(frame)
            seen["frames"] += 1
            if field.usable:
                seen.update(usable=1, bacilli=len(view.boxes), detections=len(field.detections))
                yield tally(field, optics.um_per_px)

    return rule.decision(rule.read(tallies())), seen


@click.command()
@click.option("--slides", default=1, show_default=True, help="For each fault.")
@click.option("--frames", default=250, show_default=True, help="The most to read of a slide.")
def main(slides, frames):
    detector, rows = tbscreen.load_detector("auramine"), []
    outcomes = ("positive", "inconclusive", "negative")
    for name, fault in FAULTS.items():
        total = Counter()
        for number in range(slides):
            smear = Smear(FIRST_SEED + number, BACILLI_PER_MM2, DEBRIS[number % len(DEBRIS)])
            decision, seen = read_slide(detector, smear, frames, **fault)
            total.update([str(decision)])
            total.update(seen)
        usable = f"{total['usable'] / total['frames']:.0%}"
        found = f"{total['detections']} of {total['bacilli']}"
        rows.append((name, usable, found, *(total[outcome] for outcome in outcomes)))
    print_table(["fault", "frames kept", "detections of bacilli", *outcomes], rows)


if __name__ == "__main__":
    main()
