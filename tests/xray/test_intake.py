import io

import numpy as np
import pydicom
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pydicom import Dataset, uid

from tbscreen.core.errors import BadInput
from tbscreen.xray.finding import films_among
from tbscreen.xray.intake import decode_film
from tbscreen.xray.refusal import FilmRefusal, FilmRefused
from tests.xray.films import dicom, drawn_chest, encoded, twelve_bit

CHEST = drawn_chest()
LEVELS = twelve_bit(CHEST)


def reason(content):
    with pytest.raises(FilmRefused) as refusal:
        decode_film(content)
    return refusal.value.reason


def turned_by_exif():
    exif = Image.Exif()
    exif[0x0112] = 6
    return encoded(np.rot90(CHEST).copy(), exif=exif)


def rising_table():
    table = Dataset()
    table.LUTDescriptor = [4096, 0, 12]
    table.add_new("LUTData", "US", [round((value / 4095) ** 0.5 * 4095) for value in range(4096)])
    return [table]


SAME_FILM = {
    "16-bit PNG": lambda: encoded(LEVELS),
    "TIFF": lambda: encoded(CHEST, "TIFF"),
    "RGBA": lambda: encoded(np.dstack([CHEST] * 3 + [np.full_like(CHEST, 255)])),
    "blue tint": lambda: encoded((CHEST[..., None] * [0.7, 0.85, 1]).astype(np.uint8)),
    "on a white page": lambda: encoded(np.pad(CHEST, ((90, 40), (200, 10)), constant_values=255)),
    "turned by EXIF": turned_by_exif,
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
    assert reason(dicom(np.stack([LEVELS] * 2))) is FilmRefusal.NOT_XRAY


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


def test_films_are_found_on_dicom_media_and_litter_is_not(tmp_path):
    names = ["b10.PNG", "b9.jpg", "DICOM/ST1/IM000001", "DICOM/ST1/1.2.840.7"]
    for name in [*names, "DICOMDIR", "._b9.jpg", "viewer.exe", ".Trash/a.png", "notes/README"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(b"text" if "README" in name else bytes(128) + b"DICM")
    assert films_among([tmp_path]) == [tmp_path / names[place] for place in (1, 0, 3, 2)]
    with pytest.raises(BadInput, match="holds no DICOM"):
        films_among([tmp_path / "notes"])
