"""What the network should have said about a batch, and how far off it was."""

import torch
from torch import Tensor
from torch.nn import functional

from tbscreen.vision.network_grid import CELL_PX, TYPICAL_SIDE_PX
from tbscreen_export.network.crops import Batch
from tbscreen_export.network.recipe import Recipe

CENTRE_SPREAD_PX = 2.6
REACH_PX = 9.0  # from a box's centre, within which its trust overrules a teacher
FLAT_TOP = 1.7  # every bacillus fills at least one cell, wherever in it the centre falls


def detection_loss(grid: Tensor, batch: Batch, recipe: Recipe, taught: Tensor | None) -> Tensor:
    """Compare `grid` with the marked boxes or, where those are guessed, with a teacher's grid."""
    axis = (torch.arange(grid.shape[-1], device=grid.device) + 0.5) * CELL_PX
    cells = torch.cartesian_prod(axis, axis).flip(1)
    outputs = grid.flatten(2).mT
    drawn = _boxes(outputs, cells)

    centres = (batch.boxes[..., :2] + batch.boxes[..., 2:]) / 2
    squared, nearest = (cells[:, None] - centres[:, None]).square().sum(dim=3).min(dim=2)
    marked = batch.boxes.gather(1, nearest[..., None].expand(-1, -1, 4))
    judged = batch.seen.flatten(1)
    trust = batch.trust.gather(1, nearest).clamp(max=1)
    near = (FLAT_TOP * torch.exp(squared / (-2 * CENTRE_SPREAD_PX**2))).clamp(max=1) * judged
    near = near * trust

    overlap, box_loss = _compare(drawn, marked)
    # A bacillus whose box is in doubt should rank lower.
    heat = near * overlap.detach().clamp(min=0.1).sqrt()
    box_loss = box_loss * near
    if taught is not None:
        lesson = taught.flatten(2).mT
        believed = lesson[..., 0].sigmoid() * judged * trust.where(squared < REACH_PX**2, 1)
        share = batch.guessed[:, None].float().clamp(min=recipe.teacher_share)
        heat = torch.lerp(heat, believed, share)
        taught_loss = _compare(drawn, _boxes(lesson, cells))[1] * believed.maximum(near)
        box_loss = torch.lerp(box_loss, taught_loss, share)
    errors = functional.binary_cross_entropy_with_logits(outputs[..., 0], heat, reduction="none")
    return (errors * judged + recipe.box_weight * box_loss).sum() / (4 * len(grid))


def _boxes(outputs: Tensor, cells: Tensor) -> Tensor:
    centres = cells + outputs[..., 1:3] * CELL_PX
    halves = outputs[..., 3:].clamp(-3, 3).exp() * (TYPICAL_SIDE_PX / 2)
    return torch.cat([centres - halves, centres + halves], dim=2)


def _compare(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """Intersection over union, and the generalised IoU loss (Rezatofighi et al. 2019)."""
    (a_low, a_high), (b_low, b_high) = a.chunk(2, dim=2), b.chunk(2, dim=2)
    shared = _area((a_high.minimum(b_high) - a_low.maximum(b_low)).clamp(min=0))
    union = _area(a_high - a_low) + _area(b_high - b_low) - shared
    hull = _area(a_high.maximum(b_high) - a_low.minimum(b_low))
    return shared / union, 2 - shared / union - union / hull


def _area(sides: Tensor) -> Tensor:
    return sides[..., 0] * sides[..., 1]
