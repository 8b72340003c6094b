"""Finding the lungs' box in training films, which come with no outlines.

Each box is moved until its contents correlate best with a template: first a drawing of two
lungs, then the mean of the films as aligned so far. The gate learns from these boxes.
"""

import torch
from torch import Tensor
from torch.nn import functional

from tbscreen_export.xray.drawing import Canvas, blurred, lung_shapes, sample, within

_TYPICAL = (0.14, 0.12, 0.86, 0.78)
_TEMPLATE_PX = 32
_STEPS = 50


def find_lungs(films: Tensor) -> Tensor:
    """Boxes (count, 4) for uint8 films (count, 1, side, side)."""
    small = torch.cat([functional.adaptive_avg_pool2d(part / 255, 64) for part in films.split(64)])
    canvas = Canvas(1, _TEMPLATE_PX, films.device)
    x, y = canvas.x * 1.16 - 0.08, canvas.y * 1.2 - 0.08
    typical = torch.tensor(_TYPICAL, device=films.device)
    boxes = typical.repeat(len(films), 1)
    template = _pattern(1 - lung_shapes(x, y))
    for sigma_px in (2.0, 1.2, 0.8):
        smooth = blurred(small, sigma_px)
        boxes.requires_grad_()
        optimiser = torch.optim.Adam([boxes], lr=0.005 * sigma_px, betas=(0.7, 0.99))
        for _ in range(_STEPS):
            match = (_pattern(sample(smooth, *within(boxes, x, y))) * template).sum()
            optimiser.zero_grad()
            (0.5 * ((boxes - typical) ** 2).sum() - match).backward()
            optimiser.step()
        boxes = boxes.detach()
        template = _pattern(_pattern(sample(smooth, *within(boxes, x, y))).mean(0, keepdim=True))
    left, top, right, bottom = boxes.T
    # The match settles on the dark part of the lungs. The apices, behind the collarbones, and
    # bases hidden by fluid lie outside it, and that is where disease is.
    height = bottom - top
    top = top - 0.12 * height
    bottom = torch.maximum(bottom + 0.03 * height, top + 0.8 * (right - left))
    return torch.stack([left, top, right, bottom], dim=1)


def _pattern(views: Tensor) -> Tensor:
    """Local contrast with unit length, so that a dot product is a correlation."""
    detail = views - blurred(views, 4.0)
    detail = detail / (blurred(detail**2, 5.0) + 1e-4).sqrt()
    return detail / (detail.square().sum((-2, -1), keepdim=True) + 1e-6).sqrt()
