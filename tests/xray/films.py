"""Drawn films, DICOM files made from them, and a bundle whose gate lets drawings through."""

import io
from functools import cache, partial

import imagecodecs
import msgspec
import numpy as np
from nacl.signing import SigningKey
from PIL import Image
from pydicom import Dataset, FileMetaDataset, uid
from pydicom.encaps import encapsulate

from tbscreen.bundle.archive import pack_bundle, unpack_bundle
from tbscreen.bundle.trust import open_bundle


def drawn_chest(seed=0, side=256, shadow=False):
    generator = np.random.default_rng(seed)
    y, x = np.mgrid[:side, :side] / side
    outward = abs(x - 0.5)

    def blob(across, cx, cy, rx, ry, sharpness):
        return 1 / (1 + np.exp(sharpness * (np.hypot((across - cx) / rx, (y - cy) / ry) - 1)))

    lungs = blob(outward, 0.19, 0.5, 0.16, 0.38, 9) * (1 - blob(x, 0.55, 0.68, 0.16, 0.18, 12))
    lungs *= 1 - blob(outward, 0.17, 1.0, 0.3, 0.24, 25)
    ribs = np.sin(75 * y - 150 * (outward - 0.14) ** 2 + generator.uniform(0, 6))
    picture = 25 + 190 * blob(x, 0.5, 0.65, 0.48, 1.2, 25) - lungs * (130 + 14 * ribs)
    if shadow:
        mottle = np.kron(generator.uniform(40, 130, (side // 4, side // 4)), np.ones((4, 4)))
        picture += mottle * lungs * blob(x, 0.31, 0.32, 0.09, 0.1, 5)
    grain = generator.normal(0, side / 80, picture.shape)  # or the film would count as blurred
    return (picture + grain).clip(0, 255).astype(np.uint8)


def encoded(picture, kind="PNG", **options):
    content = io.BytesIO()
    Image.fromarray(picture).save(content, kind, **options)
    return content.getvalue()


_ENCODERS = {
    uid.JPEGBaseline8Bit: partial(imagecodecs.jpeg8_encode, level=100),
    uid.JPEGExtended12Bit: partial(imagecodecs.jpeg8_encode, level=100, bitspersample=12),
    uid.JPEGLosslessSV1: partial(imagecodecs.jpeg8_encode, lossless=True, bitspersample=12),
    uid.JPEGLossless: partial(imagecodecs.jpeg8_encode, lossless=True, bitspersample=16),
    uid.JPEGLSLossless: imagecodecs.jpegls_encode,
    uid.JPEG2000Lossless: partial(imagecodecs.jpeg2k_encode, codecformat="j2k", reversible=True),
}


def dicom(pixels, interpretation="MONOCHROME2", bits=12, syntax=None, spoil=bytes, **tags):
    """`spoil` may change the compressed frame."""
    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.SOPClassUID = uid.ComputedRadiographyImageStorage
    dataset.set_pixel_data(pixels, interpretation, bits)
    dataset.update({"Modality": "CR", **tags})
    if syntax == uid.RLELossless:
        dataset.compress(syntax)
    elif syntax:
        dataset.file_meta.TransferSyntaxUID = syntax
    if syntax in _ENCODERS:
        frame = _ENCODERS[syntax](pixels.view(f"u{pixels.itemsize}"))
        dataset.PixelData = encapsulate([spoil(frame)], fragments_per_frame=2)
    content = io.BytesIO()
    dataset.save_as(content, enforce_file_format=True)
    return content.getvalue()


def twelve_bit(picture):
    return picture.astype(np.uint16) * 16


@cache
def lenient_bundle(threshold=50):
    """The built-in networks. With threshold 0 they refer everyone, and with 100 no drawing."""
    builtin = open_bundle("xray")
    model = {**builtin.manifest.model, "min_frontal": 0, "threshold": threshold}
    manifest = msgspec.structs.replace(builtin.manifest, name="lenient", model=model)
    content = pack_bundle(manifest, builtin.files, SigningKey(bytes(32)))
    return unpack_bundle(content, "lenient"), content
