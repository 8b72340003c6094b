"""Making one hospital's films look like many hospitals'."""

import math

import torch
from torch import Tensor

from tbscreen_export.xray.drawing import Canvas, blurred, inside, paint, radius, sample, within


def framed(
    films: Tensor, boxes: Tensor, side: int, *, degrees: float, shift: float, bend: float = 0.0
) -> Tensor:
    """The inside of each box, turned, mirrored and with each edge moved, all at random."""
    canvas = Canvas(len(films), side, films.device)
    x, y = canvas.wavy(bend) if bend else (canvas.x, canvas.y)
    x, y = turned(canvas, torch.where(canvas.chance(0.5), 1 - x, x), y, degrees)
    moved = boxes + (boxes - boxes[:, [2, 3, 0, 1]]) * torch.empty_like(boxes).uniform_(
        -shift, shift
    )
    return sample(films, *within(moved, x, y))


def turned(canvas: Canvas, x: Tensor, y: Tensor, degrees: float) -> tuple[Tensor, Tensor]:
    angle = canvas.uniform(-1, 1) * math.radians(degrees)
    x, y = x - 0.5, y - 0.5
    return 0.5 + x * angle.cos() - y * angle.sin(), 0.5 + x * angle.sin() + y * angle.cos()


def reprocessed(views: Tensor) -> Tensor:
    """Another machine's exposure, tone curve, edge enhancement, sharpness and noise."""
    canvas = Canvas.like(views)
    px = canvas.side / 224
    views = _full_range(views)
    views = views + canvas.chance(0.5) * canvas.uniform(0, 0.06) * canvas.noise(3)
    for sigma_px, low, high in (
        (canvas.uniform(6, 30), -0.3, 1.0),
        (canvas.uniform(1, 4), -0.4, 1.2),
    ):
        detail = views - blurred(views, sigma_px * px)
        views = views + canvas.chance(0.5) * canvas.uniform(low, high) * detail
    views = _full_range(views) ** canvas.log_uniform(0.55, 2.2)
    for waves in (1, 2, 3):
        views = views + canvas.uniform(-0.3, 0.3) * (views * waves * math.pi).sin() / (
            waves * math.pi
        )
    views = blurred(views, 0.1 + canvas.chance(0.35) * canvas.uniform(0.3, 1.1) * px)
    grain = canvas.chance(0.4) * canvas.log_uniform(0.003, 0.025) * canvas.noise(canvas.side)
    clipped = canvas.chance(0.25)
    return (views + grain).clamp(
        clipped * canvas.uniform(0, 0.12), 1 - clipped * canvas.uniform(0, 0.15)
    )


def lettered(views: Tensor) -> Tensor:
    """Side markers, labels and blanked-out names near the corners, which must mean nothing."""
    canvas = Canvas.like(views)
    for _ in range(2):
        cx = (canvas.chance(0.5).float() - canvas.uniform(0.02, 0.14)).abs()
        cy = (canvas.chance(0.25).float() - canvas.uniform(0.02, 0.12)).abs()
        across = (canvas.x - cx).abs() < canvas.uniform(0.015, 0.1)
        label = across & ((canvas.y - cy).abs() < canvas.uniform(0.012, 0.04))
        ink = (canvas.noise(canvas.side // 2) > 0.2) | canvas.chance(0.25)
        views = paint(
            views, (label & ink & canvas.chance(0.3)).float(), canvas.chance(0.75).float()
        )
    return views


def collimated(views: Tensor) -> Tensor:
    """The round shadow of a collimator or a lens in the corners."""
    canvas = Canvas.like(views)
    reach = canvas.uniform(0.58, 0.7)
    outside = 1 - inside(radius(canvas.x, canvas.y, 0.5, 0.5, reach, reach), 40)
    return paint(views, outside * canvas.chance(0.05), canvas.chance(0.4).float())


def _full_range(views: Tensor) -> Tensor:
    dark, bright = views.amin((-2, -1), keepdim=True), views.amax((-2, -1), keepdim=True)
    return (views - dark) / (bright - dark + 1e-4)
