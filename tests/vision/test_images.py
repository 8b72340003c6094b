import io
import struct
import tempfile
import zlib
from pathlib import Path

import cv2
import imagecodecs
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from tbscreen.vision.crops import CROP_PX, encode_crop
from tbscreen.vision.images import UnreadableImage, read_frame, read_pages

# pytest resets the filter with which the reader silences Pillow.
pytestmark = pytest.mark.filterwarnings("ignore:::PIL.TiffImagePlugin")

RNG = np.random.default_rng(0)
GREY = RNG.integers(0, 256, (90, 120), np.uint8)
COLOUR = RNG.integers(0, 256, (90, 120, 3), np.uint8)


def encoded(suffix, frame):
    return cv2.imencode(suffix, frame)[1].tobytes()


def read(folder, content, name="field"):
    (folder / name).write_bytes(content)
    return read_frame(folder / name)


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("frame", [GREY, COLOUR, GREY.astype("u2") * 16, COLOUR.astype("u2") * 16])
def test_lossless_files_give_their_pixels(tmp_path, suffix, frame):
    got = read(tmp_path, encoded(suffix, frame), f"échantillon 痰{suffix}")
    assert got.dtype == frame.dtype
    assert np.array_equal(got, frame)


@pytest.mark.parametrize("frame", [GREY, COLOUR])
def test_a_jpeg_reads_as_opencv_reads_it(tmp_path, frame):
    got = read(tmp_path, encoded(".jpg", frame))
    assert cv2.absdiff(got, cv2.imread(str(tmp_path / "field"), cv2.IMREAD_UNCHANGED)).max() <= 2


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("mode", ["RGBA", "P", "LA"])
def test_alpha_and_palettes_are_resolved(tmp_path, suffix, mode):
    image = Image.fromarray(COLOUR).convert(mode)
    image.save(tmp_path / f"field{suffix}")
    green = np.atleast_3d(read_frame(tmp_path / f"field{suffix}"))
    assert green.shape[2] in (1, 3)
    assert np.array_equal(green[..., green.shape[2] // 2], np.asarray(image.convert("RGB"))[..., 1])


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".tif"])
@pytest.mark.parametrize("frame", [GREY, COLOUR, COLOUR.astype("u2")])
@pytest.mark.parametrize("kept", [0, 0.01, 0.5, 0.95])
def test_a_truncated_file_is_refused_in_silence(tmp_path, capfd, suffix, frame, kept):
    content = encoded(suffix, frame)
    capfd.readouterr()
    with pytest.raises(UnreadableImage, match="not a whole"):
        read(tmp_path, content[: int(kept * len(content))])
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("dtype", ["u1", "u2"])
def test_a_compressed_tiff_with_a_hole_in_it_is_refused_in_silence(tmp_path, capfd, dtype):
    content = bytearray(encoded(".tif", np.tile(GREY, (4, 4)).astype(dtype)))
    content[20_000:40_000] = bytes(20_000)
    with pytest.raises(UnreadableImage, match="not a whole"):
        read(tmp_path, content)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("dtype", ["u1", "u2"])
def test_a_tiff_whose_header_survives_its_truncation_is_refused(tmp_path, dtype):
    Image.fromarray(GREY.astype(dtype)).save(
        tmp_path / "whole.tif", tiffinfo={278: 10}
    )  # rows per strip
    with pytest.raises(UnreadableImage, match="not a whole"):
        read(tmp_path, (tmp_path / "whole.tif").read_bytes()[:-3000])


@pytest.mark.parametrize("suffix", [".png", ".jpg"])
def test_a_file_whose_end_was_never_written_is_refused(tmp_path, suffix):
    content = encoded(suffix, GREY)
    with pytest.raises(UnreadableImage, match="not a whole"):
        read(tmp_path, content[:-3000] + bytes(3000))


@pytest.mark.parametrize("frame", [GREY, COLOUR])
def test_a_jpeg_that_ends_properly_but_lacks_a_part_is_refused(tmp_path, frame):
    content = encoded(".jpg", frame)
    for damaged in (content[:-3000] + b"\xff\xd9", content[:3000] + bytes(2000) + content[5000:]):
        with pytest.raises(UnreadableImage, match="not a whole"):
            read(tmp_path, damaged)


def test_the_quirks_of_phones_and_webcams_are_not_taken_for_damage(tmp_path):
    content = encoded(".jpg", COLOUR)
    scan = content.index(b"\xff\xda")
    no_spectral_range = content[: scan + 12] + b"\0" + content[scan + 13 :]
    padded = content[:scan] + bytes(3) + content[scan:] + bytes(500)
    for quirky in (no_spectral_range, padded):
        assert np.array_equal(read(tmp_path, quirky), read(tmp_path, content))
    with pytest.raises(UnreadableImage, match="not a whole"):
        read(tmp_path, no_spectral_range[:-3000])


