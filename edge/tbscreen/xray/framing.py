"""From a film to what the networks see. Training uses the same functions."""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from PIL import Image

Grey = NDArray[np.uint8]  # (height, width); bone is bright
Box = tuple[float, float, float, float]  # left, top, right, bottom, as fractions of a picture
Array = TypeVar("Array", bound=Any)  # a NumPy array or a PyTorch tensor

SQUARE_PX = 256
GATE_PX = 128
NETWORK_PX = 224
WHOLE: Box = (0.0, 0.0, 1.0, 1.0)
LUNG_MARGIN = 0.08  # of the lungs' box, on each side
BOX_GAIN = 10.0  # the gate's box outputs share one int8 scale with its much larger logits


def square(picture: Grey) -> Grey:
    """Every film is brought to the detail and shape of those that the networks learned from."""
    size = (SQUARE_PX, SQUARE_PX)
    return np.asarray(Image.fromarray(picture).resize(size, Image.Resampling.BICUBIC))


def gate_view(squared: Grey) -> NDArray[np.float32]:
    halved = Image.fromarray(squared).reduce(SQUARE_PX // GATE_PX)
    return standardised(np.asarray(halved, np.float32) / 255)


def with_margin(lungs: Array) -> Array:
    """Widen boxes, given along the last axis, to take in the chest wall and apices."""
    widened: Array = lungs + LUNG_MARGIN * (lungs - lungs[..., [2, 3, 0, 1]])
    return widened


def network_view(squared: Grey, box: Box) -> NDArray[np.float32]:
    """The part of the film inside `box`. Past the film's edge, the edge is repeated."""
    left, top, right, bottom = box
    rows = _stretched_rows(squared.astype(np.float32) / 255, top, bottom)
    return standardised(_stretched_rows(rows.T, left, right).T)


def _stretched_rows(levels: NDArray[np.float32], start: float, end: float) -> NDArray[np.float32]:
    centres = start + (end - start) * (np.arange(NETWORK_PX) + 0.5) / NETWORK_PX
    places = (centres * len(levels) - 0.5).clip(0, len(levels) - 1)
    above = places.astype(int).clip(max=len(levels) - 2)
    share = (places - above).astype(np.float32)[:, None]
    rows: NDArray[np.float32] = levels[above] * (1 - share) + levels[above + 1] * share
    return rows


def standardised(views: Array) -> Array:
    """Remove exposure and contrast, judged in the middle, where there is no label or border."""
    edge = views.shape[-1] // 8
    middle = views[..., edge:-edge, edge:-edge]
    mean = middle.mean((-2, -1))[..., None, None]
    spread = ((middle - mean) ** 2).mean((-2, -1))[..., None, None] ** 0.5
    result: Array = ((views - mean) / (spread + 0.004)).clip(-4, 4)
    return result
