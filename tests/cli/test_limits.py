"""Oversized input, given to the real commands with little memory and a few seconds of CPU."""

import io
import json
import resource
import struct
import subprocess
import sys
import zipfile
import zlib

import numpy as np
import pytest
from pydicom import uid

from tests.xray.films import dicom, encoded

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="other systems ignore the cap")

SMALL = np.zeros((200, 200), np.uint8)
HEADER = b"subject,patches,bacilli\n"


def capped(megabytes, *arguments):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (megabytes << 20,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (8, 8))

    command = [sys.executable, "-m", "tbscreen", *arguments]
    return subprocess.run(command, capture_output=True, text=True, preexec_fn=cap)


def sparse(path, megabytes, start=b""):
    with path.open("wb") as file:
        file.write(start)
        file.truncate(megabytes << 20)


def resized(content, marker, offset, layout, side):
    """The same file, claiming to be `side` pixels square."""
    changed = bytearray(content)
    struct.pack_into(layout, changed, content.index(marker) + offset, side, side)
    return bytes(changed)


def huge_jpeg(content, marker=b"\xff\xc0", side=60_000):
    return resized(content, marker, 5, ">HH", side)


def write_huge_pictures(folder):
    for side in (9000, 60_000):  # under and over Pillow's own limit
        png = resized(encoded(SMALL), b"IHDR", 4, ">II", side)
        checksum = struct.pack(">I", zlib.crc32(png[12:29]))
        (folder / f"{side}.png").write_bytes(png[:29] + checksum + png[33:])
        (folder / f"{side}.jpg").write_bytes(huge_jpeg(encoded(SMALL, "JPEG"), side=side))
        tiff = encoded(SMALL, "TIFF", compression="tiff_lzw")
        tiff = tiff.replace(struct.pack("<II", 1, 200), struct.pack("<II", 1, side))
        (folder / f"{side}.tif").write_bytes(tiff)
    (folder / "pages.tif").write_bytes(tiff_stack(2001))
    sparse(folder / "long.png", 2000, encoded(SMALL))


def tiff_stack(pages):
    tags = ((256, 1), (257, 1), (258, 8), (262, 1), (273, 0), (279, 1))
    page = struct.pack("<H", len(tags)) + b"".join(
        struct.pack("<HHII", t, 4, 1, v) for t, v in tags
    )
    starts = [8 + (len(page) + 4) * number for number in range(1, pages)]
    return b"II*\0\x08\0\0\0" + b"".join(page + struct.pack("<I", at) for at in [*starts, 0])


def test_huge_fields_are_refused_by_their_headers(tmp_path):
    write_huge_pictures(tmp_path)
    done = capped(400, "screen", tmp_path, "--specimen", "1", "--data", tmp_path / "d", "--json")
    assert (done.returncode, json.loads(done.stdout)["decision"]) == (1, "inconclusive")
    assert ["over the limit" in line for line in done.stderr.splitlines()] == [True] * 8


def test_huge_films_are_refused_by_their_headers(tmp_path):
    write_huge_pictures(tmp_path)
    (tmp_path / "rows.dcm").write_bytes(dicom(SMALL, bits=8, Rows=60_000, Columns=60_000))
    deflated = dicom(SMALL, bits=8, syntax=uid.DeflatedExplicitVRLittleEndian)
    deflater = zlib.compressobj(wbits=-zlib.MAX_WBITS)
    megabyte = deflater.compress(bytes(2**20)) + deflater.flush(zlib.Z_FULL_FLUSH)
    meta_end = 144 + int.from_bytes(deflated[140:144], "little")
    (tmp_path / "deflated.dcm").write_bytes(deflated[:meta_end] + megabyte * 4000)
    lies = {
        uid.JPEGBaseline8Bit: huge_jpeg,
        uid.JPEGLossless: lambda frame: huge_jpeg(frame, b"\xff\xc3"),
        uid.JPEGLSLossless: lambda frame: huge_jpeg(frame, b"\xff\xf7"),
        uid.JPEG2000Lossless: lambda frame: resized(frame, b"\xff\x51", 6, ">II", 60_000),
    }
    for syntax, lie in lies.items():
        pixels = SMALL.astype("u2" if syntax == uid.JPEGLossless else "u1")
        content = dicom(pixels, bits=8, syntax=syntax, spoil=lie)
        (tmp_path / f"lying-{syntax}.dcm").write_bytes(content)
    sparse(tmp_path / "zeros.dcm", 100)
    lines = map(json.loads, capped(600, "xray", tmp_path, "--json").stdout.splitlines())
    reasons = [line["reason"] for line in lines]
    assert (len(reasons), reasons.count("too large"), reasons.count("unreadable")) == (15, 11, 4)


def zipped(members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, member in members.items():
            archive.writestr(name, member)
    return content.getvalue()


def long_index():
    content = zipped({"a": b""})
    start, end = content.index(b"PK\1\2"), content.index(b"PK\5\6")
    index = content[start:end] * 1_000_000
    return content[:start] + index + b"PK\5\6" + struct.pack("<8xII2x", len(index), start)


OVERSIZED = {
    "rows": ("decide", lambda: HEADER + b"a,1,0\n" * 2_000_000, "over 2,000,000 rows"),
    "table bytes": ("decide", 300, "256 MB"),
    "line": ("decide", 200, "too long"),
    "bundle bytes": ("bundle show", 2000, "128 MB"),
    "unpacked bytes": ("bundle show", lambda: zipped({"a": bytes(129 << 20)}), "128 MB"),
    "bundle files": ("bundle show", long_index, "64 files"),
}


@pytest.mark.parametrize("case", OVERSIZED)
def test_an_oversized_table_or_bundle_is_refused_in_one_line(tmp_path, case):
    command, content, limit = OVERSIZED[case]
    if callable(content):
        (tmp_path / "file").write_bytes(content())
    else:
        sparse(tmp_path / "file", content)
    (line,) = capped(150, *command.split(), tmp_path / "file").stderr.splitlines()
    assert limit in line


@pytest.mark.parametrize(
    ("text", "limit"),
    [("#" * 2**22, "2 MB"), ("a." * 10**5, "32 parts"), ("b = {" + "a." * 10**5, "32 parts")],
    ids=["long", "deep", "inline"],
)
def test_oversized_settings_are_refused_in_one_line(tmp_path, text, limit):
    (tmp_path / "field.png").write_bytes(encoded(SMALL))
    (tmp_path / "microscope.toml").write_text(f"{text}a = 1")
    (line,) = capped(400, "detect", tmp_path).stderr.splitlines()
    assert limit in line
