"""DICOM films: what the header rules out, and the pixels as a viewer would show them."""

import io
import re
import warnings
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from numpy.typing import NDArray
from pydicom import uid
from pydicom.pixels.decoders.base import get_decoder
from pydicom.pixels.processing import apply_modality_lut, apply_voi_lut
from pydicom.pixels.utils import pixel_array

from tbscreen.xray.refusal import FilmRefusal, FilmRefused

_OTHER_MODALITIES = {"MR", "US", "PT", "NM", "MG", "ES", "SR", "ECG"}
_IDENTITY = ("PatientName", "PatientID")
_LATERAL_VIEWS = {"LL", "RL", "LAT", "LATERAL"}
_AGE_UNITS_A_YEAR = {"D": 365, "W": 52, "M": 12, "Y": 1, "": 1}


def read_header(content: bytes) -> pydicom.Dataset:
    """Raises FilmRefused if the header says that this is no frontal chest film."""
    # Older machines write no preamble and name no transfer syntax, which means DICOM's default.
    dataset = pydicom.dcmread(io.BytesIO(content), force=True)
    dataset.file_meta.setdefault("TransferSyntaxUID", uid.ImplicitVRLittleEndian)
    modality = _text(dataset, "Modality")
    if modality == "CT":
        raise FilmRefused(FilmRefusal.CT)
    if modality in _OTHER_MODALITIES or int(dataset.get("NumberOfFrames") or 1) > 1:
        raise FilmRefused(FilmRefusal.NOT_XRAY)
    if _text(dataset, "ViewPosition") in _LATERAL_VIEWS:
        raise FilmRefused(FilmRefusal.LATERAL)
    return dataset


def stored_pixels(dataset: pydicom.Dataset) -> NDArray[Any]:
    try:
        supported = get_decoder(dataset.file_meta.TransferSyntaxUID).is_available
    except NotImplementedError:
        supported = False
    if not supported and "PixelData" in dataset:
        raise FilmRefused(FilmRefusal.COMPRESSION)
    return pixel_array(dataset)


def as_displayed(stored: NDArray[Any], dataset: pydicom.Dataset) -> NDArray[np.float32]:
    """Rescale, then window, then invert MONOCHROME1, as DICOM PS3.3 C.11 orders them."""
    if stored.itemsize > 2 or not dataset.PhotometricInterpretation.startswith("MONOCHROME"):
        raise FilmRefused(FilmRefusal.NOT_XRAY)
    # Mapping each possible value once is far quicker than mapping each pixel.
    levels = np.arange(int(stored.min()), int(stored.max()) + 1)
    shown = apply_modality_lut(levels, dataset)
    if dataset.get("VOILUTSequence"):
        shown = np.rint(shown).astype(int)
    shown = apply_voi_lut(shown, dataset).astype(np.float32)
    if dataset.PhotometricInterpretation == "MONOCHROME1":
        shown = -shown
    table = np.zeros(2**16, np.float32)
    table[levels] = shown  # negative values count from the end, here and below
    pixels: NDArray[np.float32] = table[stored]
    return pixels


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
        with warnings.catch_warnings(action="ignore"):
            dataset = pydicom.dcmread(path, stop_before_pixels=True, specific_tags=list(_IDENTITY))
            return " · ".join(
                filter(None, (_text(dataset, name).replace("^", " ").strip() for name in _IDENTITY))
            )
    except Exception:  # any file may be offered, and pydicom's errors share no base class
        return ""


def _text(dataset: pydicom.Dataset, keyword: str) -> str:
    return str(dataset.get(keyword) or "").strip().upper()
