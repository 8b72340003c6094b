"""Training a detector from boxes, with whole slides held out to validate it."""

import dataclasses
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from tbscreen.bundle.archive import Bundle
from tbscreen.bundle.manifest import SmearSettings, Stain
from tbscreen.bundle.trust import open_bundle
from tbscreen.cli.output import warn, with_progress
from tbscreen.core.errors import BadInput
from tbscreen.core.grading import SCALES
from tbscreen.core.posterior import Origin, patches_in
from tbscreen.station.folders import read_ahead
from tbscreen.vision.detector import Frame
from tbscreen.vision.images import UnreadableImage
from tbscreen.vision.loading import detector_for
from tbscreen_export.box_metrics import Ranking, ScoredField, rank_detections
from tbscreen_export.boxes import BoxedField, read_boxed_set
from tbscreen_export.calibration import Subject
from tbscreen_export.evaluation.per_bacillus import (
    LOWEST_SCORE,
    PAPER_FALSE_ALARMS_PER_MM2,
    BacillusAccuracy,
    bacillus_accuracy,
    scored,
)
from tbscreen_export.learning.betas import provisional_betas
from tbscreen_export.learning.learner import Learner, Model
from tbscreen_export.slide_folders import Slide, find_slides, numbered, pixel_size_of, usual_camera

HELD_OUT_SHARE = 0.3
# Of the sensitivity at the best F1, when negative slides ask for a higher threshold.
_LEAST_KEPT = 0.7
_STRETCHES = 4
_TRIAL_SCORE = 0.5


@dataclass(frozen=True, slots=True)
class Material:
    smear: SmearSettings  # the built-in bundle's, with this camera
    fields: Sequence[BoxedField]
    um_per_px: Sequence[float]  # of each field
    negatives: Sequence[Slide]
    by_slide: bool  # false: one slide holds every box, and its groups are stretches of it


@dataclass(frozen=True, slots=True)
class Trained:
    model: Model
    smear: SmearSettings
    held_out: list[str]
    validation: BacillusAccuracy  # of a model that never saw `held_out`
    saw_negatives: bool  # false: its false alarms are unmatched detections


def gather(
    folder: Path,
    stain: Stain,
    boxes: Path | None,
    groups: Path | None,
    label: str | None,
    negative: Sequence[Path],
    um_per_px: float | None,
) -> Material:
    marked = read_boxed_set(folder, boxes, groups, label)
    if marked.unmarked:
        warn(
            f"Left out {len(marked.unmarked)} pictures that have no boxes, such as "
            f"{marked.unmarked[0]}. A row with empty corners marks a field without bacilli."
        )
    built_in, places = open_bundle(stain), defaultdict(list)
    for field in marked.fields:
        places[field.path.parent].append(field.path)
    sizes = {place: pixel_size_of(place, places[place], um_per_px, built_in) for place in places}
    own = [sizes[field.path.parent] for field in marked.fields]
    usual, frame_px = usual_camera(zip(own, (field.path for field in marked.fields), strict=True))
    smear = replace(built_in.smear, um_per_px=usual, frame_px=frame_px, min_score=_TRIAL_SCORE)
    # Negative slides with frames of the same size are taken for the same camera's.
    here = dataclasses.replace(built_in, manifest=replace(built_in.manifest, smear=smear))
    negatives = find_slides((), negative, um_per_px, here)
    with_boxes = {field.group for field in marked.fields if len(field.boxes)}
    if len(with_boxes) != 1:
        return Material(smear, marked.fields, own, negatives, by_slide=True)
    warn("All boxes are from one slide, so validation is on part of it and will be optimistic.")
    return Material(
        smear, _in_stretches(marked.fields, *with_boxes), own, negatives, by_slide=False
    )


def _in_stretches(fields: Sequence[BoxedField], group: str) -> list[BoxedField]:
    """Split one group into runs of consecutive fields, each with its share of the boxed ones."""
    boxed = np.cumsum([field.group == group and len(field.boxes) > 0 for field in fields])
    parts = 1 + (boxed - 1).clip(0) * _STRETCHES // boxed[-1]
    return [
        dataclasses.replace(field, group=f"{group}, part {part}") if field.group == group else field
        for field, part in zip(fields, parts, strict=True)
    ]


def train(
    material: Material, learner: Learner, origin: Origin, seed: int, unmarked_share: float = 0
) -> Trained:
    """Fit without some slides to set the threshold and betas, then fit again with all of them.

    `unmarked_share` of the detections that match no box are taken for bacilli all the same.
    """
    marked = Counter(field.group for field in material.fields)
    with_boxes = {field.group for field in material.fields if len(field.boxes)}
    if len(with_boxes) < 2:
        raise BadInput("Training and validation need boxes in at least two fields. Mark more.")
    clean = {group: count for group, count in marked.items() if group not in with_boxes}
    clean |= {slide.name: len(slide.pictures) for slide in material.negatives}
    held_out = hold_out({group: marked[group] for group in sorted(with_boxes)}, seed)
    held_out += hold_out(clean, seed) if len(clean) > 1 else []
    _teach(material, learner)

    smear = material.smear
    trial = learner.fit(held_out)
    results = _validate(trial.on_trial(smear), material, held_out)
    min_score = choose_min_score(
        *(rank_detections(side, "centre") for side in _sides(results, clean))
    )
    smear = replace(smear, min_score=min_score)
    # The gate and the counting of clumps depend on the threshold, so measure again.
    results = _validate(trial.on_trial(smear), material, held_out)
    validation = bacillus_accuracy(*_sides(results, clean), min_score)
    clean_results = [fields for group, fields in results.items() if group in clean]
    false_share = 1 if clean_results else 1 - unmarked_share
    negatives = [
        _false_alarms(fields, min_score, false_share)
        for fields in clean_results or results.values()
    ]
    usable = [subject for subject in negatives if subject.patches]
    if not usable:
        raise BadInput("The gate refused every held-out negative field. Check those slides.")
    calibration = provisional_betas(usable, validation.sensitivity, SCALES[smear.scale], origin)
    smear = replace(smear, calibration=calibration)
    return Trained(learner.fit(), smear, held_out, validation, bool(clean_results))


