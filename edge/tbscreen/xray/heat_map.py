"""Pictures of a film for people."""

import io

import numpy as np
from PIL import Image, ImageDraw

from tbscreen.xray.framing import Grey
from tbscreen.xray.intake import HEAT_MAP_MARK
from tbscreen.xray.reader import Triage

SCREEN_PX = 1024
_THUMBNAIL_PX = 256
_WARM, _HOT = np.array([255, 220, 0]), np.array([255, 30, 0])
_MOST_OPAQUE = 0.55


def plain_picture(picture: Grey) -> Image.Image:
    image = Image.fromarray(picture)
    image.thumbnail((SCREEN_PX, SCREEN_PX))
    return image


def heat_picture(triage: Triage) -> Image.Image:
    """A scored film, yellow to red where it looks most like tuberculosis."""
    assert triage.picture is not None
    assert triage.heat is not None
    image = plain_picture(triage.picture).convert("RGB")
    left, top, right, bottom = _box_px(triage, image)
    coarse = Image.fromarray(triage.heat.astype(np.float32))
    heat = np.asarray(coarse.resize((56, 56), Image.Resampling.BICUBIC)).clip(0, 1)[..., None]
    layers = np.dstack(
        [_WARM + heat * (_HOT - _WARM), 255 * _MOST_OPAQUE * (1.5 * heat - 0.2).clip(0, 1)]
    )
    overlay = Image.fromarray(layers.astype(np.uint8))
    overlay = overlay.resize((right - left, bottom - top), Image.Resampling.BILINEAR)
    image.paste(overlay, (left, top), overlay)
    image.info["comment"] = HEAT_MAP_MARK
    return image


def lungs_thumbnail(triage: Triage) -> Image.Image:
    """Small enough for a slow link, and without the margins and top corners, where names go."""
    image = heat_picture(triage)
    image = image.crop(_box_px(triage, image))
    image.thumbnail((_THUMBNAIL_PX, _THUMBNAIL_PX))
    arch = Image.new("L", image.size)
    ImageDraw.Draw(arch).rounded_rectangle(
        (0, 0, *image.size), min(image.size) * 2 // 5, fill=255, corners=(True, True, False, False)
    )
    return Image.composite(image, Image.new("RGB", image.size), arch)


def as_jpeg(image: Image.Image, quality: int = 85) -> bytes:
    content = io.BytesIO()
    image.save(content, "JPEG", quality=quality)
    return content.getvalue()


def _box_px(triage: Triage, image: Image.Image) -> tuple[int, int, int, int]:
    left, top, right, bottom = (
        round(side * size) for side, size in zip(triage.box, image.size * 2, strict=True)
    )
    return left, top, right, bottom
