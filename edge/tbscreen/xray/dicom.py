"""DICOM films: what the header rules out, and the pixels as a viewer would show them."""

import io
import re
import warnings
import zlib
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from numpy.typing import NDArray
from pydicom import uid
from pydicom.filereader import read_dataset, read_preamble
from pydicom.pixels.processing import apply_modality_lut, apply_voi_lut
from pydicom.pixels.utils import pixel_array

from tbscreen.xray.compression import decompressed
from tbscreen.xray.refusal import FilmRefusal, FilmRefused

_OTHER_MODALITIES = {"MR", "US", "PT", "NM", "MG", "ES", "SR", "PR", "KO", "DOC", "ECG"}
_IDENTITY = ("PatientName", "PatientID")
_LATERAL_VIEWS = {"LL", "RL", "LAT", "LATERAL"}
_AGE_UNITS_A_YEAR = {"D": 365, "W": 52, "M": 12, "Y": 1, "": 1}
_MAX_READS = 200_000  # a film's header takes a few thousand
_CAPTION_BYTES = 2**20

# Real headers break many rules, and the warnings would print their values.
warnings.filterwarnings("ignore", module="pydicom")


class _Rationed(io.BytesIO):
    """A failed copy leaves zeros, which pydicom would take for millions of empty tags."""

    reads = 0

    def read(self, size: int | None = -1) -> bytes:
        self.reads += 1
        if self.reads > _MAX_READS:
            raise FilmRefused(FilmRefusal.UNREADABLE)
        return super().read(size)


def read_header(content: bytes, max_bytes: int) -> pydicom.Dataset:
    """Raises FilmRefused if the header says that this is no frontal chest film."""
    _check_inflated_size(content, max_bytes)
    # Older machines write no preamble and name no transfer syntax, which means DICOM's default.
    dataset = pydicom.dcmread(_Rationed(content), force=True)
    dataset.file_meta.setdefault("TransferSyntaxUID", uid.ImplicitVRLittleEndian)
    modality = _text(dataset, "Modality")
    if modality == "CT":
        raise FilmRefused(FilmRefusal.CT)
    if modality in _OTHER_MODALITIES:
        raise FilmRefused(FilmRefusal.NOT_XRAY)
    if int(dataset.get("NumberOfFrames") or 1) > 1:
        raise FilmRefused(FilmRefusal.SEVERAL)
    if _text(dataset, "ViewPosition") in _LATERAL_VIEWS:
        raise FilmRefused(FilmRefusal.LATERAL)
    return dataset


def _check_inflated_size(content: bytes, max_bytes: int) -> None:
    """pydicom inflates a deflated file whole, however large it grows."""
    file = _Rationed(content)
    read_preamble(file, force=True)
    meta = read_dataset(file, False, True, stop_when=lambda tag, *_: tag.group != 2)
    if meta.get("TransferSyntaxUID") == uid.DeflatedExplicitVRLittleEndian:
        inflated = zlib.decompressobj(-zlib.MAX_WBITS).decompress(file.read(), max_bytes)
        if len(inflated) == max_bytes:
            raise FilmRefused(FilmRefusal.TOO_LARGE)


def stored_pixels(dataset: pydicom.Dataset) -> NDArray[Any]:
    """(rows, columns) as the machine stored them, or RGB."""
    if dataset.SamplesPerPixel not in (1, 3) or dataset.BitsAllocated not in (8, 16):
        raise FilmRefused(FilmRefusal.NOT_XRAY)
    if dataset.file_meta.TransferSyntaxUID in uid.UncompressedTransferSyntaxes:
        return pixel_array(dataset, index=0)
    return decompressed(dataset)


def as_displayed(stored: NDArray[Any], dataset: pydicom.Dataset) -> NDArray[np.float32]:
    """Rescale, then window, then invert MONOCHROME1, as DICOM PS3.3 C.11 orders them."""
    if not dataset.PhotometricInterpretation.startswith("MONOCHROME"):
        raise FilmRefused(FilmRefusal.NOT_XRAY)
    # Mapping each possible value once is far quicker than mapping each pixel.
    levels = np.arange(int(stored.min()), int(stored.max()) + 1)
    shown = _through_tables(levels, dataset).astype(np.float32)
    if dataset.PhotometricInterpretation == "MONOCHROME1":
        shown = -shown
    table = np.zeros(2**16, np.float32)
    table[levels] = shown  # negative values count from the end, here and below
    pixels: NDArray[np.float32] = table[stored]
    return pixels


def _through_tables(levels: NDArray[Any], dataset: pydicom.Dataset) -> NDArray[Any]:
    for table in (*dataset.get("ModalityLUTSequence", ()), *dataset.get("VOILUTSequence", ())):
        if table.get("LUTDescriptor"):
            # pydicom indexes a table in its entries' type, which wraps round if they have 8 bits.
            table.LUTDescriptor = [*table.LUTDescriptor[:2], 16]
    if dataset.get("ModalityLUTSequence"):
        levels = apply_modality_lut(levels, dataset)
    else:
        slope, intercept = dataset.get("RescaleSlope") or 1, dataset.get("RescaleIntercept") or 0
        levels = levels * float(slope) + float(intercept)
    # Left in the header, a falling slope would make pydicom's window invert the picture.
    dataset.RescaleSlope = None
    if dataset.get("VOILUTSequence"):
        return apply_voi_lut(np.rint(levels).astype(int), dataset)
    # Some machines write a width of zero for "no window".
    return apply_voi_lut(levels, dataset) if dataset.get("WindowWidth") else levels


def age_years(dataset: pydicom.Dataset) -> int | None:
    """Zero, and a birth on the day of the study, are what machines write for "not entered"."""
    if (age := re.fullmatch(r"([0-9]{1,3})([DWMY]?)", _text(dataset, "PatientAge"))) and int(
        age[1]
    ):
        return int(age[1]) // _AGE_UNITS_A_YEAR[age[2]]
    try:
        born, taken = (
            date.fromisoformat(_text(dataset, name)) for name in ("PatientBirthDate", "StudyDate")
        )
    except ValueError:
        return None
    if taken <= born:
        return None
    return taken.year - born.year - ((taken.month, taken.day) < (born.month, born.day))


def caption(path: Path) -> str:
    """Whose film the header says this is, to help a person choose the file. Never store it."""
    try:
        with path.open("rb") as file:
            start = file.read(_CAPTION_BYTES)
        _check_inflated_size(start, 16 * _CAPTION_BYTES)
        dataset = pydicom.dcmread(_Rationed(start), stop_before_pixels=True)
        parts = (_text(dataset, name).replace("^", " ").strip() for name in _IDENTITY)
        return " · ".join(filter(None, parts))
    except Exception:  # any file may be offered, and pydicom's errors share no base class
        return ""


def _text(dataset: pydicom.Dataset, keyword: str) -> str:
    return str(dataset.get(keyword) or "").strip().upper()
