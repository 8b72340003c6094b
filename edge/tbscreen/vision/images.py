"""Reading a field's picture from a file, whole or not at all."""

import ctypes
import io
import struct
import warnings
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, TiffImagePlugin, _imaging

from tbscreen.core.errors import TbscreenError
from tbscreen.vision.detector import Frame

MAX_PIXELS = 64_000_000
MAX_FILE_BYTES = 400_000_000
_JPEG_END = b"\xff\xd9"
_PNG_BIT_DEPTH_AT = 24

# A bad file is reported once, by UnreadableImage; the decoders would add lines of their own.
cv2.setLogLevel(0)
ctypes.CDLL(_imaging.__file__).TIFFSetErrorHandler(None)
warnings.filterwarnings("ignore", module=r"PIL\.")


class UnreadableImage(TbscreenError):
    code = "image-unreadable"


def read_frame(path: Path) -> Frame:
    """The pixels as stored: grey or BGR, 8 or 16 bits. Of several pages, the first."""
    try:
        if not path.is_file():
            raise UnreadableImage(f"{path} is not a file. Check the spelling.")
        if path.stat().st_size > MAX_FILE_BYTES:
            raise _too_large(path)
        content = path.read_bytes()
    except OSError as error:
        raise UnreadableImage(
            f"{path} cannot be read ({error.strerror}). Check the disk and its permissions."
        ) from None
    try:
        frame = _decode(content, path)
    except Image.DecompressionBombError:
        raise _too_large(path) from None
    except (OSError, SyntaxError, ValueError, TypeError, EOFError, struct.error, cv2.error):
        raise UnreadableImage(
            f"{path} is not a whole PNG, JPEG or TIFF picture. Copy or capture it again."
        ) from None
    if frame.dtype not in (np.uint8, np.uint16):
        raise UnreadableImage(f"{path} holds {frame.dtype} pixels. Save it with 8 or 16 bits.")
    return frame


def _decode(content: bytes, path: Path) -> Frame:
    stream = io.BytesIO(content)
    with Image.open(stream, formats=("PNG", "JPEG", "TIFF")) as image:
        if image.width * image.height > MAX_PIXELS:
            raise _too_large(path)
        # Pillow would cut 16-bit colour to 8 bits, and OpenCV passes over damage in 8-bit files.
        if isinstance(image, TiffImagePlugin.TiffImageFile):
            if max(image.tag_v2.get(TiffImagePlugin.BITSPERSAMPLE, (1,))) > 8:
                return _decode_with_opencv(content)
        elif image.format == "PNG":
            if content[_PNG_BIT_DEPTH_AT] == 16:
                image.verify()
                return _decode_with_opencv(content)
        elif content.find(_JPEG_END, stream.tell()) < 0:
            raise EOFError  # libjpeg would paint the rest of a half-written file
        if image.mode in ("1", "L", "LA"):
            return np.array(image.convert("L"))
        rgb = image if image.mode == "RGB" else image.convert("RGB")
        return cv2.cvtColor(np.asarray(rgb), cv2.COLOR_RGB2BGR)


def _decode_with_opencv(content: bytes) -> Frame:
    flags = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR | cv2.IMREAD_IGNORE_ORIENTATION
    frame: Frame | None = cv2.imdecode(np.frombuffer(content, np.uint8), flags)
    if frame is None:
        raise EOFError
    return frame


def _too_large(path: Path) -> UnreadableImage:
    return UnreadableImage(
        f"{path} is over the limit of {MAX_PIXELS // 10**6} megapixels or "
        f"{MAX_FILE_BYTES // 10**6} MB. Save each field as its own picture."
    )
