"""The settings of a training run."""

from dataclasses import dataclass, replace
from typing import Literal


@dataclass(frozen=True, slots=True)
class Schedule:
    backbone: str
    epochs: int
    learning_rate: float
    weight_decay: float = 0.05
    batch: int = 64
    optimiser: Literal["adamw", "sgd"] = "adamw"  # SGD has momentum 0.9 and a constant rate


@dataclass(frozen=True, slots=True)
class Recipe:
    first: Schedule
    second: Schedule
    folds: int
    # True: one split, whole films, mild augmentation, the best epoch on validation, and phase II
    # on the pool's hard labels alone. Otherwise see phases.py.
    as_published: bool = False
    final_epochs: int = 0  # of the network that is shipped, which learns from every fold
    gate: Schedule = Schedule("resnet18-short", 80, 2e-3, batch=128)

    def lasting(self, epochs: int) -> "Recipe":
        return replace(
            self,
            first=replace(self.first, epochs=epochs),
            second=replace(self.second, epochs=epochs),
            gate=replace(self.gate, epochs=epochs),
            final_epochs=epochs,
        )


_PAPER = Schedule("resnet50", 50, 1e-3, weight_decay=1e-5, batch=16, optimiser="sgd")
RECIPES = {
    "best": Recipe(
        Schedule("dinov2-small", 24, 1e-4),
        Schedule("resnet18", 36, 3e-3, batch=128),
        5,
        final_epochs=160,
    ),
    "quick": Recipe(
        Schedule("resnet18", 6, 1e-3, batch=32),
        Schedule("resnet18", 6, 1e-3, batch=32),
        3,
        final_epochs=12,
    ),
    "paper": Recipe(_PAPER, _PAPER, 5, as_published=True),
}
