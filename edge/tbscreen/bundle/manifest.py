"""What a bundle says about itself."""

from typing import Annotated, Any, Literal

import msgspec

from tbscreen.core.grading import SCALES
from tbscreen.core.posterior import Calibration
from tbscreen.core.sequential import SafeRule

FORMAT = 1
MANIFEST = "manifest.json"
SIGNATURE = "signature.json"
MODEL_CARD = "MODEL_CARD.md"

Stain = Literal["auramine", "zn"]
Kind = Literal["cascade", "network", "xray"]


class SmearSettings(msgspec.Struct, frozen=True, kw_only=True):
    stain: Stain
    um_per_px: Annotated[float, msgspec.Meta(gt=0)]  # used when no microscope profile gives one
    min_score: Annotated[float, msgspec.Meta(ge=0, le=1)]  # the betas hold at this threshold
    scale: str
    calibration: Calibration
    # Width and height of the frames that um_per_px belongs to. None for a site's own bundle.
    frame_px: tuple[int, int] | None = None

    def __post_init__(self) -> None:
        if self.scale not in SCALES:
            raise ValueError(f"unknown grading scale {self.scale!r}")

    @property
    def rule(self) -> SafeRule:
        return SafeRule(self.calibration, SCALES[self.scale])


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    name: str
    kind: Kind
    smear: SmearSettings | None = None
    model: dict[str, Any] = {}  # the model's own thresholds; see Bundle.model_settings
    files: dict[str, str] = {}  # SHA-256 of every other file, filled in by pack_bundle


class Signature(msgspec.Struct, frozen=True):
    """Ed25519 over the manifest's bytes, both in hexadecimal."""

    public_key: Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]{64}\Z")]
    signature: Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]{128}\Z")]
