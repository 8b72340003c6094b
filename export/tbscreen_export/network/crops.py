"""Random training crops, as other microscopes, stains and cameras might have shown them.

Everything is done on whole batches of tensors, so it runs on whichever device trains.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from tbscreen.vision.network_grid import CELL_PX
from tbscreen.vision.network_view import WHITE
from tbscreen_export.network.model import BLACK_LEVEL
from tbscreen_export.network.recipe import Recipe, TrainingField
from tbscreen_export.network.rods import directions

CROP_PX = 128
WINDOW_PX = 208  # holds a crop that has been turned and zoomed out
BOXES_PER_CROP = 24
BOX_MARGIN_PX = 8.0  # how much larger than its rod a box is drawn
_COARSE_SHARE = 0.12  # of crops, as a camera with pixels twice as wide would show them
_COMPRESSED_SHARE = 0.12  # of crops, with fine colour lost as JPEG loses it
FAR_AWAY = 1e4  # where absent boxes are put


@dataclass(frozen=True, slots=True)
class Batch:
    pixels: Tensor  # (n, bands, 128, 128), 0 to 255
    unclipped: Tensor  # the same before any overexposure, for a teacher
    boxes: Tensor  # (n, m, 4)
    trust: Tensor  # (n, m): see TrainingField
    seen: Tensor  # (n, 32, 32): the cells that show the field, not padding
    guessed: Tensor  # (n,): see TrainingField


class CropSource:
    def __init__(self, fields: Sequence[TrainingField], recipe: Recipe, device: torch.device):
        self._recipe, self._device = recipe, device
        self._bands = fields[0].pixels.shape[2]
        flat = np.concatenate([field.pixels.reshape(-1, self._bands) for field in fields])
        self._pixels = torch.from_numpy(flat).to(device)
        self._sizes = torch.tensor([field.pixels.shape[1::-1] for field in fields], device=device)
        areas = self._sizes.prod(dim=1)
        self._starts = areas.cumsum(0) - areas
        marks = [_marks(field) for field in fields]
        self._marks = pad_sequence(marks, batch_first=True, padding_value=FAR_AWAY).to(device)
        self._counts = torch.tensor([len(field.boxes) for field in fields], device=device)
        self._guessed = torch.tensor([field.guessed for field in fields], device=device)
        self._borders = torch.tensor([field.unjudged_px for field in fields], device=device)
        # One large slide must not drown what the small ones have to teach.
        members = Counter(field.group for field in fields)
        weights = torch.tensor([members[field.group] ** -0.5 for field in fields])
        self._cumulative = (weights.cumsum(0) / weights.sum()).to(device)

    def batch(self) -> Batch:
        chosen = torch.searchsorted(self._cumulative[:-1], self._uniform(0, 1))
        density, boxes, seen = self._cut(chosen)
        unclipped = self._photograph(self._restain(density))
        pixels = self._overexpose(unclipped).contiguous(memory_format=torch.channels_last)
        return Batch(pixels, unclipped, boxes[..., :4], boxes[..., 4], seen, self._guessed[chosen])

    def _uniform(self, low: float, high: float, *shape: int) -> Tensor:
        return torch.empty(self._recipe.batch, *shape, device=self._device).uniform_(low, high)

    def _chance(self, share: float, *shape: int) -> Tensor:
        return self._uniform(0, 1, *shape) < share

    def _steps(self, count: int) -> Tensor:
        return torch.arange(count, device=self._device)

    def _cut(self, chosen: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Turned, mirrored and zoomed crops as log brightness; half are near a bacillus."""
        sizes, marks, counts = self._sizes[chosen], self._marks[chosen], self._counts[chosen]
        rod = marks[self._steps(len(chosen)), (self._uniform(0, 1) * counts).long(), :2]
        centres = torch.where(
            self._chance(0.5, 1) & (counts[:, None] > 0),
            rod + self._uniform(-0.45, 0.45, 2) * CROP_PX,
            self._uniform(0, 1, 2) * sizes,
        )
        centres = torch.minimum(centres.clamp(min=CROP_PX / 3), sizes - CROP_PX / 3).round()
        places = centres.long()[..., None] + self._steps(WINDOW_PX) - WINDOW_PX // 2
        places = torch.minimum(places.clamp(min=0), sizes[..., None] - 1)
        rows = self._starts[chosen, None] + places[:, 1] * sizes[:, :1]
        window = self._pixels[rows[:, :, None] + places[:, 0, None, :]].permute(0, 3, 1, 2)

        to_field, to_crop = self._warps()
        axis = self._steps(CROP_PX) + (0.5 - CROP_PX / 2)
        grid = axis[:, None] * to_field[:, None, None, :, 0]
        grid = grid + axis[:, None, None] * to_field[:, None, None, :, 1]
        pixels = functional.grid_sample(
            window.float(), grid * (2 / WINDOW_PX), "bicubic", "border", align_corners=False
        )
        cells = grid[:, CELL_PX // 2 :: CELL_PX, CELL_PX // 2 :: CELL_PX] + centres[:, None, None]
        border = self._borders[chosen, None, None, None]
        seen = ((cells >= border) & (cells <= sizes[:, None, None] - border)).all(dim=-1)
        density = torch.log(pixels.clamp(min=0) + BLACK_LEVEL)
        return density, _warp_boxes(marks, centres, to_crop), seen

    def _warps(self) -> tuple[Tensor, Tensor]:
        """Matrices from crop to field, and back."""
        quarters = self._uniform(0, 4).floor() * (math.pi / 2)
        turn = quarters + self._uniform(-1, 1) * math.pi * self._chance(self._recipe.turned_share)
        rotation = torch.stack([turn.cos(), -turn.sin(), turn.sin(), turn.cos()], 1).view(-1, 2, 2)
        zoom = torch.exp(
            self._uniform(-1, 1, 1) * 0.25 * self._recipe.distortion + self._uniform(-0.07, 0.07, 2)
        )
        zoom = torch.where(self._chance(0.5, 2), zoom, -zoom)
        return rotation * zoom[:, None, :], rotation.mT / zoom[:, :, None]

    def _restain(self, density: Tensor) -> Tensor:
        """Change contrast, saturation and hue about each crop's own mean; return brightness."""
        strength, bands = self._recipe.distortion, self._bands
        mean = density.mean(dim=(2, 3), keepdim=True)
        saturation = torch.exp(self._uniform(-0.35, 0.35, 1, 1) * strength)
        mixing = saturation * torch.eye(bands, device=self._device) + (1 - saturation) / bands
        leak = self._uniform(-0.15, 0.15, bands, bands) * strength
        mixing = mixing + leak - leak.mean(dim=2, keepdim=True)
        mixing = mixing * torch.exp(self._uniform(-0.4, 0.4, 1, 1) * strength)
        mixing = mixing * torch.exp(self._uniform(-0.08, 0.08, bands, 1) * strength)
        varied = (mixing @ (density - mean).flatten(2)).view(density.shape)
        exposure = self._uniform(-0.5, 0.0, 1, 1, 1) + self._uniform(-0.2, 0.2, bands, 1, 1)
        return torch.exp(varied + mean + exposure) - BLACK_LEVEL

    def _photograph(self, pixels: Tensor) -> Tensor:
        """Defocus or sharpening, coarse pixels, compression, noise, hot pixels and clipping."""
        sigma = self._uniform(0.5, 1.3, 1)
        kernel = torch.softmax(-(((self._steps(7) - 3) / sigma) ** 2) / 2, dim=1)
        kernel = kernel.repeat_interleave(self._bands, dim=0)
        soft = functional.pad(pixels, (3, 3, 3, 3), "replicate").flatten(0, 1)[None]
        soft = functional.conv2d(soft, kernel[:, None, None, :], groups=len(kernel))
        soft = functional.conv2d(soft, kernel[:, None, :, None], groups=len(kernel))
        amount = self._uniform(-0.7, 1.5, 1, 1, 1).clamp(max=1) * self._chance(
            0.5 * self._recipe.distortion, 1, 1, 1
        )
        pixels = torch.lerp(pixels, soft.view(pixels.shape), amount)
        coarse = functional.interpolate(functional.avg_pool2d(pixels, 2), None, 2, "bicubic")
        pixels = torch.where(self._chance(_COARSE_SHARE, 1, 1, 1), coarse, pixels)
        colour = pixels - pixels.mean(dim=1, keepdim=True)
        blocky = functional.interpolate(functional.avg_pool2d(colour, 4), None, 4)
        lost = self._uniform(0.3, 1, 1, 1, 1) * self._chance(_COMPRESSED_SHARE, 1, 1, 1)
        pixels = pixels + lost * (blocky - colour)
        pixels = (
            pixels
            + torch.randn_like(pixels)
            * 3
            * self._recipe.distortion
            * self._uniform(0, 1, 1, 1, 1) ** 3
        )
        hot = torch.rand_like(pixels) < 5e-4 * self._chance(0.1, 1, 1, 1)
        return (pixels + hot * self._uniform(10, 200, 1, 1, 1)).clamp(0, 255)

    def _overexpose(self, pixels: Tensor) -> Tensor:
        if self._bands == 1:
            return pixels
        green = pixels[:, 1:2].mean(dim=(2, 3), keepdim=True).clamp(min=1)
        clipped = (pixels * self._uniform(0.7, 1.15, 1, 1, 1) / green).clamp(max=1) * WHITE
        return torch.where(self._chance(self._recipe.clipped_share, 1, 1, 1), clipped, pixels)


def _marks(field: TrainingField) -> Tensor:
    """Rows of centre, the rod's extent as a vector, the box's margin and trust, then an absent one.

    Turning the rod and adding the margin back keeps a box as loose as it was drawn.
    """
    absent = torch.full((1, 6), FAR_AWAY)
    if not len(field.boxes):
        return absent
    boxes = torch.from_numpy(field.boxes)
    sides = boxes[:, 2:] - boxes[:, :2]
    margin = (0.75 * sides.amin(dim=1, keepdim=True)).clamp(max=BOX_MARGIN_PX)
    extent = sides - margin
    extent[:, 1] *= torch.where(directions(field) < 0, -1, 1)
    trust = torch.ones(len(boxes)) if field.trust is None else torch.from_numpy(field.trust)
    marks = torch.column_stack([boxes[:, :2] + sides / 2, extent, margin, trust])
    return torch.cat([marks, absent])


def _warp_boxes(marks: Tensor, origins: Tensor, to_crop: Tensor) -> Tensor:
    centres = (marks[..., :2] - origins[:, None]) @ to_crop.mT
    zoom = to_crop.norm(dim=2)[:, None]
    halves = ((marks[..., 2:4] @ to_crop.mT).abs() + marks[..., 4:5] * zoom) / 2
    boxes = torch.cat([centres - halves, centres + halves], dim=2) + CROP_PX / 2
    distance = centres.abs().amax(dim=2)
    # A box at the frame's edge is drawn round what shows of the bacillus.
    boxes = torch.where(distance[..., None] < CROP_PX / 2, boxes.clamp(0, CROP_PX), FAR_AWAY)
    nearest = distance.topk(min(BOXES_PER_CROP, distance.shape[1]), largest=False).indices
    trusted = torch.cat([boxes, marks[..., 5:]], dim=2)
    return trusted.gather(1, nearest[..., None].expand(-1, -1, 5))
