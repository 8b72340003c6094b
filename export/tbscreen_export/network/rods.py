"""What is in each box: the way its rod lies, and its colour and shape."""

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from tbscreen_export.network.model import BLACK_LEVEL, local_mean
from tbscreen_export.network.recipe import TrainingField

PATCH_PX = 40
_STEPS = np.arange(PATCH_PX) - PATCH_PX // 2


def directions(field: TrainingField) -> Tensor:
    """The angle of each rod's long axis from the x axis, in radians."""
    xx, yy, xy = _moments(_weights(field, _density(_patches(field))))
    return torch.atan2(2 * xy, xx - yy) / 2


def appearance(field: TrainingField) -> NDArray[np.float32]:
    """A row for each box: its rod's contrast in each band, its hue, width and length."""
    patches = _patches(field)
    # A median follows a cell's edge, and passes over anything as thin as a rod.
    column = patches.reshape(-1, PATCH_PX, patches.shape[3])
    background = _density(cv2.medianBlur(column, 9).reshape(patches.shape).astype(np.uint8))
    detail = _density(patches) - background
    weights = _weights(field, detail)
    # A weighted median, since a speck or a cell's rim may lie across part of the rod.
    ordered, order = detail.flatten(2).sort()
    below = weights.flatten(1)[:, None].expand_as(order).gather(2, order).cumsum(2) < 0.5
    middle = below.sum(dim=2, keepdim=True).clamp(max=PATCH_PX**2 - 1)
    contrast = ordered.gather(2, middle)[..., 0]
    hue = contrast / contrast.norm(dim=1, keepdim=True).clamp(min=1e-6)
    xx, yy, xy = _moments(weights)
    spread = torch.hypot(xx - yy, 2 * xy)
    return np.column_stack([contrast, hue, xx + yy - spread, xx + yy + spread])


def _patches(field: TrainingField) -> NDArray[np.uint8]:
    height, width, _ = field.pixels.shape
    centres = ((field.boxes[:, :2] + field.boxes[:, 2:]) / 2).round().astype(int)
    rows = (centres[:, 1, None] + _STEPS).clip(0, height - 1)[:, :, None]
    columns = (centres[:, 0, None] + _STEPS).clip(0, width - 1)[:, None, :]
    return np.asarray(field.pixels[rows, columns])


def _density(patches: NDArray[np.uint8]) -> Tensor:
    return torch.log(torch.from_numpy(patches).permute(0, 3, 1, 2) + BLACK_LEVEL)


def _weights(field: TrainingField, density: Tensor) -> Tensor:
    """Each pixel's share of the stain in its box: (n, 40, 40)."""
    # Fuchsin takes green and leaves red; a fluorescent rod is simply bright.
    stain = density[:, 2] - density[:, 1] if density.shape[1] == 3 else density[:, 0]
    stain = stain - local_mean(stain, 15)
    reach = torch.from_numpy(field.boxes[:, 2:] - field.boxes[:, :2])[..., None] / 2
    within = torch.from_numpy(np.abs(_STEPS + 0.5)) <= reach
    stain = stain.clamp(min=0) * within[:, 1, :, None] * within[:, 0, None, :]
    share = stain / stain.amax(dim=(1, 2), keepdim=True).clamp(min=1e-6)
    rods = ((share - 0.15) / 0.85).clamp(min=0)
    return rods / rods.sum(dim=(1, 2), keepdim=True).clamp(min=1e-6)


def _moments(weights: Tensor) -> list[Tensor]:
    """The second central moments xx, yy and xy."""
    steps = torch.arange(PATCH_PX, dtype=torch.float32)
    x, y = (
        axis - (axis * weights).sum(dim=(1, 2), keepdim=True) for axis in (steps, steps[:, None])
    )
    return [(product * weights).sum(dim=(1, 2)) for product in (x * x, y * y, x * y)]
