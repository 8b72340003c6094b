"""Giving a bundle new betas."""

from pathlib import Path

from msgspec.structs import replace

from tbscreen.bundle.archive import Bundle
from tbscreen.bundle.manifest import MODEL_CARD
from tbscreen.cli.output import printable
from tbscreen.core.posterior import Calibration, p_negative_of
from tbscreen_export.signing import write_bundle


def describe(calibration: Calibration) -> str:
    negative, positive = calibration.negative, calibration.positive
    return (
        f"Negative slides: beta({negative.a:.5g}, {negative.b:.5g}).\n"
        f"Positive slides: beta({positive.a:.5g}, {positive.b:.5g}).\n"
        f"Stop as positive at p(negative) <= {p_negative_of(calibration.positive_at_nano):.3g}, "
        f"and as negative at >= {p_negative_of(calibration.negative_at_nano):.3g} "
        "once a length is covered."
    )


def next_steps(path: Path) -> str:
    name = printable(path)
    return (
        f"Wrote {name}. A station that trusts this workstation's key (tbscreen-export key) "
        f"takes it with: tbscreen bundle install {name}"
    )


def write_recalibrated(
    bundle: Bundle, calibration: Calibration, scale: str, slides: int, path: Path
) -> Bundle:
    smear = replace(bundle.smear, calibration=calibration, scale=scale)
    note = (
        f"\n## Site calibration\n\nThese betas, fitted to {slides} slides and graded on {scale}, "
        f"replace those of bundle {bundle.sha256[:12]}. Per-slide figures above do not apply.\n\n"
        f"{describe(calibration)}\n"
    )
    files = {**bundle.files, MODEL_CARD: bundle.file(MODEL_CARD) + note.encode()}
    return write_bundle(path, replace(bundle.manifest, smear=smear), files)
