"""What training and adapting ask of either kind of detector."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, Protocol

from numpy.typing import ArrayLike

from tbscreen.bundle.archive import Bundle
from tbscreen.bundle.manifest import MODEL_CARD, Kind, Manifest, SmearSettings
from tbscreen.core.errors import BadInput
from tbscreen.vision.detector import FieldAnalysis, Frame
from tbscreen_export.signing import sign_in_memory

# Reviewed crops name no slide, so they are never left out of training.
REVIEWED = "reviewed crops"


@dataclass(frozen=True, slots=True)
class Model:
    kind: Kind
    settings: dict[str, Any]
    files: dict[str, bytes]
    description: str  # for the model card

    def manifest(self, name: str, smear: SmearSettings) -> Manifest:
        return Manifest(name=name, kind=self.kind, smear=smear, model=self.settings)

    def with_card(self, card: str) -> dict[str, bytes]:
        return {**self.files, MODEL_CARD: card.encode()}

    def on_trial(self, smear: SmearSettings) -> Bundle:
        return sign_in_memory(self.manifest("trial", smear), self.with_card(self.description))


class Learner(Protocol):
    """Keeps what it needs of each frame, then fits as often as asked.

    `seen` is the current detector's analysis of the frame, down to a low score.
    """

    def add_boxed(self, frame: Frame, um_per_px: float, boxes: ArrayLike, group: str) -> None: ...

    def add_negative(self, frame: Frame, um_per_px: float, seen: FieldAnalysis, group: str) -> None:
        """Whatever was detected is a false alarm."""

    def add_positive(
        self, frame: Frame, um_per_px: float, seen: FieldAnalysis, min_score: float, group: str
    ) -> None:
        """Detections from `min_score` up are probably bacilli; nothing is known of the rest."""

    def add_reviewed(self, crop: Frame, is_bacillus: bool) -> None: ...

    def fit(self, left_out: Collection[str] = ()) -> Model:
        """Learn from every group but those in `left_out`."""


def require_writable(out: Path) -> None:
    """Find out now, rather than after an hour's training."""
    if out.is_dir():
        raise BadInput(f"{out} is a folder. Give the bundle's file name, such as site.zip.")
    out.parent.mkdir(parents=True, exist_ok=True)
    TemporaryFile(dir=out.parent).close()
