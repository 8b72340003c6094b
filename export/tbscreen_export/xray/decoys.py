"""Drawn pictures that the gate must refuse: lateral views, CT slices and other things.

No such pictures are free to train on. Each drawing borrows texture from real films, so that
looking drawn is not what gives it away. `films` are frontal, with `lungs` as their boxes.
"""

import torch
from torch import Tensor

from tbscreen_export.xray.augment import framed, turned
from tbscreen_export.xray.drawing import (
    Canvas,
    blurred,
    inside,
    lung_shapes,
    paint,
    radius,
    sample,
    within,
)


def lateral(canvas: Canvas, films: Tensor, lungs: Tensor) -> Tensor:
    """One lung from the spine outwards, stretched over a chest in profile, facing left or right."""
    x, y = _placed(canvas, 0.75, 1.3, 12)
    x = (x - 0.5) * canvas.uniform(0.9, 1.5) + 0.5
    depth = (x - 0.17) / 0.66  # 0 at the back, 1 at the breastbone
    height = (y - 0.12) / canvas.uniform(0.55, 0.75)
    across = 0.5 - (canvas.uniform(-0.1, 0.12) + depth * canvas.uniform(0.36, 0.52))
    across = torch.where(canvas.chance(0.5), across, depth * 0.45 - 0.02)
    near = sample(films, *within(lungs, across, height))
    far = sample(films.roll(1, 0), *within(lungs.roll(1, 0), 1 - depth * 0.42, height))
    picture = torch.lerp(near, far, canvas.uniform(0, 0.5))

    front = 0.93 - canvas.uniform(0.3, 1.3) * (0.6 - y).clamp(min=0) ** 2
    back = 0.08 + canvas.uniform(0.1, 0.9) * (0.45 - y).abs() ** 2
    chest = inside(radius(x, y, 0.5, 0.58, 0.34, canvas.uniform(0.36, 0.48)), 7)
    floor = torch.sigmoid((height - 1.0 + 0.3 * depth - 0.7 * (depth - 0.6) ** 2) * 40)
    heart = inside(radius(depth, height, 0.72, 0.72, 0.27, 0.26), 7)
    hilum = inside(radius(depth, height, 0.5, 0.42, 0.13, 0.16), 3) * (1 + 0.4 * canvas.noise(30))
    column = inside((x - back - canvas.uniform(0.14, 0.22)).abs() / 0.055, 6)
    vertebrae = column * (0.7 + 0.3 * (y * canvas.uniform(80, 120)).sin().mul(3).clamp(max=1))
    shoulders = torch.sigmoid((canvas.uniform(0.0, 0.3) - height) * 10)
    detail = picture - blurred(picture, 4.0)
    picture = paint(picture, chest * canvas.uniform(0, 0.9), canvas.uniform(0.15, 0.45) + detail)
    for part, most in (
        (1 - chest, 0.7),
        (floor, 1),
        (heart, 0.7),
        (hilum, 0.4),
        (vertebrae, 0.4),
        (shoulders, 0.8),
    ):
        picture = paint(picture, part * canvas.uniform(0.25, 1) * most, 0.9 + detail)
    picture = picture + canvas.uniform(0, 1.5) * _texture(canvas, films, lungs)
    arms = inside((x - 0.55 - canvas.uniform(0, 2) * (0.25 - y)).abs() / 0.2, 6) * (y < 0.3)
    edge = canvas.log_uniform(15, 70)
    body = torch.sigmoid((front - x) * edge) * torch.sigmoid((x - back) * edge)
    body = torch.maximum(body, arms * canvas.chance(0.5))
    return paint(picture, (1 - body) * canvas.chance(0.9), canvas.uniform(0, 0.15))


