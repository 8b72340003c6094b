"""A report section for each kind of data that can be evaluated."""

from collections.abc import Sequence
from pathlib import Path

from tbscreen.bundle.archive import Bundle
from tbscreen.cli.output import warn, with_progress
from tbscreen.core.errors import BadInput
from tbscreen.core.sequential import SafeRule
from tbscreen.vision.loading import detector_for
from tbscreen_export.box_metrics import ScoredField
from tbscreen_export.boxes import BoxedSet
from tbscreen_export.cohorts import count_folders, read_cohort
from tbscreen_export.evaluation.per_bacillus import score_boxed
from tbscreen_export.evaluation.per_slide import drawn_at_their_rates, rules_beside
from tbscreen_export.evaluation.report import Section, section
from tbscreen_export.evaluation.simulated import simulated_slides
from tbscreen_export.slide_folders import pixel_size_of

# Enough for the means to settle, however many subjects share them.
_DRAWN_SLIDES = 2800


def marked_section(
    bundle: Bundle, folder: Path, marked: BoxedSet, um_per_px: float | None
) -> Section:
    if marked.unmarked:
        warn(f"{len(marked.unmarked)} pictures have no entry among the boxes and are left out.")
    size = pixel_size_of(folder, [field.path for field in marked.fields], um_per_px, bundle)
    return section(
        f"Marked fields in {folder.resolve().name}",
        bundle.smear.rule,
        marked_fields=list(score_boxed(bundle, marked.fields, size)),
        min_score=bundle.smear.min_score,
    )


def folders_section(
    bundle: Bundle, positive: Sequence[Path], negative: Sequence[Path], um_per_px: float | None
) -> Section:
    slides = count_folders(bundle, positive, negative, um_per_px)
    return section("Slides of known status", bundle.smear.rule, slides=slides)


def counts_section(rule: SafeRule, table: Path, seed: int) -> Section:
    subjects = read_cohort(table)
    draws = max(1, _DRAWN_SLIDES // len(subjects))
    slides = list(drawn_at_their_rates(subjects, draws, seed))
    source = f"Subjects in {table.name}, each drawn {draws} times at its own detection rate"
    return section(source, rule, slides=slides, draws=draws)


def simulated_section(bundle: Bundle, count: int, seed: int, um_per_px: float | None) -> Section:
    smear = bundle.smear
    if smear.stain != "auramine":
        raise BadInput(f"The simulator draws auramine only, not {smear.stain}. Give real fields.")
    rules = rules_beside(smear.rule).values()
    reading = simulated_slides(detector_for(bundle, um_per_px), rules, count, seed)
    slides = []
    fields: dict[bool, list[ScoredField]] = {True: [], False: []}
    for slide in with_progress(reading, "Simulated slides", count):
        slides.append(slide.counted)
        fields[slide.counted.positive] += slide.scored
    return section(
        f"Simulation, not real slides (seed {seed})",
        smear.rule,
        slides=slides,
        marked_fields=fields[True],
        negative_fields=fields[False],
        min_score=smear.min_score,
    )
