"""TBNet's two phases: learn from the labelled films, then teach a second network with the pool.

Beyond the paper, phase I also learns from the pool's reported findings and from drawn lesions,
and it labels each augmented view afresh, with its doubt, its map and its features.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from tbscreen.xray.framing import NETWORK_PX, standardised, with_margin
from tbscreen_export.xray.augment import collimated, framed, lettered, reprocessed
from tbscreen_export.xray.drawing import Canvas, sample, within
from tbscreen_export.xray.films import FINDINGS, FilmSet
from tbscreen_export.xray.lesions import with_lesions
from tbscreen_export.xray.loop import Batch, Lesson, Workshop, fit, seed_with
from tbscreen_export.xray.networks import Mapper, pooled, pretrained
from tbscreen_export.xray.recipes import Schedule
from tbscreen_export.xray.statistics import auc

LABELLED_SHARE = 0.3  # of each batch, however large the pool
LESION_SHARE = 0.25
WEAK_TARGETS = (0.05, 0.8)  # findings mined from reports are often wrong
WEAK_WEIGHT = 0.4
FEATURE_WEIGHT = 2.0
MIXED_SHARE = 0.5
TEMPERATURE = 2.0
_OUTPUTS = 1 + len(FINDINGS)


class _Views(NamedTuple):
    views: Tensor
    tb: Tensor  # NaN where unknown, as are the next two
    suspect: Tensor
    findings: Tensor
    drawn: Tensor  # where a lesion was drawn into a film that had none


def phase_one(name: str, films: FilmSet, schedule: Schedule, workshop: Workshop) -> Mapper:
    if done := workshop.finished(name, schedule.backbone):
        return done
    seed_with(name)
    network = pretrained(schedule.backbone, _OUTPUTS, workshop.weights)
    films = films[films.labelled | ~films.findings[:, 0].isnan()].to(workshop.device)
    clear, alike = WEAK_TARGETS

    def loss(views: Tensor, tb: Tensor, suspect: Tensor, findings: Tensor, drawn: Tensor) -> Tensor:
        with workshop.autocast():
            maps = network(views)
        logits = pooled(maps, peaked=True)
        weak = torch.where(tb.isnan(), clear + (alike - clear) * suspect, torch.nan)
        return (
            _log_loss(logits[:, 0], 0.01 + 0.98 * tb)
            + WEAK_WEIGHT * _log_loss(logits[:, 0], weak)
            + 2 * _log_loss(logits[:, 1:], findings)
            + 0.3 * _pointing_loss(maps, drawn)
        )

    lesson = Lesson(lambda: _augmented(films, schedule.batch, workshop), loss)
    fit(name, network, lesson, len(films), schedule, workshop)
    return network


def phase_two(
    name: str, films: FilmSet, teachers: Sequence[Mapper], schedule: Schedule, workshop: Workshop
) -> Mapper:
    """The teachers take turns, so the network learns their average."""
    if done := workshop.finished(name, schedule.backbone):
        return done
    seed_with(name)
    network = pretrained(schedule.backbone, _OUTPUTS + teachers[0].backbone.width, workshop.weights)
    films = films.to(workshop.device)

    def batches() -> Iterator[Batch]:
        turns = itertools.cycle(teachers[place] for place in torch.randperm(len(teachers)))
        for batch, teacher in zip(_augmented(films, schedule.batch, workshop), turns, strict=True):
            # Blends of two films have no label but the teacher's, and widen a small pool.
            canvas = Canvas.like(batch.views)
            mixed = canvas.chance(MIXED_SHARE)
            views = standardised(
                batch.views.lerp(batch.views.roll(1, 0), mixed * canvas.uniform(0, 0.5))
            )
            tb = torch.where(mixed.flatten(), torch.nan, batch.tb)
            with workshop.autocast(), torch.no_grad():
                features = teacher.backbone(views)
                taught = teacher.head(features)
            yield views, tb, taught.float(), features.float()

    def loss(views: Tensor, tb: Tensor, taught: Tensor, features: Tensor) -> Tensor:
        with workshop.autocast():
            maps = network(views)
        logits, wanted = pooled(maps[:, :_OUTPUTS], peaked=True), pooled(taught, peaked=True)
        softened = (wanted / TEMPERATURE).sigmoid()
        where = taught[:, :1].flatten(2).softmax(2).unflatten(2, taught.shape[2:])
        features = functional.adaptive_avg_pool2d(features, maps.shape[2:])
        likeness = functional.cosine_similarity(maps[:, _OUTPUTS:], features - features.mean(0))
        return (
            TEMPERATURE**2 * _log_loss(logits[:, 0] / TEMPERATURE, softened[:, 0])
            + TEMPERATURE**2 * _log_loss(logits[:, 1:] / TEMPERATURE, softened[:, 1:])
            + 0.3 * _log_loss(logits[:, 0], 0.01 + 0.98 * tb)
            + 0.3 * _pointing_loss(maps, where, wanted[:, 0].sigmoid())
            + FEATURE_WEIGHT * (1 - likeness).mean()
        )

    fit(name, network, Lesson(batches, loss), len(films), schedule, workshop)
    return network


def phase_as_published(
    name: str, films: FilmSet, validation: FilmSet, schedule: Schedule, workshop: Workshop
) -> Mapper:
    """Either phase as the paper ran it: hard labels, whole films, the best epoch on validation."""
    if done := workshop.finished(name, schedule.backbone):
        return done
    seed_with(name)
    network = pretrained(schedule.backbone, 1, workshop.weights)
    films = films.to(workshop.device)

    def batches() -> Iterator[Batch]:
        while True:
            order = torch.randperm(len(films)).repeat(schedule.batch)
            for rows in order.split(schedule.batch):
                some = films[rows]
                views = framed(some.pictures / 255, some.whole, NETWORK_PX, degrees=5, shift=0.06)
                yield standardised(views), some.tb

    def loss(views: Tensor, tb: Tensor) -> Tensor:
        with workshop.autocast():
            return _log_loss(pooled(network(views), peaked=False)[:, 0], tb)

    def merit() -> float:
        return auc(
            logits_for(network, validation, as_published=True).numpy(), validation.tb.numpy() == 1
        )

    fit(name, network, Lesson(batches, loss), len(films), schedule, workshop, merit)
    return network


@torch.no_grad()
def logits_for(
    network: Mapper, films: FilmSet, *, as_published: bool = False, shifted: bool = False
) -> Tensor:
    """Each film's logit. `shifted` scores a copy that seems to come from another machine."""
    device = network.head.weight.device
    canvas = Canvas(1, NETWORK_PX, device)
    logits = []
    for rows in torch.arange(len(films)).split(32):
        part = films[rows].to(device)
        boxes = part.whole if as_published else with_margin(part.lungs)
        views = sample(part.pictures / 255, *within(boxes, canvas.x, canvas.y))
        maps = network(standardised(reprocessed(views) if shifted else views))
        logits.append(pooled(maps[:, :1], peaked=not as_published)[:, 0].cpu())
    return torch.cat(logits)


