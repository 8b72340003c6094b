import subprocess
import sys

import numpy as np
import pydicom
import pytest
from PIL import Image, ImageFilter

from tbscreen.bundle.archive import BundleError
from tbscreen.bundle.models import SelfTestFailed
from tbscreen.bundle.trust import BUILTIN_FOLDER, open_bundle
from tbscreen.cli.main import main
from tbscreen.xray.heat_map import as_jpeg, heat_picture
from tbscreen.xray.intake import Film, decode_film, open_film
from tbscreen.xray.reader import TRIAGE_FILE, XrayReader
from tbscreen.xray.refusal import FilmRefusal, FilmRefused
from tests.support import json_lines, public_data, refusal
from tests.xray.films import dicom, drawn_chest, encoded, lenient_bundle, twelve_bit


@pytest.fixture(scope="module")
def reader():
    return XrayReader(open_bundle("xray"))


@pytest.fixture(scope="module")
def lenient():
    return XrayReader(lenient_bundle()[0])


@pytest.fixture(scope="module")
def frontals():
    return [open_film(path) for path in sorted(public_data("xray/views/frontal").iterdir())]


def test_the_built_in_bundle_fits_in_15_mb():
    assert (BUILTIN_FOLDER / "xray.zip").stat().st_size <= 15e6


def test_a_shadow_raises_the_score_and_the_heat_map_points_at_it(lenient):
    clear, shadowed = (lenient.assess(Film(drawn_chest(shadow=on))) for on in (False, True))
    assert shadowed.score > clear.score + 10
    assert shadowed.refer
    row, column = np.unravel_index(shadowed.heat.argmax(), shadowed.heat.shape)
    left, top, right, bottom = shadowed.box
    assert left + (column + 0.5) / 7 * (right - left) == pytest.approx(0.31, abs=0.1)
    assert top + (row + 0.5) / 7 * (bottom - top) == pytest.approx(0.32, abs=0.1)


@pytest.mark.parametrize(("register", "header"), [(14, "040Y"), (40, "014Y"), (None, "014Y")])
def test_a_child_gets_no_score_whichever_source_gives_the_age(lenient, register, header):
    triage = lenient.assess(
        decode_film(dicom(twelve_bit(drawn_chest()), PatientAge=header)), register
    )
    assert (triage.reason, triage.score, triage.refer) == (FilmRefusal.TOO_YOUNG, None, None)
    assert lenient.assess(Film(drawn_chest()), 15).usable


def with_band(picture):
    picture[70:85] = 0
    return picture


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda picture: picture.clip(150, 255), FilmRefusal.NO_DETAIL),
        (lambda picture: picture.clip(0, 95), FilmRefusal.NO_DETAIL),
        (
            lambda picture: np.asarray(Image.fromarray(picture).filter(ImageFilter.BoxBlur(8))),
            FilmRefusal.NO_DETAIL,
        ),
        (with_band, FilmRefusal.UNREADABLE),
        (lambda picture: picture[::4, ::4].copy(), FilmRefusal.TOO_SMALL),
        (lambda picture: np.hstack([drawn_chest(), picture]), FilmRefusal.SEVERAL),
    ],
    ids=["burnt out", "white", "blurred", "part unwritten", "tiny on a page", "two on a page"],
)
def test_a_film_that_could_hide_its_shadow_gets_no_score(lenient, spoil, reason):
    assert lenient.assess(Film(spoil(drawn_chest(shadow=True)))).reason is reason


def test_a_wide_picture_of_one_real_film_is_scored(reader, frontals):
    wide = [np.pad(film.picture, ((0, 0), (len(film.picture) // 4,) * 2)) for film in frontals]
    assert np.mean([reader.assess(Film(picture)).usable for picture in wide]) >= 0.9


def test_a_heat_map_left_among_the_films_is_not_scored(lenient):
    content = as_jpeg(heat_picture(lenient.assess(Film(drawn_chest()))))
    with pytest.raises(FilmRefused, match="not a chest X-ray"):
        decode_film(content)


def test_a_model_that_misses_its_reference_scores_does_not_load(reader):
    bundle = open_bundle("xray")
    for wrong in (bundle.files["gate.tflite"], b"not a model"):
        bundle.files[TRIAGE_FILE] = wrong
        with pytest.raises(SelfTestFailed):
            XrayReader(bundle)
    with pytest.raises(BundleError, match="does not read X-rays"):
        XrayReader(open_bundle("auramine"))


def test_the_command_reports_every_file_and_stores_nothing(tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (200, 200), np.uint8)
    (tmp_path / "1.png").write_bytes(encoded(noise))
    (tmp_path / "2.dcm").write_bytes(dicom(twelve_bit(drawn_chest()))[:5000])
    lines = json_lines(main, "xray", tmp_path, "--data", tmp_path / "station")
    assert [(line["usable"], line["reason"], line["score"], line["refer"]) for line in lines] == [
        (False, "not a chest X-ray", None, None),
        (False, "unreadable", None, None),
    ]
    assert not (tmp_path / "station").exists()
    assert "does not exist" in refusal(main, "xray", tmp_path / "none")


def test_a_damaged_file_gives_one_line_and_litert_adds_none(tmp_path):
    (tmp_path / "cut.png").write_bytes(encoded(drawn_chest())[:900])
    done = subprocess.run(
        [sys.executable, "-m", "tbscreen", "xray", tmp_path], capture_output=True, text=True
    )
    assert done.returncode == 1
    (line,) = done.stderr.splitlines()
    assert "cut.png is not a whole" in line


def test_real_dicom_files_read_as_their_headers_say(tmp_path):
    lines = json_lines(main, "xray", public_data("xray/dicom"), "--heat-maps", tmp_path)
    assert [line["reason"] for line in lines] == [None, None, None, None, "inverted"]
    assert Image.open(lines[1]["heat_map"]).mode == "RGB"


def test_real_monochrome_twins_score_alike(reader):
    pixels = pydicom.dcmread(public_data("xray/dicom/siim_pa_jpeg.dcm")).pixel_array
    twins = dicom(pixels, bits=8), dicom(255 - pixels, "MONOCHROME1", 8)
    first, second = (reader.assess(decode_film(twin)).score for twin in twins)
    assert first is not None
    assert first == second


@pytest.mark.parametrize("view", ["lateral", "ct"])
def test_the_gate_refuses_95_percent_of_other_views(reader, view):
    results = [reader.read(path) for path in public_data(f"xray/views/{view}").iterdir()]
    assert np.mean([result.usable for result in results]) <= 0.05
    assert np.mean([result.reason is FilmRefusal[view.upper()] for result in results]) >= 0.85


def test_the_gate_passes_97_percent_of_good_films(reader, frontals):
    assert np.mean([reader.assess(film).usable for film in frontals]) >= 0.97


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda picture: 255 - picture, FilmRefusal.INVERTED),
        (lambda picture: picture[::-1, ::-1], FilmRefusal.UPSIDE_DOWN),
        (np.rot90, FilmRefusal.SIDEWAYS),
        (lambda picture: picture[len(picture) // 2 :], FilmRefusal.CUT_OFF),
    ],
)
def test_the_gate_names_how_a_good_film_was_spoiled(reader, frontals, spoil, reason):
    results = [reader.assess(Film(spoil(film.picture).copy())) for film in frontals]
    assert not any(result.usable for result in results)
    assert np.mean([result.reason is reason for result in results]) >= 0.9
