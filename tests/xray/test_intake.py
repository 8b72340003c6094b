import io

import imagecodecs
import numpy as np
import pydicom
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pydicom import Dataset, uid
from pydicom.data import get_testdata_file

from tbscreen.core.errors import BadInput
from tbscreen.xray.dicom import caption, stored_pixels
from tbscreen.xray.finding import films_among
from tbscreen.xray.intake import decode_film
from tbscreen.xray.refusal import FilmRefusal, FilmRefused
from tests.xray.films import dicom, drawn_chest, encoded, twelve_bit

# pytest resets the filter with which the reader silences pydicom.
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

CHEST = drawn_chest()
LEVELS = twelve_bit(CHEST)


def reason(content):
    with pytest.raises(FilmRefused) as refusal:
        decode_film(content)
    return refusal.value.reason


def turned_by_exif(kind, **options):
    exif = Image.Exif()
    exif[0x0112] = 6
    return encoded(np.rot90(CHEST).copy(), kind, exif=exif, **options)


def rising_table(bits=12):
    table = Dataset()
    table.LUTDescriptor = [4096, 0, bits]
    table.add_new(
        "LUTData", "US", [round((value / 4095) ** 0.5 * (2**bits - 1)) for value in range(4096)]
    )
    return [table]


SAME_FILM = {
    "16-bit PNG": lambda: encoded(LEVELS),
    "TIFF": lambda: encoded(CHEST, "TIFF"),
    "RGBA": lambda: encoded(np.dstack([CHEST] * 3 + [np.full_like(CHEST, 255)])),
    "blue tint": lambda: encoded((CHEST[..., None] * [0.7, 0.85, 1]).astype(np.uint8)),
    "on a white page": lambda: encoded(np.pad(CHEST, ((90, 40), (200, 10)), constant_values=255)),
    "PNG turned by EXIF": lambda: turned_by_exif("PNG"),
    "JPEG turned by EXIF": lambda: turned_by_exif("JPEG", quality=100),
    "TIFF turned by its tag": lambda: turned_by_exif("TIFF"),
    "12 bits in a colour PNG": lambda: imagecodecs.png_encode(np.dstack([LEVELS] * 3)),
    "float TIFF": lambda: encoded((CHEST / 255).astype(np.float32), "TIFF"),
    "padded far below its levels": lambda: dicom(
        np.pad(CHEST.astype(np.int16) * 4, 20, constant_values=-32768), bits=16
    ),
    "baseline JPEG": lambda: dicom(CHEST, bits=8, syntax=uid.JPEGBaseline8Bit),
    "12-bit JPEG": lambda: dicom(LEVELS, syntax=uid.JPEGExtended12Bit),
    "lossless JPEG": lambda: dicom(LEVELS, syntax=uid.JPEGLosslessSV1),
    "signed lossless JPEG": lambda: dicom(LEVELS.astype(np.int16) - 2048, syntax=uid.JPEGLossless),
    "JPEG-LS": lambda: dicom(LEVELS, syntax=uid.JPEGLSLossless),
    "RLE": lambda: dicom(LEVELS, syntax=uid.RLELossless),
    "deflated": lambda: dicom(LEVELS, syntax=uid.DeflatedExplicitVRLittleEndian),
    "empty window": lambda: dicom(LEVELS, WindowCenter=0, WindowWidth=0),
    "empty rescale": lambda: dicom(LEVELS, RescaleSlope=None, RescaleIntercept=None),
    "falling rescale and a window": lambda: dicom(
        4095 - LEVELS, RescaleSlope=-1, RescaleIntercept=4095, WindowCenter=2048, WindowWidth=4096
    ),
    "8-bit VOI table": lambda: dicom(
        np.rint((LEVELS / 4095) ** 2 * 4095).astype(np.uint16), VOILUTSequence=rising_table(8)
    ),
    "MONOCHROME2": lambda: dicom(LEVELS),
    "MONOCHROME1": lambda: dicom(4095 - LEVELS, "MONOCHROME1", PresentationLUTShape="INVERSE"),
    "signed": lambda: dicom(LEVELS.astype(np.int16) - 2048),
    "JPEG 2000": lambda: dicom(LEVELS, syntax=uid.JPEG2000Lossless),
    "falling rescale": lambda: dicom(4095 - LEVELS, RescaleSlope=-1, RescaleIntercept=4095),
    "VOI table": lambda: dicom(
        np.rint((LEVELS / 4095) ** 2 * 4095).astype(np.uint16), VOILUTSequence=rising_table()
    ),
    "RGB DICOM": lambda: dicom(np.dstack([CHEST] * 3), "RGB", 8),
}


@pytest.mark.parametrize("form", SAME_FILM)
def test_a_film_reads_the_same_however_it_was_saved(form):
    picture = decode_film(SAME_FILM[form]()).picture
    assert abs(picture.astype(int) - decode_film(encoded(CHEST)).picture).max() <= 3


def test_the_window_is_applied_before_monochrome1_is_inverted():
    content = dicom(4095 - LEVELS, "MONOCHROME1", WindowCenter=3000, WindowWidth=2000)
    picture = decode_film(content).picture
    assert picture.mean() == pytest.approx((np.minimum(LEVELS, 2095).mean() - 330) / 6.9, abs=15)
    assert (picture == 255).mean() > 0.4


def test_a_large_film_is_reduced_without_changing_its_look():
    picture = decode_film(encoded(np.kron(CHEST, np.ones((9, 9), np.uint8)), "BMP")).picture
    assert picture.shape == (768, 768)
    assert abs(picture[::3, ::3].astype(int) - decode_film(encoded(CHEST)).picture).max() <= 3