def _augmented(films: FilmSet, size: int, workshop: Workshop) -> Iterator[_Views]:
    labelled = films.labelled
    odds = torch.where(
        labelled, LABELLED_SHARE / labelled.sum(), (1 - LABELLED_SHARE) / (~labelled).sum()
    )
    clear = torch.where(labelled, films.tb, films.suspect) == 0
    count = size * workshop.batches_at_once
    hosts = math.ceil(LESION_SHARE * count)
    while True:
        # A few diseased films get a lesion too, so that one never vouches for the rest of a film.
        rows = torch.cat(
            [
                torch.multinomial(odds * (0.15 + clear), hosts, replacement=True),
                torch.multinomial(odds, count - hosts, replacement=True),
            ]
        )
        some = films[rows]
        both = functional.pad(some.pictures / 255, (0, 0, 0, 0, 0, 1))
        with_lesion = with_lesions(both[:hosts, :1], some.lungs[:hosts])
        both[:hosts, 1:] = (with_lesion - both[:hosts, :1]) * clear[rows[:hosts]].view(-1, 1, 1, 1)
        both[:hosts, :1], some.tb[:hosts], some.findings[:hosts] = with_lesion, 1, torch.nan
        both = framed(both, with_margin(some.lungs), NETWORK_PX, degrees=10, shift=0.08, bend=0.007)
        canvas, views = Canvas.like(both), both[:, :1]
        views = lettered(collimated(torch.where(canvas.chance(0.85), reprocessed(views), views)))
        parts = (standardised(views), some.tb, some.suspect, some.findings, both[:, 1:])
        for first in range(workshop.batches_at_once):
            yield _Views(*(part[first :: workshop.batches_at_once] for part in parts))


def _log_loss(logits: Tensor, targets: Tensor) -> Tensor:
    known = (~targets.isnan()).float()
    return functional.binary_cross_entropy_with_logits(logits, targets.nan_to_num(), known)


def _pointing_loss(maps: Tensor, where: Tensor, weights: Tensor | float = 1.0) -> Tensor:
    """Makes the first map peak where `where` does. A blank `where` costs nothing."""
    wanted = functional.adaptive_avg_pool2d(where.clamp(min=0), maps.shape[2:]).flatten(1)
    wanted = wanted / (wanted.sum(1, keepdim=True) + 1e-6)
    return (
        weights * functional.cross_entropy(maps[:, 0].flatten(1), wanted, reduction="none")
    ).mean()
