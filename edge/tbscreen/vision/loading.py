"""From a bundle to the detector that runs it."""

import cv2

from tbscreen.bundle.archive import Bundle
from tbscreen.core.errors import BadInput
from tbscreen.vision.detector import Detector

UM_PER_PX_RANGE = (0.02, 1.0)


def detector_for(bundle: Bundle, um_per_px: float | None = None, threads: int = 1) -> Detector:
    settings = bundle.smear
    if um_per_px is None:
        um_per_px = settings.um_per_px
    finest, coarsest = UM_PER_PX_RANGE
    if not finest <= um_per_px <= coarsest:
        raise BadInput(
            f"A pixel size of {um_per_px:g} µm is outside {finest:g} to {coarsest:g} µm. "
            "Measure it with a stage micrometer."
        )
    if threads < 1:
        raise BadInput(f"{threads} threads cannot do any work. Give 1 or more.")
    cv2.setNumThreads(threads)
    if bundle.manifest.kind == "cascade":
        from tbscreen.vision.cascade import CascadeDetector

        return CascadeDetector(bundle, um_per_px, threads)
    from tbscreen.vision.network import NetworkDetector

    return NetworkDetector(bundle, um_per_px, threads)
