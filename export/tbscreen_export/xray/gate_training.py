"""Teaching the gate to name what is wrong with a picture, and to find the lungs in a good one."""

from collections.abc import Iterator
from functools import cache

import torch
from torch import Tensor
from torch.nn import functional

from tbscreen.xray.framing import BOX_GAIN, GATE_PX, standardised
from tbscreen.xray.refusal import GATE_CLASSES, FilmRefusal
from tbscreen_export.xray import decoys
from tbscreen_export.xray.augment import collimated, lettered, reprocessed, turned
from tbscreen_export.xray.drawing import Canvas, blurred, sample, within
from tbscreen_export.xray.lesions import with_lesions
from tbscreen_export.xray.loop import Batch, Lesson, Workshop, fit, seed_with
from tbscreen_export.xray.networks import Mapper, pretrained
from tbscreen_export.xray.recipes import Schedule
from tbscreen_export.xray.thorax import find_lungs

_SHARES = 16  # gate_examples makes sixteen equal parts


def train_gate(films: Tensor, schedule: Schedule, workshop: Workshop) -> Mapper:
    """`films` are uint8 (count, 1, side, side), and nearly all good frontal ones."""
    if done := workshop.finished("gate", schedule.backbone):
        return done
    seed_with("gate")
    classes = len(GATE_CLASSES)
    network = pretrained(schedule.backbone, classes + 4, workshop.weights)
    films = films.to(workshop.device)
    find_once = cache(lambda: find_lungs(films))

    def batches() -> Iterator[Batch]:
        while True:
            share = schedule.batch * workshop.batches_at_once // _SHARES
            made = gate_examples(films, find_once(), share)
            for chosen in torch.randperm(len(made[0]), device=films.device).split(schedule.batch):
                yield [part[chosen] for part in made]

    def loss(views: Tensor, kinds: Tensor, boxes: Tensor) -> Tensor:
        with workshop.autocast():
            outputs = network(views).mean((2, 3))
        naming = functional.cross_entropy(outputs[:, :classes], kinds, label_smoothing=0.02)
        misses = functional.smooth_l1_loss(
            outputs[:, classes:], (boxes - 0.5) * BOX_GAIN, reduction="none", beta=0.1
        )
        return naming + 2 * (misses * (kinds == 0)[:, None]).mean()

    fit("gate", network, Lesson(batches, loss), len(films), schedule, workshop)
    return network


def gate_examples(films: Tensor, lungs: Tensor, share: int) -> tuple[Tensor, Tensor, Tensor]:
    """Views, their classes, and the lungs' boxes in those that are good."""

    def some(shares: int) -> tuple[Canvas, Tensor, Tensor]:
        chosen = torch.randint(len(films), (shares * share,), device=films.device)
        canvas = Canvas(len(chosen), GATE_PX, films.device)
        return canvas, blurred(films[chosen] / 255, canvas.uniform(0.4, 1.0)), lungs[chosen]

    canvas, plain, boxes = some(8)
    plain = torch.where(canvas.chance(0.25), with_lesions(plain, boxes), plain)
    whole, boxes = _seen_through(canvas, plain, boxes, _around_lungs(canvas, boxes))
    good, others = whole.split([5 * share, 3 * share])
    canvas, plain, cut_boxes = some(2)
    made = {
        None: good,
        FilmRefusal.INVERTED: others[:share],
        FilmRefusal.UPSIDE_DOWN: others[share : 2 * share].flip(2),
        FilmRefusal.SIDEWAYS: torch.cat(
            [
                part.rot90(turn, (2, 3))
                for part, turn in zip(others[2 * share :].tensor_split(2), (1, 3), strict=True)
            ]
        ),
        FilmRefusal.CUT_OFF: _seen_through(
            canvas, plain, cut_boxes, _across_lungs(canvas, cut_boxes)
        )[0],
        FilmRefusal.LATERAL: decoys.lateral(*some(3)),
        FilmRefusal.CT: decoys.ct_slice(*some(2)),
        FilmRefusal.NOT_XRAY: decoys.something_else(*some(1)),
    }
    kinds = torch.cat(
        [
            torch.full((len(views),), GATE_CLASSES.index(kind), device=films.device)
            for kind, views in made.items()
        ]
    )
    views = torch.cat(list(made.values()))
    canvas = Canvas.like(views)
    views = lettered(collimated(torch.where(canvas.chance(0.75), reprocessed(views), views)))
    # Only an upright frontal film must keep its tones to keep its class.
    negative = (kinds == GATE_CLASSES.index(FilmRefusal.INVERTED)).view(-1, 1, 1, 1)
    negative |= (kinds > GATE_CLASSES.index(FilmRefusal.INVERTED)).view(
        -1, 1, 1, 1
    ) & canvas.chance(0.05)
    return standardised(torch.where(negative, 1 - views, views)), kinds, torch.cat([boxes, boxes])


def _around_lungs(canvas: Canvas, lungs: Tensor) -> Tensor:
    """Frames that hold the lungs: the film's own, a closer one, or one with a wide border."""
    loose = torch.rand_like(lungs) * torch.where(canvas.chance(0.25), 0.9, 0.35).view(-1, 1) - 0.03
    frames = lungs + (lungs - lungs[:, [2, 3, 0, 1]]) * loose
    own = (torch.arange(4, device=lungs.device) >= 2) + 0.02 * torch.randn_like(lungs)
    return torch.where(canvas.chance(0.35).view(-1, 1), own, frames)


def _across_lungs(canvas: Canvas, lungs: Tensor) -> Tensor:
    """Frames that lose the lungs' base, a side, or the top (down to only the abdomen)."""
    margins = torch.rand_like(lungs) * 0.3
    edge = torch.tensor([0, 1, 1, 1, 1, 2, 3, 3], device=lungs.device)[
        torch.randint(8, (len(lungs),), device=lungs.device)
    ]
    lost = torch.where(
        edge == 1, canvas.uniform(0.22, 0.95).flatten(), canvas.uniform(0.25, 0.45).flatten()
    )
    lost = lost + 0.12 * (edge == 3)
    margins = margins.scatter(1, edge[:, None], -lost[:, None])
    margins[:, 3] += (edge == 1) * lost
    frames = lungs + (lungs - lungs[:, [2, 3, 0, 1]]) * margins
    frames[:, 3] = frames[:, 3].clamp(max=1.05).maximum(frames[:, 1] + 0.2)
    return frames


def _seen_through(
    canvas: Canvas, films: Tensor, lungs: Tensor, frames: Tensor
) -> tuple[Tensor, Tensor]:
    mirrored = canvas.chance(0.3)
    x, y = turned(canvas, *canvas.wavy(0.006), 8)
    x, y = within(frames, torch.where(mirrored, 1 - x, x), y)
    beyond = (torch.maximum((x - 0.5).abs(), (y - 0.5).abs()) > 0.5) & canvas.chance(0.8)
    border = torch.where(canvas.chance(0.65), 0, canvas.uniform(0, 1.6).clamp(max=1))
    start, size = frames[:, :2].repeat(1, 2), (frames[:, 2:] - frames[:, :2]).repeat(1, 2)
    boxes = (lungs - start) / size
    flipped = torch.stack([1 - boxes[:, 2], boxes[:, 1], 1 - boxes[:, 0], boxes[:, 3]], dim=1)
    return torch.where(beyond, border, sample(films, x, y)), torch.where(
        mirrored.view(-1, 1), flipped, boxes
    )