def test_a_16_bit_png_in_one_large_chunk_is_read(tmp_path):
    frame = np.tile(GREY, (24, 20)).astype("u2") * 16
    rows = np.pad(frame.astype(">u2").view("u1"), ((0, 0), (1, 0))).tobytes()
    header = struct.pack(">IIB4x", *frame.shape[::-1], 16)
    content = b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        for chunk in (b"IHDR" + header, b"IDAT" + zlib.compress(rows, 0), b"IEND")
    )
    assert np.array_equal(read(tmp_path, content), frame)


def test_a_tiff_in_planes_or_big_endian_gives_its_pixels(tmp_path):
    deep = COLOUR.astype("u2") * 16
    planes = np.ascontiguousarray(deep[..., ::-1].transpose(2, 0, 1))
    content = imagecodecs.tiff_encode(planes, photometric="rgb", planarconfig="separate")
    assert np.array_equal(read(tmp_path, content), deep)
    Image.fromarray(deep[..., 0].astype(">u2")).save(tmp_path / "imagej.tif")
    assert np.array_equal(read_frame(tmp_path / "imagej.tif"), deep[..., 0])


@pytest.mark.parametrize("frame", [GREY, GREY.astype("u2") * 16])
def test_no_page_of_a_stack_is_dropped(tmp_path, frame):
    first, *others = (Image.fromarray(frame // divisor) for divisor in (1, 2, 3))
    first.save(tmp_path / "stack.tif", save_all=True, append_images=others)
    pages = list(read_pages(tmp_path / "stack.tif"))
    assert np.array_equal(pages, [frame // divisor for divisor in (1, 2, 3)])
    with pytest.raises(UnreadableImage, match="holds 3 pictures"):
        read_frame(tmp_path / "stack.tif")
    with pytest.raises(UnreadableImage, match="not a whole"):
        read(tmp_path, (tmp_path / "stack.tif").read_bytes()[: frame.nbytes])


@pytest.mark.parametrize("kind", ["TIFF", "MPO"])
def test_a_preview_inside_the_file_is_not_a_field(tmp_path, kind):
    preview, content = Image.fromarray(GREY[:20, :20]), io.BytesIO()
    preview.encoderinfo = {"tiffinfo": {254: 1}}  # reduced resolution
    Image.fromarray(GREY).save(content, kind, save_all=True, append_images=[preview])
    assert read(tmp_path, content.getvalue()).shape == GREY.shape


@pytest.mark.parametrize("side", [9000, 100_000])
def test_a_huge_picture_is_refused_from_its_header(tmp_path, side):
    content = encoded(".png", GREY)
    header = b"IHDR" + struct.pack(">II", side, side) + content[24:29]
    content = content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:]
    with pytest.raises(UnreadableImage, match="megapixels"):
        read(tmp_path, content)


def test_float_pixels_and_missing_files_are_named(tmp_path):
    with pytest.raises(UnreadableImage, match="float32"):
        read(tmp_path, encoded(".tif", GREY.astype(np.float32)))
    Image.fromarray(GREY > 99).save(tmp_path / "mask.png")
    with pytest.raises(UnreadableImage, match="1-bit"):
        read_frame(tmp_path / "mask.png")
    with pytest.raises(UnreadableImage, match="not a file"):
        read_frame(tmp_path / "absent.png")


@given(
    suffix=st.sampled_from([".png", ".jpg", ".tif"]),
    damage=st.lists(st.tuples(st.integers(-200, 200), st.integers(0, 255)), min_size=1, max_size=4),
)
def test_a_damaged_file_gives_a_frame_or_the_one_error(suffix, damage):
    content = bytearray(encoded(suffix, COLOUR[:20, :20]))
    for place, value in damage:
        content[place] = value
    with tempfile.TemporaryDirectory() as folder:
        try:
            frame = read(Path(folder), content)
        except UnreadableImage:
            return
    assert frame.shape[2:] in ((), (3,))


@pytest.mark.parametrize("scale", [1, 16])
@pytest.mark.parametrize(("x", "y"), [(100, 100), (7, 2), (193, 198)])
def test_a_crop_shows_a_dim_rod_brightly_at_its_middle(scale, x, y):
    frame = np.random.default_rng(1).normal(14, 1, (200, 200)).astype(np.uint8)
    frame[y - 2 : y + 2, x - 6 : x + 6] += 20
    frame = frame if scale == 1 else frame.astype("u2") * scale
    content = encode_crop(frame, (x - 6, y - 2, x + 6, y + 2), 0.25, "auramine")
    crop = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_UNCHANGED)
    assert crop.shape == (CROP_PX, CROP_PX)
    assert len(content) < 1600
    assert np.argwhere(crop > 150).mean(axis=0) == pytest.approx([31.5, 31.5], abs=1)
    assert np.median(crop) < 50


def test_a_ziehl_neelsen_crop_keeps_its_colours():
    frame = np.full((600, 600, 3), (150, 120, 100), np.uint8)
    frame[290:310, 270:330] = (90, 40, 130)
    content = encode_crop(frame, (270, 290, 330, 310), 0.06, "zn")
    crop = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR)
    assert (crop[32, 32].argmax(), crop[2, 2].argmax()) == (2, 0)
