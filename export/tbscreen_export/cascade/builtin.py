"""The built-in auramine bundle, made from seeds alone."""

import dataclasses
from collections.abc import Iterator
from importlib.resources import files
from itertools import islice

import numpy as np
from msgspec.structs import replace

from tbscreen.bundle.manifest import MODEL_CARD, Manifest, SmearSettings
from tbscreen.cli.output import with_progress
from tbscreen.core.grading import SCALES
from tbscreen.core.posterior import patches_in
from tbscreen.core.sequential import MADRID_CALIBRATION
from tbscreen.simulate.optics import Optics
from tbscreen.simulate.render import render, scan_positions
from tbscreen.simulate.smear import Smear
from tbscreen.vision.detector import Detector
from tbscreen.vision.loading import detector_for
from tbscreen_export.calibration import Subject, fit_cohort
from tbscreen_export.cascade.clump_model import clumps_in, fit_clump_model
from tbscreen_export.cascade.examples import from_boxed_field, joined
from tbscreen_export.cascade.fitting import fit_cascade
from tbscreen_export.cascade.synthetic import TRAINING_SEEDS, log_uniform, simulated_fields
from tbscreen_export.cohorts import CountedSlide, count_frames
from tbscreen_export.recalibration import describe
from tbscreen_export.signing import sign_in_memory

_SCALE = "who-fm-200x"
_TRAINING_FIELDS, _THRESHOLD_FIELDS, _COHORT_SLIDES = 700, 1500, 30
_THRESHOLD_DEBRIS = 6  # each field then stands for six ordinary ones
# Under the paper's 0.024, so that chance seldom puts another 1,000 mm² above that.
_FALSE_ALARMS_PER_MM2 = 0.018
_FIELDS_PER_LENGTH = 50
_ENOUGH_HITS = 60
_OPTICS = Optics()


def build_auramine(effort: float = 1.0) -> tuple[Manifest, dict[str, bytes]]:
    """`effort` scales the number of simulated fields and slides."""
    fields, slides = (
        max(3, round(_TRAINING_FIELDS * effort)),
        max(3, round(_COHORT_SLIDES * effort)),
    )
    parts, clumps = [], []
    for candidates, truth, name in with_progress(
        simulated_fields(fields), "Training fields", fields
    ):
        parts.append(from_boxed_field(candidates, truth, name))
        clumps.append(clumps_in(candidates, truth))
    examples = joined(parts)
    trained = fit_cascade(examples)
    models = {**trained.files, **fit_clump_model(clumps)}
    smear = SmearSettings(
        stain="auramine",
        um_per_px=_OPTICS.um_per_px,
        frame_px=(_OPTICS.width, _OPTICS.height),
        min_score=0.5,
        scale=_SCALE,
        calibration=MADRID_CALIBRATION,
    )

    def manifest(smear: SmearSettings) -> Manifest:
        return Manifest(name="auramine", kind="cascade", smear=smear, model=trained.model)

    def detector(smear: SmearSettings) -> Detector:
        return detector_for(sign_in_memory(manifest(smear), {**models, MODEL_CARD: b""}))

    smear = replace(smear, min_score=_threshold(detector(smear), round(_THRESHOLD_FIELDS * effort)))
    cohort = list(with_progress(_cohort(detector(smear), slides), "Cohort", 2 * slides))
    calibration = fit_cohort(cohort, SCALES[_SCALE], "built-in", shared_shape=True)
    # These betas would pass a scanty slide's few bacilli as dirt, so a negative must be cleaner.
    least = calibration.log_odds_nano(1, patches_in(SCALES[_SCALE].length_um2))
    calibration = dataclasses.replace(
        calibration, negative_at_nano=least, least_negative_nano=least
    )
    card = (files(__package__) / "auramine_card.md").read_text(encoding="utf-8")
    card = card.format(
        fields=fields,
        objects=len(examples),
        bacilli=examples.is_bacillus.sum(),
        min_score=smear.min_score,
        false_alarms=_FALSE_ALARMS_PER_MM2,
        slides=slides,
        betas=describe(calibration),
    )
    smear = replace(smear, calibration=calibration)
    return manifest(smear), {**models, MODEL_CARD: card.encode()}


def _threshold(detector: Detector, fields: int) -> float:
    """The score that gives the wanted false alarms on negative slides that training never saw."""
    scores, area_mm2 = [detector.bundle.smear.min_score], 0.0
    for number in with_progress(range(fields), "Negative fields", fields):
        rng = np.random.default_rng([1, number, 1])
        smear = Smear(_seed(rng), debris=_THRESHOLD_DEBRIS, cells=log_uniform(rng, 0.5, 2))
        # Each new exposure would cost a new set of point-spread functions.
        optics = Optics(exposure=(0.8, 1.1, 1.5)[3 * number // fields])
        field = detector.analyse(render(smear, optics, defocus_um=rng.normal(0, 0.7)).frame)
        scores += [detection.score for detection in field.detections]
        area_mm2 += field.area_mm2 * _THRESHOLD_DEBRIS
    allowed = min(int(_FALSE_ALARMS_PER_MM2 * area_mm2), len(scores) - 1)
    return round(sorted(scores, reverse=True)[allowed], 3)


def _cohort(detector: Detector, slides: int) -> Iterator[Subject]:
    """Negative and positive slides, most of them far dirtier than real clean ones."""
    for number in range(2 * slides):
        rng = np.random.default_rng([2, number, 1])
        positive = number % 2 == 1
        smear = Smear(
            _seed(rng),
            bacilli_per_mm2=log_uniform(rng, 1, 600) * positive,
            debris=log_uniform(rng, 0.5, 10),
            elongated=log_uniform(rng, 1, 4),
            splinters_per_mm2=log_uniform(rng, 0.02, 1),
            lookalikes_per_mm2=log_uniform(rng, 0.01, 0.6),
            stain=log_uniform(rng, 0.6, 1.5),
        )
        places = islice(scan_positions(smear, _OPTICS), _FIELDS_PER_LENGTH)
        tallies = []
        for tally in count_frames(detector, (render(smear, _OPTICS, *at).frame for at in places)):
            tallies.append(tally)
            if sum(each.hits for each in tallies) >= _ENOUGH_HITS:
                break
        yield CountedSlide("", "positive" if positive else "negative", tallies).subject


def _seed(rng: np.random.Generator) -> int:
    return TRAINING_SEEDS + int(rng.integers(10**9))
