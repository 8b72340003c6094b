"""Which way each marked bacillus lies, so that its box can be turned with it."""

import numpy as np
import torch
from torch import Tensor

from tbscreen_export.network.model import BLACK_LEVEL, local_mean
from tbscreen_export.network.recipe import TrainingField

PATCH_PX = 40


def _cut_rods(field: TrainingField) -> Tensor:
    """The stain in each box alone, from 0 to 1: (n, 40, 40)."""
    half = PATCH_PX // 2
    height, width, _ = field.pixels.shape
    centres = ((field.boxes[:, :2] + field.boxes[:, 2:]) / 2).round().astype(int)
    steps = np.arange(-half, half)
    rows = (centres[:, 1, None] + steps).clip(0, height - 1)[:, :, None]
    columns = (centres[:, 0, None] + steps).clip(0, width - 1)[:, None, :]
    patches = torch.from_numpy(field.pixels[rows, columns]).permute(0, 3, 1, 2)
    density = torch.log(patches + BLACK_LEVEL)
    # Fuchsin takes green and leaves red; a fluorescent rod is simply bright.
    stain = density[:, 2] - density[:, 1] if density.shape[1] == 3 else density[:, 0]
    stain = stain - local_mean(stain, 15)
    reach = torch.from_numpy(field.boxes[:, 2:] - field.boxes[:, :2])[..., None] / 2
    within = torch.from_numpy(np.abs(steps + 0.5)) <= reach
    stain = stain.clamp(min=0) * within[:, 1, :, None] * within[:, 0, None, :]
    share = stain / stain.amax(dim=(1, 2), keepdim=True).clamp(min=1e-6)
    return ((share - 0.15) / 0.85).clamp(min=0)


def directions(field: TrainingField) -> Tensor:
    """The angle of each rod's long axis from the x axis, in radians."""
    rods = _cut_rods(field)
    weight = rods / rods.sum(dim=(1, 2), keepdim=True).clamp(min=1e-6)
    steps = torch.arange(PATCH_PX, dtype=torch.float32)
    x, y = (
        axis - (axis * weight).sum(dim=(1, 2), keepdim=True) for axis in (steps, steps[:, None])
    )
    return torch.atan2((2 * x * y * weight).sum((1, 2)), ((x * x - y * y) * weight).sum((1, 2))) / 2