def ct_slice(canvas: Canvas, films: Tensor, lungs: Tensor) -> Tensor:
    """An axial or coronal slice: flat tissue, sharp lungs with vessels in them, no ribs across."""
    x, y = _placed(canvas, 0.65, 1.5, 5)
    axial = canvas.chance(0.5)
    outward = (x - 0.5).abs()

    pair = inside(
        radius(outward, y, 0.18, 0.5, canvas.uniform(0.14, 0.19), canvas.uniform(0.25, 0.35)), 40
    )
    heart = inside(
        radius(x, y, 0.53, 0.38, canvas.uniform(0.06, 0.2), canvas.uniform(0.14, 0.22)), 30
    )
    spine = inside(radius(x, y, 0.5, 0.7, 0.06, 0.08), 20)
    across = pair * (1 - heart) * (1 - spine)
    across_body = inside(
        radius(x, y, 0.5, 0.5, canvas.uniform(0.43, 0.55), canvas.uniform(0.4, 0.5)), 60
    )

    u, v = (x - 0.13) / 0.74, (y - 0.1) / canvas.uniform(0.6, 0.85)
    real = blurred(sample(films, *within(lungs, u, v)), 2.0)
    near_lungs = lung_shapes((u - 0.5) * 0.93 + 0.5, v * 0.95, 40.0)
    level = (real * near_lungs).sum((-2, -1), keepdim=True) / near_lungs.sum(
        (-2, -1), keepdim=True
    ).clamp(min=1)
    traced = torch.sigmoid((level + canvas.uniform(0.05, 0.2) - real) * 80) * near_lungs
    behind_heart = torch.maximum(lung_shapes(u, v, 50.0), lung_shapes(1 - u, v, 50.0))
    upright = torch.where(
        canvas.chance(0.5),
        traced,
        torch.where(canvas.chance(0.5), behind_heart, lung_shapes(u, v, 50.0)),
    )
    upright_body = inside(outward / canvas.uniform(0.42, 0.7), 60) * inside(
        (y - 0.5).abs() / canvas.uniform(0.45, 0.9), 90
    )

    air, body = torch.where(axial, across, upright), torch.where(axial, across_body, upright_body)
    ribs = inside((blurred(air, 4.0) - 0.14).abs() / 0.08, 5) * (canvas.noise(22) > 0.4)
    ladder = inside(outward / 0.045, 12) * ((y * 90).sin() > -0.6) * canvas.chance(0.5)
    bone = torch.maximum(ribs, torch.where(axial, spine, ladder))
    lung_window = canvas.chance(0.8)
    tissue = torch.where(lung_window, canvas.uniform(0.7, 0.97), canvas.uniform(0.3, 0.55))
    tissue = tissue + canvas.uniform(0.01, 0.07) * (canvas.noise(14) * 4).tanh()

    central = inside(radius(outward, y, 0.1, 0.47, 0.2, 0.25), 3)
    dots = (canvas.noise(canvas.side // 2) - 1.7 + central).clamp(0, 1)
    angle = torch.atan2(y - 0.47, outward) + 0.05 * canvas.noise(12)
    branches = (sample(canvas.noise(48), 0.5 + angle / 3.2, x) - 1.4 + 1.3 * central).clamp(0, 1)
    haze = canvas.chance(0.5) * (canvas.noise(9) + 0.4 * canvas.noise(36) - 0.5).clamp(0, 1) * 0.6
    dark = lung_window * canvas.uniform(0.03, 0.4)
    markings = (canvas.uniform(0.3, 1) * dots + canvas.uniform(0, 1) * branches + haze).clamp(max=1)
    picture = paint(paint(tissue, bone, 1), air, paint(dark, markings * lung_window, tissue))
    airway = inside(outward / 0.018, 8) * (y < 0.35) * ~axial * canvas.chance(0.4)
    picture = paint(picture, torch.maximum(1 - body, airway), dark)
    couch = inside((y - 1.02 + 0.5 * outward**2).abs() / 0.012, 5) * axial * canvas.chance(0.5)
    reach = canvas.uniform(0.5, 1.3)
    picture = paint(picture, couch, 0.8) * inside(
        radius(canvas.x, canvas.y, 0.5, 0.5, reach, reach), 90
    )
    return picture + canvas.uniform(0, 0.5) * _texture(canvas, films, lungs)


def something_else(canvas: Canvas, films: Tensor, lungs: Tensor) -> Tensor:
    """Clouds, heaps of shapes, print, limbs, and close-ups and jumbles of real films."""
    x, y = _placed(canvas, 0.6, 1.6, 90)
    clouds = 0.5 + sum(
        canvas.uniform(0, 0.45) ** 2 * canvas.noise(n) for n in (2, 4, 8, 16, 48, canvas.side)
    )
    heap = canvas.uniform(0, 1) + canvas.uniform(0, 0.2) * canvas.noise(3)
    limbs = torch.zeros_like(heap)
    for step in range(10):
        cx, cy = canvas.uniform(0, 1), canvas.uniform(0, 1)
        rx, ry = canvas.log_uniform(0.03, 0.4), canvas.log_uniform(0.03, 0.4)
        block = torch.maximum((canvas.x - cx).abs() / rx, (canvas.y - cy).abs() / ry)
        shape = torch.where(canvas.chance(0.5), block, radius(x, y, cx, cy, rx, ry))
        heap = paint(
            heap, inside(shape, canvas.log_uniform(4, 80)), canvas.uniform(-0.5, 0.5) + clouds
        )
        if step < 4:
            limb = radius(x, y, 0.25 + cx / 2, cy, rx, 0.25 + ry)
            limbs = limbs + 0.3 * inside(limb, 8) + 0.25 * inside(limb * 2.2, 10)
    lines = (canvas.y * canvas.uniform(50, 200)).sin() > 0
    ink = lines & (canvas.noise(canvas.side // 2) > 0) & (canvas.noise(6) > -0.7)
    page = (canvas.chance(0.7).float() - ink.float()).abs()
    jumble = sample(films, *(axis + 0.3 * canvas.noise(5) for axis in (x, y)))
    corner = torch.rand(canvas.count, 2, device=canvas.device) * 0.75
    close_up = framed(
        films, torch.cat([corner, corner + 0.22], 1), canvas.side, degrees=180, shift=0.2
    )
    kinds = torch.stack([clouds, heap, heap, limbs, page, jumble, close_up])
    places = torch.arange(canvas.count, device=canvas.device)
    picture = kinds[torch.randint_like(places, len(kinds)), places]
    return picture + canvas.uniform(0, 1) * _texture(canvas, films, lungs)


def _placed(
    canvas: Canvas, closest: float, farthest: float, degrees: float
) -> tuple[Tensor, Tensor]:
    x, y = turned(canvas, *canvas.wavy(0.018), degrees)
    zoom = canvas.log_uniform(closest, farthest)
    x = (x - canvas.uniform(0.44, 0.56)) * zoom * (canvas.chance(0.5) * 2 - 1)
    return x + 0.5, (y - canvas.uniform(0.44, 0.56)) * zoom * canvas.uniform(0.85, 1.2) + 0.5


def _texture(canvas: Canvas, films: Tensor, lungs: Tensor) -> Tensor:
    view = framed(films, lungs, canvas.side, degrees=180, shift=0.3)
    return (view - blurred(view, 2.0)) * canvas.chance(0.5)
