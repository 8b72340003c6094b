"""What a network is trained on, and how."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, slots=True)
class TrainingField:
    """A field as the network sees it: at its pixel size, with boxes in those pixels."""

    pixels: NDArray[np.uint8]  # (height, width, bands)
    boxes: NDArray[np.float32]  # (n, 4): xmin, ymin, xmax, ymax
    group: str
    guessed: bool = False  # the boxes are a detector's, so the teacher's doubts count too
    trust: NDArray[np.float32] | None = None  # (n,): each box's chance of a bacillus, if not 1
    unjudged_px: int = 0  # the width of a border about which nothing is known


@dataclass(frozen=True, slots=True)
class Recipe:
    steps: int = 2000
    batch: int = 16
    widths: tuple[int, int, int] = (32, 64, 96)
    depths: tuple[int, int, int] = (1, 2, 3)
    learning_rate: float = 4e-3
    weight_decay: float = 0.1
    seed: int = 0
    distortion: float = 1.0  # scales the changes of colour, zoom, focus and noise
    turned_share: float = 0.6  # of crops, turned by any angle rather than by quarters
    clipped_share: float = 0.0  # of bright-field crops, overexposed until the glass is white
    box_weight: float = 2.0
    teacher_share: float = 0.0  # of the targets where boxes are marked, not guessed
    averaged_share: float = 0.1  # the weights kept are a running mean over this share of the steps
