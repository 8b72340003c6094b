"""How often each stopping rule gets a slide right, and how many fields it reads."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from tbscreen.core.intervals import wilson_interval
from tbscreen.core.posterior import PATCHES_PER_PAPER_FIELD, area_of
from tbscreen.core.sequential import PRESETS, CountAndThreshold, Decision, SafeRule
from tbscreen.vision.tally import Tally
from tbscreen_export.calibration import Subject
from tbscreen_export.cohorts import CountedSlide

GROUPS = ("negative", "positive", "scanty", "1+", "2+", "3+")
ONE_PLUS_AND_ABOVE = "1+ and above"
_PAPER_FIELDS = 300


@dataclass(frozen=True, slots=True)
class SlideAccuracy:
    """One rule on one group. With repeated draws, the counts are means over the draws."""

    rule: str
    group: str
    slides: int
    right: float
    wrong: float
    inconclusive: float
    interval: tuple[float, float]  # 95%, of the share that is right
    mean_fields: float


def rules_beside(rule: SafeRule) -> dict[str, SafeRule]:
    return {
        "sequential test": rule,
        "paper's rule": PRESETS["paper"],
        "count and threshold": CountAndThreshold(rule.calibration, rule.scale),
    }


def slide_accuracy(
    rules: Mapping[str, SafeRule], slides: Sequence[CountedSlide], draws: int = 1
) -> list[SlideAccuracy]:
    """An inconclusive slide is never counted as right."""
    rows = []
    for name, rule in rules.items():
        outcomes: dict[str, list[tuple[Decision, int]]] = {}
        for slide in slides:
            decision, evidence = slide.read(rule)
            pooled = [ONE_PLUS_AND_ABOVE] if slide.group.endswith("+") else []
            for group in (slide.group, *pooled):
                outcomes.setdefault(group, []).append((decision, evidence.fields))
        for group in (*GROUPS, ONE_PLUS_AND_ABOVE):
            if group in outcomes:
                rows.append(_summary(name, group, outcomes[group], draws))
    return rows


def _summary(
    rule: str, group: str, outcomes: Sequence[tuple[Decision, int]], draws: int
) -> SlideAccuracy:
    decisions = Counter(decision for decision, _ in outcomes)
    right = decisions[Decision.NEGATIVE if group == "negative" else Decision.POSITIVE]
    inconclusive = decisions[Decision.INCONCLUSIVE]
    slides = len(outcomes) // draws
    return SlideAccuracy(
        rule=rule,
        group=group,
        slides=slides,
        right=right / draws,
        wrong=(len(outcomes) - right - inconclusive) / draws,
        inconclusive=inconclusive / draws,
        interval=wilson_interval(round(right / draws), slides),
        mean_fields=sum(fields for _, fields in outcomes) / len(outcomes),
    )


def drawn_at_their_rates(
    subjects: Mapping[str, Subject], draws: int, seed: int
) -> Iterator[CountedSlide]:
    """Slides of 300 of the paper's fields, for a table that gives only each subject's totals."""
    rng = np.random.default_rng(seed)
    area_um2 = area_of(PATCHES_PER_PAPER_FIELD)
    tallies = [Tally(area_um2, hits, hits) for hits in range(PATCHES_PER_PAPER_FIELD + 1)]
    for name, subject in subjects.items():
        rate = subject.hits / max(subject.patches, 1)
        shape = (draws, _PAPER_FIELDS if subject.patches else 0)
        for hits in rng.binomial(PATCHES_PER_PAPER_FIELD, rate, shape).tolist():
            group = "positive" if subject.positive else "negative"
            yield CountedSlide(name, group, [tallies[count] for count in hits])
