"""Whether the lungs show enough to be scored. A network takes lungs without detail for clear."""

import numpy as np
from numpy.typing import NDArray

from tbscreen.xray.framing import SQUARE_PX, Grey
from tbscreen.xray.refusal import FilmRefusal, FilmRefused

# These refuse none of 4,083 frontal films from Shenzhen, the NIH and other public sets.
MIN_LUNGS_PX = 64
MAX_FLAT_SHARE = 0.25
MIN_SHARPNESS = 0.2
_BLOCK_PX = 6


def check_detail(squared: Grey, lungs: NDArray[np.float32], width_px: int) -> None:
    """`lungs` is a box in fractions of a picture that was `width_px` wide. Raises FilmRefused."""
    left, top, right, bottom = (lungs.clip(0, 1) * SQUARE_PX).astype(int)
    if min(bottom - top, (right - left) * min(1, width_px / SQUARE_PX)) < MIN_LUNGS_PX:
        raise FilmRefused(FilmRefusal.TOO_SMALL)
    view = squared[top:bottom, left:right].astype(np.int16)
    # The gate may take the lungs to begin below a gap, so look above them too.
    if _has_gap(squared[max(0, top - len(view) // 3) : bottom, left:right]):
        raise FilmRefused(FilmRefusal.UNREADABLE)
    if _flat_share(view) > MAX_FLAT_SHARE or _sharpness(view) < MIN_SHARPNESS:
        raise FilmRefused(FilmRefusal.NO_DETAIL)


def _has_gap(view: Grey) -> bool:
    """A plain band between two parts of a film: an uncompressed file that was not all written."""
    filled = np.flatnonzero((np.diff(view, axis=1) != 0).mean(axis=1) > 0.5)
    plain = np.flatnonzero(np.ptp(view, axis=1) == 0)
    return len(filled) > 0 and bool(((filled[0] < plain) & (plain < filled[-1])).any())


def _flat_share(view: NDArray[np.int16]) -> float:
    """How much is of one level: over- or underexposed, windowed away, or masked."""
    rows, columns = (side // _BLOCK_PX for side in view.shape)
    blocks = view[: rows * _BLOCK_PX, : columns * _BLOCK_PX].reshape(rows, _BLOCK_PX, columns, -1)
    return float((np.ptp(blocks, axis=(1, 3)) == 0).mean())


def _sharpness(view: NDArray[np.int16]) -> float:
    """The contrast of vessels' width against that of ribs', from top to bottom."""
    # Summing across keeps noise and rounding from passing for detail.
    strips = np.add.reduceat(view, np.arange(0, view.shape[1], 4), axis=1)
    fine, coarse = (
        np.abs(strips[2 * reach :] + strips[: -2 * reach] - 2 * strips[reach:-reach]).mean()
        for reach in (2, 6)
    )
    return float(fine / (coarse + 1e-6))
