"""A small fully convolutional network that marks bacilli on a grid of 4 x 4 pixel cells."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from tbscreen.vision.network_grid import OUTPUTS

BLACK_LEVEL = 8.0  # of 255; keeps the logarithm of dark, noisy pixels calm
BACKGROUND_POOL, BACKGROUND_WINDOW = 8, 5  # the background is the mean of 40 x 40 pixels
DETAIL_WINDOW = 7
DENSITY_GAIN, DETAIL_GAIN = 2.0, 8.0


def density_and_detail(pixels: Tensor) -> Tensor:
    """Log brightness against its wide and its near surroundings.

    Both are free of exposure, white balance and shading. Cells swamp a thin rod in the first.
    """
    density = torch.log(pixels + BLACK_LEVEL)
    coarse = local_mean(functional.avg_pool2d(density, BACKGROUND_POOL), BACKGROUND_WINDOW)
    density = density - functional.interpolate(coarse, None, BACKGROUND_POOL, "bilinear")
    detail = density - local_mean(density, DETAIL_WINDOW)
    return torch.cat([density * DENSITY_GAIN, detail * DETAIL_GAIN], dim=1)


def local_mean(image: Tensor, side: int) -> Tensor:
    for window, padding in (((side, 1), (side // 2, 0)), ((1, side), (0, side // 2))):
        image = functional.avg_pool2d(image, window, 1, padding, count_include_pad=False)
    return image


class Layer(nn.Module):
    """A convolution with batch normalisation, which export folds into it."""

    def __init__(self, inputs: int, outputs: int, side: int = 3, stride: int = 1) -> None:
        super().__init__()
        self.convolution = nn.Conv2d(inputs, outputs, side, stride, side // 2, bias=False)
        self.norm = nn.BatchNorm2d(outputs)

    def forward(self, features: Tensor, shortcut: Tensor | None = None) -> Tensor:
        features = self.norm(self.convolution(features))
        return functional.relu(features if shortcut is None else features + shortcut)


class Network(nn.Module):
    """Three stages, at a half, a quarter and an eighth of the input's resolution."""

    def __init__(self, bands: int, widths: tuple[int, ...], depths: tuple[int, ...]) -> None:
        super().__init__()
        fine, middle, coarse = widths
        self.bands = bands
        entries = (
            Layer(2 * bands, fine, 5, 2),
            Layer(fine, middle, 3, 2),
            Layer(middle, coarse, 3, 2),
        )
        self.stages = nn.ModuleList(
            nn.ModuleList([entry, *(Layer(width, width) for _ in range(depth))])
            for entry, width, depth in zip(entries, widths, depths, strict=True)
        )
        self.lateral = Layer(coarse, middle, 1)
        self.merge = Layer(middle, middle)
        self.head = nn.Conv2d(middle, OUTPUTS, 1)
        with torch.no_grad():
            self.head.weight.mul_(0.1)
            self.head.bias.copy_(torch.tensor([-4.5, 0, 0, 0, 0]))  # bacilli are rare

    def forward(self, pixels: Tensor) -> Tensor:
        """From (n, bands, height, width) in 0-255 to the grid that `network_grid` reads."""
        features, ends = density_and_detail(pixels), []
        for entry, *residuals in self.stages:
            features = entry(features)
            for layer in residuals:
                features = layer(features, features)
            ends.append(features)
        context = functional.interpolate(self.lateral(ends[2]), scale_factor=2)
        features = self.merge(ends[1] + context)
        with torch.autocast(pixels.device.type, enabled=False):
            return self.head(features.float())
