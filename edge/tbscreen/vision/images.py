"""Reading fields' pictures from a file, whole or not at all."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from PIL.ImageFile import ImageFile

from tbscreen.core.errors import TbscreenError
from tbscreen.vision.decoding import MAX_PAGES, page_numbers, pixels_of
from tbscreen.vision.detector import Frame

MAX_PIXELS = 64_000_000
MAX_FILE_BYTES = 400_000_000
_FORMATS = ("PNG", "JPEG", "TIFF")


class UnreadableImage(TbscreenError):
    code = "image-unreadable"


class SeveralFields(UnreadableImage):
    """A TIFF stack, where one picture was wanted. `read_pages` reads it."""


def read_frame(path: Path) -> Frame:
    """The pixels as stored: grey or BGR, 8 or 16 bits."""
    if (count := len(page_sizes(path))) > 1:
        raise SeveralFields(f"{path} holds {count} pictures. Save each as its own file.")
    (frame,) = read_pages(path)
    if isinstance(frame, UnreadableImage):
        raise frame
    return frame


def read_pages(path: Path) -> Iterator[Frame | UnreadableImage]:
    """Each picture in the file. A damaged page does not cost the others."""
    try:
        with _reading(path):
            content = path.read_bytes()
            image = Image.open(io.BytesIO(content), formats=_FORMATS)
            numbers = page_numbers(image)
    except UnreadableImage as error:
        yield error
        return
    for number in numbers:
        try:
            yield _frame(path, image, content, number)
        except UnreadableImage as error:
            yield error


def page_sizes(path: Path) -> list[tuple[int, int]]:
    """The width and height of each picture in the file, from its headers alone."""
    with _reading(path), Image.open(path, formats=_FORMATS) as image:
        sizes = []
        for number in page_numbers(image):
            image.seek(number)
            sizes.append(image.size)
        return sizes


def _frame(path: Path, image: ImageFile, content: bytes, number: int) -> Frame:
    with _reading(path):
        image.seek(number)
        pixels = pixels_of(image, content, MAX_PIXELS)
    if image.mode == "1" or pixels.dtype not in (np.uint8, np.uint16):
        kind = "1-bit" if image.mode == "1" else pixels.dtype
        raise UnreadableImage(f"{path} holds {kind} pixels. Save it with 8 or 16 bits, unsigned.")
    return pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        if not path.is_file():
            raise UnreadableImage(f"{path} is not a file. Check the spelling.")
        if path.stat().st_size > MAX_FILE_BYTES:
            raise Image.DecompressionBombError
        yield
    except (UnreadableImage, ImportError, MemoryError):
        raise
    except Image.DecompressionBombError:
        raise UnreadableImage(
            f"{path} is over the limit of {MAX_PIXELS // 10**6} megapixels, {MAX_PAGES:,} pages or "
            f"{MAX_FILE_BYTES // 10**6} MB. Save each field as its own picture."
        ) from None
    except Exception as error:  # the decoders' errors share no narrower base class
        if isinstance(error, OSError) and error.strerror:
            raise UnreadableImage(
                f"{path} cannot be read ({error.strerror}). Check the disk and its permissions."
            ) from None
        raise UnreadableImage(
            f"{path} is not a whole PNG, JPEG or TIFF picture. Copy or capture it again."
        ) from None
