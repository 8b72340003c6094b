"""Shadows like tuberculosis's, drawn into real films.

The same film is seen with and without one, so the network cannot tell them apart by hospital.
"""

import torch
from torch import Tensor

from tbscreen_export.xray.drawing import (
    Canvas,
    blurred,
    inside,
    lung_shapes,
    radius,
    sample,
    within,
)


def with_lesions(films: Tensor, lungs: Tensor) -> Tensor:
    """Draw one or more lesions inside each film's lungs, given as boxes."""
    canvas = Canvas.like(films)
    left, top, right, bottom = lungs.T[..., None, None, None]
    x, y = canvas.wavy(0.012)
    x, y = (x - left) / (right - left), (y - top) / (bottom - top)
    small = Canvas(len(films), 32, films.device)
    chest = sample(films, *within(lungs, small.x, small.y)).flatten(1).sort().values
    air, tissue = (chest[:, int(share * chest.shape[1]), None, None, None] for share in (0.1, 0.9))
    aerated = ((tissue - blurred(films, 3.0)) / (tissue - air + 0.01) * 2).clamp(0, 1)

    density = _focus(canvas, x, y) + canvas.chance(0.35) * _focus(canvas, x, y)
    kind = canvas.uniform(0, 1)
    miliary, effusion = kind < 0.04, kind > 0.9
    density = density * ~((miliary | effusion) & canvas.chance(0.5)) + miliary * _miliary(canvas)
    density = density * lung_shapes(x, y, 8.0).mul(2).clamp(max=1) * aerated
    density = density + effusion * _effusion(canvas, x, y)
    return films + (1 - (-density).exp()) * (tissue - films).clamp(min=0)


def _focus(canvas: Canvas, x: Tensor, y: Tensor) -> Tensor:
    """Patchy consolidation, nodules, scars, a lump or a cavity, most often in an upper zone."""
    cy = torch.where(canvas.chance(0.7), canvas.uniform(0.07, 0.35), canvas.uniform(0.3, 0.7))
    side = canvas.chance(0.5) * 2 - 1
    cx = 0.5 + side * (canvas.uniform(0.15, 0.27) + 0.25 * cy.clamp(max=0.5))
    size = canvas.log_uniform(0.04, 0.2)
    distance = radius(x, y, cx, cy, size, size * canvas.log_uniform(0.7, 1.5))
    extent = (-((distance + 0.2 * canvas.noise(20)).clamp(min=0) ** 2.5)).exp()

    fine = canvas.noise(canvas.side // 3)
    patches = (0.8 + 0.3 * canvas.noise(24) + 0.25 * canvas.noise(48) + 0.18 * fine).clamp(min=0)
    nodules = (0.8 * canvas.noise(56) + 0.6 * fine - 0.2).clamp(0, 1.5)
    # Scars run towards the hilum.
    angle = torch.atan2(y - 0.45, (x - 0.5).abs() + 0.02) + 0.05 * canvas.noise(24)
    streaks = sample(canvas.noise(96), 0.5 + angle / 3.4, (x - 0.5).abs() * 0.4 + y * 0.3)
    scars = (streaks + 0.3 * fine).clamp(0, 1.5)
    shares = torch.randn(3, canvas.count, 1, 1, 1, device=canvas.device).mul(1.5).softmax(0)
    texture = (
        (0.2 + 0.8 * shares[0]) * patches + 0.8 * shares[1] * nodules + 0.6 * shares[2] * scars
    )
    density = canvas.log_uniform(0.3, 1.2) * extent * texture

    hole = distance / canvas.uniform(0.35, 0.6) + 0.08 * canvas.noise(30)
    wall = (-(((hole - 1) / canvas.uniform(0.15, 0.35)) ** 2)).exp() * patches
    cavity = density * (1 - inside(hole, 8)) + canvas.uniform(0.2, 0.55) * wall
    lump = inside(distance * size / canvas.log_uniform(0.015, 0.06) + 0.15 * canvas.noise(40), 5)
    density = torch.where(
        canvas.chance(0.12), canvas.uniform(0.3, 0.7) * lump + 0.25 * density, density
    )
    density = torch.where(canvas.chance(0.2) & (size > 0.06), cavity, density)
    return blurred(density, canvas.uniform(0.3, 1.2))


def _miliary(canvas: Canvas) -> Tensor:
    return canvas.uniform(0.08, 0.2) * (canvas.noise(canvas.side * 2 // 3) + 0.2).clamp(0, 2)


def _effusion(canvas: Canvas, x: Tensor, y: Tensor) -> Tensor:
    outward = (x - 0.5) * (canvas.chance(0.5) * 2 - 1)
    surface = canvas.uniform(0.55, 0.88) - canvas.uniform(0.6, 1.4) * outward.clamp(0, 0.5) ** 2
    fluid = torch.sigmoid((y - surface) * canvas.uniform(15, 50))
    return (
        2.5 * fluid * torch.sigmoid(outward * 40) * inside(outward / 0.53, 30) * inside(y / 1.1, 20)
    )
