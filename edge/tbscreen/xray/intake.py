"""From a DICOM or picture file to grey pixels. Nothing that names the patient is kept."""

import io
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError
from PIL.ExifTags import Base as Tag

from tbscreen.core.ahead import map_ahead
from tbscreen.vision.decoding import page_numbers, pixels_of
from tbscreen.xray.framing import Grey
from tbscreen.xray.refusal import FilmRefusal, FilmRefused

MAX_FILE_BYTES = 128 * 2**20
MAX_PIXELS = 40_000_000  # the largest detectors have about 25 million
MIN_SIDE_PX = 128
WORKING_PX = 768  # larger films are reduced by a whole factor, to no less than this
HEAT_MAP_MARK = b"tbscreen heat map"  # so that one left among the films is not scored
_FORMATS = ("PNG", "JPEG", "TIFF", "BMP")
_MIN_LEVELS = 8  # between the darkest and brightest hundredth
_FLOAT_LEVELS = 4095
_MAX_COLOUR = 12.0  # grey levels that a tint cannot explain


@dataclass(frozen=True, slots=True)
class Film:
    picture: Grey = field(repr=False)  # without plain borders, stretched over 0-255
    age_years: int | None = None


def open_film(path: Path) -> Film:
    return decode_film(_content_of(path))


def film_or_refusal(path: Path) -> Film | FilmRefusal:
    try:
        return open_film(path)
    except FilmRefused as refusal:
        return refusal.reason


def open_films(paths: Iterable[Path]) -> Iterator[Film | FilmRefusal]:
    # A second decoder would take a folder of large DICOM files over 300 MB.
    return map_ahead(film_or_refusal, paths, threads=1)


def _content_of(path: Path) -> bytes:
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
        levels, age_years = _decode(content)
    except (FilmRefused, ImportError, MemoryError):
        raise
    except Image.DecompressionBombError:
        raise FilmRefused(FilmRefusal.TOO_LARGE) from None
    except Exception as error:  # the decoders' errors share no narrower base class
        raise FilmRefused(FilmRefusal.UNREADABLE) from error
    return Film(_stretched(_without_borders(_without_extremes(levels))), age_years)


def _decode(content: bytes) -> tuple[NDArray[np.float32], int | None]:
    # A DICOM preamble may hold a TIFF header, so the marker decides first.
    if content[128:132] != b"DICM":
        try:
            return _decode_picture(content), None
        except UnidentifiedImageError:
            pass
    from tbscreen.xray import dicom

    dataset = dicom.read_header(content, MAX_FILE_BYTES)
    _check_size(dataset.Columns, dataset.Rows)
    stored = dicom.stored_pixels(dataset)
    shown = _grey(stored) if stored.ndim == 3 else dicom.as_displayed(stored, dataset)
    return _reduced(shown), dicom.age_years(dataset)


def _decode_picture(content: bytes) -> NDArray[np.float32]:
    image = Image.open(io.BytesIO(content), formats=_FORMATS)
    if image.info.get("comment") == HEAT_MAP_MARK:
        raise FilmRefused(FilmRefusal.NOT_XRAY)
    if len(page_numbers(image)) > 1:
        raise FilmRefused(FilmRefusal.SEVERAL)
    _check_size(*image.size)
    pixels = pixels_of(image, content, MAX_PIXELS, WORKING_PX)
    levels = _reduced(_grey(pixels) if pixels.ndim == 3 else pixels)
    if pixels.dtype.kind == "f":
        if not np.isfinite(levels).all():
            raise FilmRefused(FilmRefusal.UNREADABLE)
        levels *= _FLOAT_LEVELS / (np.ptp(levels) or 1)
    # PNG's own getexif would decode the picture again.
    return _upright(levels, Image.Image.getexif(image).get(Tag.Orientation, 1))


def _upright(levels: NDArray[np.float32], orientation: int) -> NDArray[np.float32]:
    image = Image.fromarray(levels)
    image.getexif()[Tag.Orientation] = orientation
    ImageOps.exif_transpose(image, in_place=True)
    return np.asarray(image)


def _check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise FilmRefused(FilmRefusal.TOO_LARGE)
    if min(width, height) < MIN_SIDE_PX:
        raise FilmRefused(FilmRefusal.TOO_SMALL)


def _grey(rgb: NDArray[Any]) -> NDArray[Any]:
    step = min(rgb.shape[:2]) // 64
    colours = rgb[::step, ::step].reshape(-1, 3).astype(float)
    if rgb.dtype != np.uint8:
        colours *= 255 / (colours.max() or 1)
    if _colourfulness(colours) > _MAX_COLOUR:
        raise FilmRefused(FilmRefusal.NOT_XRAY)
    return np.asarray(Image.fromarray(rgb).convert("L")) if rgb.dtype == np.uint8 else rgb[..., 1]


def _colourfulness(colours: NDArray[np.float64]) -> float:
    """A scanned or photographed film is often blue, but its hue follows its brightness."""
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


def _without_extremes(levels: NDArray[np.float32]) -> NDArray[np.float32]:
    """Padding or lettering at the end of a 16-bit scale would leave the chest a few grey levels."""
    height, width = levels.shape
    dark, bright = _range(levels[height // 4 : -height // 4, width // 4 : -width // 4], 0.01)
    span = bright - dark
    if span >= 64 and np.ptp(levels) > 8 * span:
        return levels.clip(dark - span / 2, bright + span / 2)
    return levels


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