@pytest.mark.parametrize(
    "content",
    [encoded(CHEST), encoded(CHEST, "JPEG"), dicom(LEVELS), SAME_FILM["JPEG 2000"]()],
    ids=["PNG", "JPEG", "DICOM", "JPEG 2000"],
)
@given(share=st.floats(0, 0.99))
def test_a_truncated_file_is_refused_wherever_it_ends(content, share):
    assert reason(content[: int(share * len(content))]) is FilmRefusal.UNREADABLE


@given(st.sampled_from([b"", bytes(128) + b"DICM", b"\x89PNG\r\n\x1a\n"]), st.binary())
def test_arbitrary_bytes_are_refused(start, rest):
    assert reason(start + rest) is FilmRefusal.UNREADABLE


def test_what_is_plainly_no_film_is_refused_by_name():
    colours = np.dstack([CHEST, CHEST.T, 255 - CHEST])
    assert reason(encoded(colours)) is FilmRefusal.NOT_XRAY
    assert reason(encoded(np.full((300, 300), 90, np.uint8))) is FilmRefusal.BLANK
    assert reason(encoded(CHEST[:100])) is FilmRefusal.TOO_SMALL
    assert reason(encoded(np.zeros((7000, 7000), bool))) is FilmRefusal.TOO_LARGE
    assert reason(dicom(LEVELS, Modality="CT")) is FilmRefusal.CT
    assert reason(dicom(LEVELS, ViewPosition="LL")) is FilmRefusal.LATERAL
    assert reason(dicom(np.stack([LEVELS] * 2))) is FilmRefusal.SEVERAL
    stack = encoded(CHEST, "TIFF", save_all=True, append_images=[Image.fromarray(CHEST)])
    assert reason(stack) is FilmRefusal.SEVERAL


@pytest.mark.parametrize("syntax", [uid.JPEGBaseline8Bit, uid.JPEGLosslessSV1, uid.JPEGLSLossless])
@pytest.mark.parametrize(
    "spoil",
    [
        lambda frame: frame[:-9000],
        lambda frame: frame[:-9000] + b"\xff\xd9",
        lambda frame: frame[:9000] + bytes(2000) + frame[11_000:],
    ],
    ids=["cut", "cut and closed", "with a hole"],
)
def test_damage_inside_a_whole_dicom_file_is_refused(syntax, spoil):
    pixels, bits = (CHEST, 8) if syntax == uid.JPEGBaseline8Bit else (LEVELS, 12)
    assert reason(dicom(pixels, bits=bits, syntax=syntax, spoil=spoil)) is FilmRefusal.UNREADABLE


@pytest.mark.parametrize(
    ("compressed", "plain"),
    [
        ("MR_small_RLE", "MR_small"),
        ("MR_small_jp2klossless", "MR_small"),
        ("MR_small_jpeg_ls_lossless", "MR_small"),
        ("SC_rgb_rle", "SC_rgb_jpeg_gdcm"),
    ],
)
def test_other_programs_compressed_files_give_their_pixels(compressed, plain):
    ours, other = (
        pydicom.dcmread(get_testdata_file(f"{name}.dcm", download=False))
        for name in (compressed, plain)
    )
    assert np.array_equal(stored_pixels(ours), stored_pixels(other))


def test_a_jpeg_that_only_its_header_calls_rgb_keeps_its_colours():
    path = get_testdata_file("SC_jpeg_no_color_transform.dcm", download=False)
    assert np.array_equal(stored_pixels(pydicom.dcmread(path)), pydicom.dcmread(path).pixel_array)


def test_a_compression_without_a_decoder_is_named():
    dataset = pydicom.dcmread(io.BytesIO(SAME_FILM["JPEG 2000"]()))
    dataset.file_meta.TransferSyntaxUID = uid.MPEG2MPML
    dataset.save_as(content := io.BytesIO())
    assert reason(content.getvalue()) is FilmRefusal.COMPRESSION


@pytest.mark.parametrize(
    ("tags", "years"),
    [
        ({"PatientAge": "014Y"}, 14),
        ({"PatientAge": "030M"}, 2),
        ({"PatientAge": "000Y"}, None),
        ({"PatientBirthDate": "20100615", "StudyDate": "20250614"}, 14),
        ({"PatientBirthDate": "20100615", "StudyDate": "20250615"}, 15),
        ({"PatientBirthDate": "20250615", "StudyDate": "20250615"}, None),
        ({}, None),
    ],
)
def test_the_age_comes_from_the_header(tags, years):
    assert decode_film(dicom(LEVELS, **tags)).age_years == years


def test_the_caption_names_the_patient_in_a_large_file_and_is_empty_for_any_other(tmp_path):
    large = dicom(np.tile(LEVELS, (4, 4)), PatientName="Zoe^Made-up", PatientID="7")
    for content, expected in ((large, "ZOE MADE-UP · 7"), (encoded(CHEST), ""), (b"", "")):
        (tmp_path / "film").write_bytes(content)
        assert caption(tmp_path / "film") == expected


def test_films_are_found_on_dicom_media_and_litter_is_not(tmp_path):
    names = ["b10.PNG", "b9.jpg", "DICOM/ST1/IM000001", "DICOM/ST1/1.2.840.7"]
    for name in [*names, "DICOMDIR", "._b9.jpg", "viewer.exe", ".Trash/a.png", "notes/README"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(b"text" if "README" in name else bytes(128) + b"DICM")
    assert films_among([tmp_path]) == [tmp_path / names[place] for place in (1, 0, 3, 2)]
    with pytest.raises(BadInput, match="holds no DICOM"):
        films_among([tmp_path / "notes"])
