"""The curated films, as the training phases take them."""

from dataclasses import dataclass, fields

import torch
from torch import Tensor

from tbscreen.xray.framing import WHOLE

# ChestX-ray14's names. Tuberculosis can look like any of the first group.
LIKE_TB = (
    "infiltration",
    "consolidation",
    "nodule",
    "mass",
    "fibrosis",
    "effusion",
    "pleural thickening",
    "pneumonia",
)
FINDINGS = (*LIKE_TB, "atelectasis", "cardiomegaly", "pneumothorax", "emphysema", "edema", "hernia")


@dataclass(frozen=True, slots=True)
class FilmSet:
    """One row for each film. What is not known is NaN."""

    pictures: Tensor  # uint8 (count, 1, side, side)
    lungs: Tensor  # (count, 4) boxes
    tb: Tensor  # 1 or 0; NaN marks the pool
    findings: Tensor  # (count, len(FINDINGS))
    fold: Tensor  # a patient's films share one

    def __len__(self) -> int:
        return len(self.pictures)

    def __getitem__(self, rows: Tensor) -> "FilmSet":
        return FilmSet(*(getattr(self, field.name)[rows] for field in fields(self)))

    def to(self, device: torch.device) -> "FilmSet":
        return FilmSet(*(getattr(self, field.name).to(device) for field in fields(self)))

    @property
    def labelled(self) -> Tensor:
        return ~self.tb.isnan()

    @property
    def suspect(self) -> Tensor:
        """A weak label: 1 for a finding like tuberculosis, 0 for no finding, otherwise NaN."""
        alike = self.findings[:, : len(LIKE_TB)].amax(1)
        return torch.where(alike == self.findings.amax(1), alike, torch.nan)

    @property
    def whole(self) -> Tensor:
        """Boxes that hold the whole of each film."""
        return torch.tensor(WHOLE, device=self.lungs.device).expand(len(self), 4)
