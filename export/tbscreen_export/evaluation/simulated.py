"""A cohort of simulated slides of known grade, read without writing a file."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from itertools import cycle, islice

import numpy as np

from tbscreen.core.refusal import Refusal
from tbscreen.core.sequential import MOST_LENGTHS, Evidence, SafeRule
from tbscreen.simulate.optics import Optics
from tbscreen.simulate.render import render, scan_positions
from tbscreen.simulate.smear import Smear
from tbscreen.vision.detector import Detector
from tbscreen.vision.tally import Tally, tally
from tbscreen_export.box_metrics import ScoredField
from tbscreen_export.cascade.synthetic import log_uniform
from tbscreen_export.cohorts import CountedSlide
from tbscreen_export.evaluation.per_bacillus import LOWEST_SCORE, scored

# Bacilli per mm² for each grade at 200x. Half the slides are negative.
_RATES = {"scanty": (0.32, 3.18), "1+": (3.19, 31.8), "2+": (31.9, 318), "3+": (319, 640)}
_ORDER = [group for grade in ("1+", "scanty", "2+", "1+", "3+") for group in ("negative", grade)]
# Above the seeds that people type and that training uses.
_FIRST_SEED = 2**40


@dataclass(frozen=True, slots=True)
class SimulatedSlide:
    counted: CountedSlide
    scored: list[ScoredField]


def simulated_slides(
    detector: Detector, rules: Collection[SafeRule], slides: int, seed: int
) -> Iterator[SimulatedSlide]:
    for number, group in enumerate(islice(cycle(_ORDER), slides)):
        rng = np.random.default_rng([seed, number])
        smear = Smear(
            seed=_FIRST_SEED + int(rng.integers(2**40)),
            bacilli_per_mm2=log_uniform(rng, *_RATES[group]) if group in _RATES else 0.0,
            debris=log_uniform(rng, 0.5, 2),
            stain=log_uniform(rng, 0.75, 1.33),
            cells=log_uniform(rng, 0.5, 2),
        )
        optics = Optics(um_per_px=detector.um_per_px, exposure=log_uniform(rng, 0.8, 1.6))
        tallies, blurred, fields = _read(detector, rules, smear, optics, rng)
        counted = CountedSlide(f"simulated-{number + 1}", group, tallies, blurred)
        yield SimulatedSlide(counted, fields)


def _read(
    detector: Detector,
    rules: Collection[SafeRule],
    smear: Smear,
    optics: Optics,
    rng: np.random.Generator,
) -> tuple[list[Tally], list[int], list[ScoredField]]:
    """Read until every rule has decided, or as far as the station would."""
    smear_settings = detector.bundle.smear
    most_mm2 = MOST_LENGTHS * smear_settings.rule.scale.length_um2 / 1e6
    most_fields = int(most_mm2 * 1e6 / np.prod(optics.field_um)) + 1
    undecided = {rule: Evidence() for rule in rules}
    tallies: list[Tally] = []
    blurred_after, fields = [], []
    for x_um, y_um in islice(scan_positions(smear, optics), most_fields):
        view = render(smear, optics, x_um, y_um, defocus_um=rng.normal(0, 0.7))
        analysis = detector.analyse(view.frame, LOWEST_SCORE)
        fields.append(scored(analysis, view.boxes))
        if analysis.reason is Refusal.BLURRED:
            blurred_after.append(len(tallies))
        if not analysis.usable:
            continue
        counted = tuple(d for d in analysis.detections if d.score >= smear_settings.min_score)
        tallies.append(tally(replace(analysis, detections=counted), detector.um_per_px))
        after = ((rule, rule.after_field(seen, *tallies[-1])) for rule, seen in undecided.items())
        undecided = {rule: seen for rule, seen in after if not rule.is_decided(seen)}
        if not undecided:
            break
    return tallies, blurred_after, fields
