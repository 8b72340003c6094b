"""From a field's detections to the integers that the posterior takes."""

from typing import NamedTuple

from tbscreen.core.posterior import PATCH_SIDE_UM
from tbscreen.vision.detector import FieldAnalysis


class Tally(NamedTuple):
    area_um2: int
    bacilli: int
    hits: int


def tally(analysis: FieldAnalysis, um_per_px: float) -> Tally:
    """A detection belongs to the patch that holds its centre, and a patch counts at most one."""
    patch_px = PATCH_SIDE_UM / um_per_px
    boxes = (detection.box for detection in analysis.detections)
    patches = {((x0 + x1) / 2 // patch_px, (y0 + y1) / 2 // patch_px) for x0, y0, x1, y1 in boxes}
    return Tally(round(analysis.area_mm2 * 1e6), len(analysis.detections), len(patches))
