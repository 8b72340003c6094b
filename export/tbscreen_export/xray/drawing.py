"""Batched drawing on tensors. Pictures are (count, 1, side, side), from 0 (black) to 1."""

import math
from functools import cache
from typing import TypeAlias

import torch
from torch import Tensor
from torch.nn import functional

Number: TypeAlias = Tensor | float


class Canvas:
    """Random numbers, coordinates and textures for a batch, one draw for each picture.

    `x` and `y` run from 0 to 1, rightwards and downwards.
    """

    def __init__(self, count: int, side: int, device: torch.device) -> None:
        self.count, self.side, self.device = count, side, device
        centres = (torch.arange(side, device=device) + 0.5) / side
        self.x, self.y = centres.view(1, 1, 1, side), centres.view(1, 1, side, 1)

    @classmethod
    def like(cls, pictures: Tensor) -> "Canvas":
        return cls(len(pictures), pictures.shape[-1], pictures.device)

    def uniform(self, low: float, high: float) -> Tensor:
        return torch.empty(self.count, 1, 1, 1, device=self.device).uniform_(low, high)

    def log_uniform(self, low: float, high: float) -> Tensor:
        return self.uniform(math.log(low), math.log(high)).exp()

    def chance(self, probability: float) -> Tensor:
        return self.uniform(0, 1) < probability

    def noise(self, cells: int) -> Tensor:
        """Smooth noise of about unit spread, with `cells` bumps across the picture."""
        coarse = torch.randn(self.count, 1, cells, cells, device=self.device)
        if cells == self.side:
            return coarse
        weights = _enlarging(cells, self.side, self.device)
        return 1.15 * weights @ coarse @ weights.T

    def wavy(self, amount: float) -> tuple[Tensor, Tensor]:
        """Coordinates bent at random, so that no two drawn shapes are alike."""
        x, y = (axis + amount * (self.noise(4) + 0.3 * self.noise(10)) for axis in (self.x, self.y))
        return x, y


@cache
def _enlarging(cells: int, side: int, device: torch.device) -> Tensor:
    identity = torch.eye(cells, device=device)[None, None]
    return functional.interpolate(identity, (side, cells), mode="bicubic")[0, 0]


def radius(x: Tensor, y: Tensor, cx: Number, cy: Number, rx: Number, ry: Number) -> Tensor:
    """Under 1 inside the ellipse with centre (cx, cy) and half-axes (rx, ry)."""
    return torch.hypot((x - cx) / rx, (y - cy) / ry)


def inside(distance: Tensor, sharpness: Number) -> Tensor:
    return torch.sigmoid((1 - distance) * sharpness)


def paint(picture: Tensor, cover: Tensor, level: Number) -> Tensor:
    return picture + cover * (level - picture)


def sample(pictures: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """Read each picture at the coordinates given. Past its edge, the edge is repeated."""
    grid = torch.stack(torch.broadcast_tensors(x, y), dim=-1)[:, 0] * 2 - 1
    grid = grid.expand(len(pictures), -1, -1, -1)
    return functional.grid_sample(pictures, grid, padding_mode="border", align_corners=False)


def within(boxes: Tensor, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """Turn coordinates inside each box into coordinates on its picture."""
    left, top, right, bottom = boxes.T[..., None, None, None]
    return left + x * (right - left), top + y * (bottom - top)


def blurred(pictures: Tensor, sigma_px: Number) -> Tensor:
    places = torch.arange(pictures.shape[-1], device=pictures.device)
    weights = torch.softmax(-0.5 * ((places[:, None] - places) / sigma_px) ** 2, dim=-1)
    return weights @ pictures @ weights.mT


def lung_shapes(x: Tensor, y: Tensor, sharpness: Number = 12.0) -> Tensor:
    """Two typical lungs that fill the unit square, with the heart on the picture's right."""
    outward = (x - 0.5).abs()
    wall = inside(
        ((outward / 0.5) ** 2.6 + ((0.8 - y).clamp(min=0) / 0.83) ** 2.6) ** 0.385, sharpness * 2
    )
    mediastinum = inside(outward / 0.075, sharpness / 3)
    heart = inside(radius(x, y, 0.56, 0.76, 0.21, 0.28), sharpness)
    diaphragm = torch.sigmoid((y - 0.85 - 2.0 * (outward - 0.22) ** 2) * sharpness * 4)
    return wall * (1 - mediastinum) * (1 - heart) * (1 - diaphragm)
