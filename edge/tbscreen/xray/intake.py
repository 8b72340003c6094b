"""From a DICOM, PNG or JPEG file to grey pixels. Nothing that names the patient is kept."""

import io
import warnings
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

from tbscreen.xray.framing import Grey
from tbscreen.xray.refusal import FilmRefusal, FilmRefused

MAX_FILE_BYTES = 128 * 2**20
MAX_PIXELS = 40_000_000  # the largest detectors have about 25 million
MIN_SIDE_PX = 128
WORKING_PX = 768  # larger films are reduced by a whole factor, to no less than this
_FORMATS = ("PNG", "JPEG", "TIFF", "BMP")
_MIN_LEVELS = 8  # between the darkest and brightest hundredth
_MAX_COLOUR = 12.0  # grey levels that a tint cannot explain


@dataclass(frozen=True, slots=True)
class Film:
    picture: Grey = field(repr=False)  # without plain borders, stretched over 0-255
    age_years: int | None = None


def open_film(path: Path) -> Film:
    return decode_film(film_bytes(path))


def film_bytes(path: Path) -> bytes:
    try:
        if not path.is_file():
            raise FilmRefused(FilmRefusal.UNREADABLE)
        if path.stat().st_size > MAX_FILE_BYTES:
            raise FilmRefused(FilmRefusal.TOO_LARGE)
        return path.read_bytes()
    except OSError:
        raise FilmRefused(FilmRefusal.UNREADABLE) from None


def decode_film(content: bytes) -> Film:
    """Raises FilmRefused for a file that is damaged, or plainly no chest film."""
    try:
        with warnings.catch_warnings(action="ignore"):
            levels, age_years = _decode(content)
    except (FilmRefused, ModuleNotFoundError):
        raise
    except Image.DecompressionBombError:
        raise FilmRefused(FilmRefusal.TOO_LARGE) from None
    except Exception as error:  # the decoders' errors share no narrower base class
        raise FilmRefused(FilmRefusal.UNREADABLE) from error
    return Film(_stretched(_without_borders(levels)), age_years)


def _decode(content: bytes) -> tuple[NDArray[np.float32], int | None]:
    # A DICOM preamble may hold a TIFF header, so the marker decides first.
    if content[128:132] != b"DICM":
        try:
            return _decode_picture(content), None
        except UnidentifiedImageError:
            pass
    from tbscreen.xray import dicom

    dataset = dicom.read_header(content)
    _check_size(dataset.Columns, dataset.Rows)
    stored = dicom.stored_pixels(dataset)
    if stored.ndim == 3:
        return _grey_levels(Image.fromarray(stored)), dicom.age_years(dataset)
    return _reduced(dicom.as_displayed(stored, dataset)), dicom.age_years(dataset)


def _decode_picture(content: bytes) -> NDArray[np.float32]:
    image = Image.open(io.BytesIO(content), formats=_FORMATS)
    _check_size(*image.size)
    image.draft(None, (WORKING_PX, WORKING_PX))
    ImageOps.exif_transpose(image, in_place=True)
    return _grey_levels(image)


def _check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise FilmRefused(FilmRefusal.TOO_LARGE)
    if min(width, height) < MIN_SIDE_PX:
        raise FilmRefused(FilmRefusal.TOO_SMALL)


def _grey_levels(image: Image.Image) -> NDArray[np.float32]:
    if Image.getmodebase(image.mode) != "L":
        image = image.convert("RGB")
        if _colourfulness(image) > _MAX_COLOUR:
            raise FilmRefused(FilmRefusal.NOT_XRAY)
    return _reduced(np.asarray(image if image.mode[0] in "IF" else image.convert("L")))


def _colourfulness(image: Image.Image) -> float:
    """A scanned or photographed film is often blue, but its hue follows its brightness."""
    colours = np.asarray(image.resize((64, 64), Image.Resampling.NEAREST), float).reshape(-1, 3)
    powers = np.vander(colours.mean(axis=1) / 255, 3)
    unexplained = colours - powers @ np.linalg.lstsq(powers, colours, rcond=None)[0]
    return float(np.abs(unexplained).max(axis=1).mean())


def _reduced(levels: NDArray[Any]) -> NDArray[np.float32]:
    factor = max(1, min(levels.shape) // WORKING_PX)
    height, width = (side - side % factor for side in levels.shape)
    rows = levels[:height, :width].reshape(-1, factor, width).sum(axis=1, dtype=np.float32)
    return np.asarray(sum(rows[:, start::factor] for start in range(factor)) / factor**2)


def _range(levels: NDArray[np.float32], tail: float) -> tuple[float, float]:
    step = max(1, min(levels.shape) // 128)
    sample = np.sort(levels[::step, ::step], axis=None)
    skipped = int(tail * sample.size)
    return float(sample[skipped]), float(sample[-1 - skipped])


def _without_borders(levels: NDArray[np.float32]) -> NDArray[np.float32]:
    dark, bright = _range(levels, 0.01)
    if not bright - dark >= _MIN_LEVELS:
        raise FilmRefused(FilmRefusal.BLANK)
    plain = 0.03 * (bright - dark)
    # A black band can lie inside a white page, so borders are peeled twice.
    for _ in range(2):
        rows = np.flatnonzero(np.ptp(levels, axis=1) > plain)
        columns = np.flatnonzero(np.ptp(levels, axis=0) > plain)
        if min(rows.size, columns.size) < MIN_SIDE_PX // 2:
            raise FilmRefused(FilmRefusal.BLANK)
        levels = levels[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    return levels


def _stretched(levels: NDArray[np.float32]) -> Grey:
    dark, bright = _range(levels, 0.002)
    scaled = (levels - dark) * (255 / max(bright - dark, 1)) + 0.5
    return scaled.clip(0, 255).astype(np.uint8)
