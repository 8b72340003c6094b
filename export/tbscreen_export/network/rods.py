"""Marked bacilli cut out of their fields: which way each lies, and clumps made from them."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from tbscreen_export.network.model import BLACK_LEVEL, local_mean
from tbscreen_export.network.recipe import TrainingField

PATCH_PX = 40
CLUMP_SIZES = (3, 8)
FUCHSIN = ((-0.75, -1.0, -0.15), (-0.25, -0.8, 0.2))  # the range of its effect on blue, green, red


def cut_rods(field: TrainingField) -> Tensor:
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


def directions(rods: Tensor) -> Tensor:
    """The angle of each rod's long axis from the x axis, in radians."""
    weight = rods / rods.sum(dim=(1, 2), keepdim=True).clamp(min=1e-6)
    steps = torch.arange(PATCH_PX, dtype=torch.float32)
    x, y = (
        axis - (axis * weight).sum(dim=(1, 2), keepdim=True) for axis in (steps, steps[:, None])
    )
    return torch.atan2((2 * x * y * weight).sum((1, 2)), ((x * x - y * y) * weight).sum((1, 2))) / 2


def make_clumps(rods_by_field: Sequence[Tensor], count: int) -> Tensor:
    """Heaps of fuchsin-stained rods, from cords to crossings, as log brightness to add.

    People who mark single bacilli pass over clumps, so the marks alone teach that a clump is
    background.
    """
    stocked = [rods for rods in rods_by_field if len(rods)]
    clumps = []
    for index in torch.randint(len(stocked), (count,)).tolist():
        size = int(torch.randint(CLUMP_SIZES[0], CLUMP_SIZES[1] + 1, ()))
        rods = stocked[index][torch.randint(len(stocked[index]), (size,))]
        disorder = 0.1 + torch.rand(()) ** 2
        turn = directions(rods) + math.pi * torch.rand(()) + disorder * torch.randn(size)
        shift = (torch.rand(size, 2) - 0.5) * (0.2 + 0.4 * torch.rand(()))
        shift -= shift.mean(dim=0)
        rotation = torch.stack([turn.cos(), -turn.sin(), turn.sin(), turn.cos()], 1).view(-1, 2, 2)
        affine = torch.cat([rotation, rotation @ shift[..., None]], dim=2)
        grid = functional.affine_grid(affine, [size, 1, PATCH_PX, PATCH_PX], align_corners=False)
        heap = functional.grid_sample(rods[:, None], grid, align_corners=False).sum(dim=0)
        # A heap is thicker than the depth of field, so part of it is out of focus.
        heap = torch.lerp(heap, functional.avg_pool2d(heap, 3, 1, 1), torch.rand(()))
        heap = heap / heap.max().clamp(min=1e-6) * (0.2 + 0.6 * torch.rand(()))
        clumps.append(heap * torch.lerp(*torch.tensor(FUCHSIN), torch.rand(3))[:, None, None])
    return torch.stack(clumps)
