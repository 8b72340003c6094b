"""From a picture file to its pixels, whole or not at all. Fields and X-rays share this.

Pillow reads the headers. It would cut 16-bit colour to 8 bits and paint over a damaged JPEG, so
other decoders, which are also quicker, read the usual kinds of pixel.
"""

import ctypes
import io
import itertools
import logging
import re
import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, _imaging
from PIL.ExifTags import Base as Tag
from PIL.ImageFile import ImageFile
from PIL.TiffImagePlugin import TiffImageFile

MAX_PAGES = 2000
_THUMBNAIL_OR_MASK = 0b101  # bits of a TIFF page's NewSubfileType
_BLACK_IS_ZERO, _RGB = 1, 2
_JPEG_END = b"\xff\xd9"
# What libjpeg says of some phones' and webcams' sound files. Any other warning means damage.
_HARMLESS = re.compile(r"Invalid SOS|JFIF revision|Adobe color|subsampling|\b\d\d? extraneous")

# The caller reports a bad file once; the decoders would add lines of their own.
ctypes.CDLL(_imaging.__file__).TIFFSetErrorHandler(None)
warnings.filterwarnings("ignore", module=r"PIL\.")
for _library in ("PIL", "imagecodecs"):
    logging.getLogger(_library).setLevel(logging.CRITICAL)


def page_numbers(image: ImageFile) -> list[int]:
    """Where the file's pictures are, without a TIFF's thumbnails or a phone's previews."""
    if not isinstance(image, TiffImageFile):
        return [0]
    numbers = []
    for number in itertools.count():
        if not image.tag_v2.get(Tag.NewSubfileType, 0) & _THUMBNAIL_OR_MASK:
            numbers.append(number)
        if not image.tag_v2.next:
            break
        if number + 1 == MAX_PAGES:
            raise Image.DecompressionBombError
        image.seek(number + 1)
    image.seek(numbers[0])
    return numbers


def pixels_of(
    image: ImageFile, content: bytes, max_pixels: int, least_px: int | None = None
) -> NDArray[Any]:
    """The current page of `image`, opened from `content`: grey, or RGB without its alpha.

    A JPEG may come smaller, with no side under `least_px`. Too large a picture raises
    DecompressionBombError, and a damaged one any Exception: the decoders share no narrower class.
    """
    tags: Any = image.tag_v2 if isinstance(image, TiffImageFile) else {}
    tile = tags.get(Tag.TileWidth, 0) * tags.get(Tag.TileLength, 0)
    if max(image.width * image.height, tile) > max_pixels:
        raise Image.DecompressionBombError
    if image.format in ("JPEG", "MPO"):
        return jpeg_pixels(content, max_pixels, least_px)
    if image.format == "PNG":
        from imagecodecs import png_decode

        return _without_alpha(png_decode(content))
    has_whole_bytes = set(tags.get(Tag.BitsPerSample, ())) in ({8}, {16})
    if has_whole_bytes and tags.get(Tag.PhotometricInterpretation) in (_BLACK_IS_ZERO, _RGB):
        from imagecodecs import tiff_decode

        samples = tiff_decode(content, index=image.tell())
        in_planes = samples.ndim == 3 and tags.get(Tag.PlanarConfiguration) == 2
        return _without_alpha(np.moveaxis(samples, 0, 2) if in_planes else samples)
    return _by_pillow(image)


def jpeg_pixels(content: bytes, max_pixels: int, least_px: int | None = None) -> NDArray[np.uint8]:
    from simplejpeg import decode_jpeg

    image = Image.open(io.BytesIO(content), formats=["JPEG"])
    if image.width * image.height > max_pixels:
        raise Image.DecompressionBombError
    if least_px:
        image.draft(None, (least_px, least_px))
    colours = "GRAY" if image.mode == "L" else "RGB"
    try:
        pixels = decode_jpeg(content, colours, min_height=image.height, min_width=image.width)
    except ValueError as warning:
        if not (_HARMLESS.search(str(warning)) and has_jpeg_end(content)):
            raise
        return _by_pillow(image)
    return _without_alpha(pixels)


def has_jpeg_end(content: bytes) -> bool:
    """Whether the last scan is closed. A thumbnail's comes before the picture's own."""
    return content.rfind(_JPEG_END) > content.rfind(b"\xff\xda")


def _by_pillow(image: ImageFile) -> NDArray[Any]:
    if image.mode[0] in "IF":
        levels = np.asarray(image)
        return levels.astype(levels.dtype.newbyteorder("="))
    return np.array(image.convert("L" if Image.getmodebase(image.mode) == "L" else "RGB"))


def _without_alpha(pixels: NDArray[Any]) -> NDArray[Any]:
    if pixels.ndim == 2:
        return pixels
    return np.ascontiguousarray(pixels[..., 0] if pixels.shape[2] < 3 else pixels[..., :3])
