"""An offline tuberculosis screening station."""

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pathlib import Path

    from tbscreen.vision.detector import Detector

# Unless this is set before it loads, onnxruntime stores a device ID and reports to its maker.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"


def load_detector(
    bundle: "str | Path" = "auramine",
    um_per_px: float | None = None,
    threads: int = 1,
    data: "str | Path | None" = None,
) -> "Detector":
    """Load a built-in detector by name, or a bundle file.

    A file's signing key must have been accepted in the station folder `data`.
    `um_per_px` defaults to the pixel size that the bundle was made for.
    """
    from tbscreen.station.home import Home
    from tbscreen.vision.loading import detector_for

    return detector_for(Home.at(data).open_bundle(bundle), um_per_px, threads)
