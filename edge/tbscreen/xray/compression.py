"""The pixels of a compressed DICOM file.

pydicom's own plug-ins for lossless JPEG are under the GPL, or end the process on a damaged file.
Each decoder here is held to the size in the header, which the caller has checked.
"""

import os
from typing import Any

import imagecodecs
import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset, uid
from pydicom.encaps import generate_frames
from pydicom.pixels.processing import convert_color_space
from pydicom.pixels.utils import pixel_array

from tbscreen.vision.decoding import has_jpeg_end, jpeg_pixels
from tbscreen.xray.refusal import FilmRefusal, FilmRefused

_JPEG_2000_START = b"\xff\x4f\xff\x51"


def decompressed(dataset: Dataset) -> NDArray[Any]:
    """Raises FilmRefused, or any Exception for damage."""
    syntax = dataset.file_meta.TransferSyntaxUID
    if syntax in uid.JPEGTransferSyntaxes:
        decode = _jpeg
    elif syntax in uid.JPEGLSTransferSyntaxes:
        decode = _jpeg_ls
    elif syntax in uid.JPEG2000TransferSyntaxes:
        decode = _jpeg_2000
    elif syntax == uid.RLELossless:
        decode = _run_lengths
    else:
        raise FilmRefused(FilmRefusal.COMPRESSION)
    (frame,) = generate_frames(dataset.PixelData, number_of_frames=1)
    pixels = decode(frame, dataset)
    _require(pixels.shape == _shape(dataset))
    unused_bits = max(0, 8 * pixels.itemsize - dataset.BitsStored)
    kind = "i" if dataset.PixelRepresentation else "u"
    # Only JPEG 2000 knows of signs, and not every writer tells it the truth.
    return np.asarray((pixels << unused_bits).view(f"{kind}{pixels.itemsize}") >> unused_bits)


def _jpeg(frame: bytes, dataset: Dataset) -> NDArray[Any]:
    if dataset.file_meta.TransferSyntaxUID == uid.JPEGBaseline8Bit:
        pixels = jpeg_pixels(frame, dataset.Rows * dataset.Columns)
        if dataset.PhotometricInterpretation == "RGB":
            # Only the header says that these samples are not luminance and hue.
            return pixel_array(dataset, decoding_plugin="pillow")
        return pixels
    pixels = imagecodecs.jpeg8_decode(frame, out=_room(dataset))
    # This decoder carries on past damage, where the levels drift out of their range.
    in_range = dataset.PixelRepresentation or int(pixels.max()) >> dataset.BitsStored == 0
    _require(in_range and has_jpeg_end(frame))
    return pixels


def _jpeg_ls(frame: bytes, dataset: Dataset) -> NDArray[Any]:
    _require(has_jpeg_end(frame))  # without it, this decoder takes seconds to give up
    return _as_rgb(imagecodecs.jpegls_decode(frame, out=_room(dataset)), dataset)


def _jpeg_2000(frame: bytes, dataset: Dataset) -> NDArray[Any]:
    # This decoder looks at the room only after decoding, so the size is read first.
    size_at = frame.index(_JPEG_2000_START) + 8
    right, bottom, left, top = np.frombuffer(frame, ">u4", 4, size_at).tolist()
    _require((bottom - top, right - left) == (dataset.Rows, dataset.Columns))
    return _as_rgb(imagecodecs.jpeg2k_decode(frame, numthreads=os.cpu_count()), dataset)


def _run_lengths(frame: bytes, dataset: Dataset) -> NDArray[Any]:
    kind = np.dtype(f"u{dataset.BitsAllocated // 8}")
    planes = np.frombuffer(imagecodecs.dicomrle_decode(frame, kind, out=_room(dataset)), kind)
    pixels = planes.reshape(dataset.SamplesPerPixel, -1).T.reshape(_shape(dataset))
    return _as_rgb(pixels, dataset)


def _as_rgb(pixels: NDArray[Any], dataset: Dataset) -> NDArray[Any]:
    if dataset.PhotometricInterpretation == "YBR_FULL":
        return convert_color_space(pixels, "YBR_FULL", "RGB")
    return pixels


def _shape(dataset: Dataset) -> tuple[int, ...]:
    return (dataset.Rows, dataset.Columns, *([3] if dataset.SamplesPerPixel == 3 else []))


def _room(dataset: Dataset) -> Any:
    """A bytearray. The decoders take any buffer, and use as much as they need."""
    return bytearray(int(np.prod(_shape(dataset))) * dataset.BitsAllocated // 8)


def _require(whole: bool) -> None:
    if not whole:
        raise FilmRefused(FilmRefusal.UNREADABLE)