def hold_out(sizes: dict[str, int], seed: int) -> list[str]:
    """Whole groups, up to a share of the fields; at least one, and never all."""
    room = HELD_OUT_SHARE * sum(sizes.values())
    chosen = []
    for group in np.random.default_rng(seed).permutation(sorted(sizes)).tolist():
        if sizes[group] <= room:
            chosen.append(group)
            room -= sizes[group]
    return chosen or [min(sizes, key=lambda group: sizes[group])]


def choose_min_score(marked: Ranking, negative: Ranking) -> float:
    """The best F1 on marked fields, raised toward the paper's false-alarm rate on negatives."""
    scores, sensitivity, precision = marked.curve()
    if not marked.found():
        raise BadInput(
            "The trained detector found none of the held-out bacilli. "
            "Check the stain, the pixel size and the boxes, or train for more steps."
        )
    best = int(np.argmax(sensitivity * precision / np.maximum(sensitivity + precision, 1e-9)))
    allowed = int(PAPER_FALSE_ALARMS_PER_MM2 * negative.area_mm2)
    if len(negative.scores) <= allowed:
        return float(scores[best])
    ceiling = scores[np.argmax(sensitivity >= _LEAST_KEPT * sensitivity[best])]
    return float(np.clip(np.nextafter(negative.scores[allowed], 2), scores[best], ceiling))


def _teach(material: Material, learner: Learner) -> None:
    for field, um_per_px, frame in _frames(material, {f.group for f in material.fields}, "Reading"):
        size = frame.shape[1::-1]
        centres = (field.boxes[:, :2] + field.boxes[:, 2:]) / 2
        if ((centres < 0) | (centres > size)).any():
            raise BadInput(
                f"{field.path} has a box outside its {size[0]} x {size[1]} pixels. "
                "Give boxes in the pixels of the file as it is stored."
            )
        if material.smear.stain == "zn" and frame.ndim == 2:
            raise BadInput(f"{field.path} is grey, and Ziehl-Neelsen needs colour. Check --stain.")
        learner.add_boxed(frame, um_per_px, field.boxes, field.group)
    built_in = open_bundle(material.smear.stain)
    for slide, title in numbered(material.negatives, "Mining"):
        for frame, seen in slide.analysed(built_in, title, LOWEST_SCORE):
            if seen.usable:
                learner.add_negative(frame, slide.um_per_px, seen, slide.name)


def _frames(
    material: Material, groups: set[str], title: str
) -> Iterator[tuple[BoxedField, float, Frame]]:
    sized = zip(material.fields, material.um_per_px, strict=True)
    chosen = [(field, um_per_px) for field, um_per_px in sized if field.group in groups]
    frames = with_progress(read_ahead(field.path for field, _ in chosen), title, len(chosen))
    for (field, um_per_px), (_, frame) in zip(chosen, frames, strict=True):
        if isinstance(frame, UnreadableImage):
            raise frame
        yield field, um_per_px, frame


def _validate(
    bundle: Bundle, material: Material, held_out: list[str]
) -> dict[str, list[ScoredField]]:
    detectors = {size: detector_for(bundle, size) for size in set(material.um_per_px)}
    results: dict[str, list[ScoredField]] = {group: [] for group in held_out}
    for field, um_per_px, frame in _frames(material, set(held_out), "Validating"):
        analysis = detectors[um_per_px].analyse(frame, LOWEST_SCORE)
        results[field.group].append(scored(analysis, field.boxes))
    for slide in material.negatives:
        if slide.name in results:
            analysed = slide.analysed(bundle, "Validating", LOWEST_SCORE, quiet=True)
            results[slide.name] += [scored(seen, []) for _, seen in analysed]
    return results


def _sides(
    results: dict[str, list[ScoredField]], clean: dict[str, int]
) -> tuple[list[ScoredField], list[ScoredField]]:
    """The fields of slides with bacilli, and those of slides without."""
    marked, negative = (
        [field for group in results if (group in clean) == side for field in results[group]]
        for side in (False, True)
    )
    return marked, negative


def _false_alarms(fields: Sequence[ScoredField], min_score: float, share: float) -> Subject:
    ranking = rank_detections(fields, "centre")
    patches = patches_in(round(ranking.area_mm2 * 1e6))
    return Subject(False, patches, min(patches, math.ceil(share * ranking.false_alarms(min_score))))
