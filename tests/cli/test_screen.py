import json
import shutil
from itertools import islice

import cv2
import numpy as np
import pytest
from PIL import Image

from tbscreen import load_detector
from tbscreen.bundle.trust import BUILTIN_FOLDER, open_bundle
from tbscreen.cli.main import main
from tbscreen.simulate.optics import Optics
from tbscreen.simulate.render import render, scan_positions
from tbscreen.simulate.smear import Smear
from tbscreen.station.folders import is_another_camera
from tbscreen.station.home import Home
from tbscreen.station.screening import CannotResume, Screening
from tbscreen.store import scans
from tests.support import json_lines, public_data, refusal, run

OPTICS = Optics(width=1296, height=972)


def frames(smear, count):
    places = islice(scan_positions(smear, OPTICS), count)
    return [render(smear, OPTICS, *place).frame for place in places]


@pytest.fixture(scope="module")
def positive_frames():
    return frames(Smear(901, bacilli_per_mm2=150), 3)


@pytest.fixture
def slide(tmp_path, positive_frames):
    folder = tmp_path / "lámina 7"
    folder.mkdir()
    for number, frame in zip((9, 10, 11), positive_frames, strict=True):
        (folder / f"field{number}.png").write_bytes(cv2.imencode(".png", frame)[1])
    return folder


@pytest.fixture
def data(tmp_path):
    return tmp_path / "station"


def screen(folder, data, *more):
    (line,) = json_lines(main, "screen", folder, "--specimen", "s1", "--data", data, *more)
    return line


def test_a_screened_slide_is_stored_and_replays(slide, data, tmp_path):
    line = screen(slide, data, "--picture", tmp_path / "result.png")
    assert (line["decision"], line["fields_used"], line["calibration"]) == (
        "positive",
        3,
        "built-in",
    )
    assert json_lines(main, "--data", data, "results") == [line]
    assert json_lines(main, "verify", "--data", data)[0]["whole"]
    assert cv2.imread(str(tmp_path / "result.png")) is not None
    with Home(data).open_store() as store:
        sources = [field.source for field in scans.fields_of(store, line["scan"])]
        crops = [store.blob(found.crop) for found in scans.candidates_of(store, line["scan"])]
    assert sources == ["field9.png", "field10.png", "field11.png"]
    assert len(crops) == line["bacilli"]
    assert all(crop.startswith(b"\xff\xd8") for crop in crops)


def test_detect_finds_what_screen_counts(slide, data):
    fields = json_lines(main, "detect", slide)
    assert sum(len(field["detections"]) for field in fields) == screen(slide, data)["bacilli"]


def test_a_tiff_stack_gives_the_same_result_as_its_pages(slide, data, tmp_path, positive_frames):
    first, *others = map(Image.fromarray, positive_frames)
    first.save(tmp_path / "stack.tif", save_all=True, append_images=others)
    stacked, apart = screen(tmp_path, data), screen(slide, data)
    assert (stacked["fields_used"], stacked["log_odds"]) == (3, apart["log_odds"])
    assert [line["page"] for line in json_lines(main, "detect", tmp_path)] == [1, 2, 3]


def test_the_camera_is_judged_by_all_the_frames_and_not_by_the_first():
    bundle, own, other = open_bundle("auramine"), (2592, 1944), (5184, 3888)
    assert is_another_camera(bundle, [own] + [other] * 20)
    assert not is_another_camera(bundle, [other] + [own[::-1]] * 20)


def test_a_picture_that_cannot_be_written_is_named(slide, data, tmp_path):
    picture = tmp_path / "absent" / "result.png"
    options = ("--specimen", "s1", "--data", data, "--picture", picture)
    assert refusal(main, "screen", slide, *options).startswith(f"Error: {picture}:")


def test_fields_of_the_other_stain_name_the_bundle_to_try(data):
    assert "--bundle zn" in screen(public_data("smear-zn/as-published"), data)["reason"]


def test_bad_files_are_reported_and_the_slide_goes_on(slide, data):
    clean = screen(slide, data)
    (slide / "field1.png").write_bytes((slide / "field9.png").read_bytes()[:5000])
    shutil.copy(slide / "field9.png", slide / "field12.png")
    cv2.imwrite(str(slide / "field2.png"), np.zeros((972, 1296), np.uint8))
    (slide / "Thumbs.db").touch()
    result = run(main, "screen", slide, "--specimen", "s2", "--data", data, "--json")
    line = json.loads(result.stdout)
    assert (result.exit_code, line["refused"]) == (0, {"dark": 1, "repeated": 1, "unreadable": 1})
    assert (line["bacilli"], line["area_mm2"]) == (clean["bacilli"], clean["area_mm2"])
    assert "field1.png" in result.stderr


def test_one_clean_field_copied_many_times_is_not_a_negative(tmp_path, data):
    content = cv2.imencode(
        ".tif", render(Smear(902), Optics()).frame, [cv2.IMWRITE_TIFF_COMPRESSION, 1]
    )[1]
    (tmp_path / "0.tif").write_bytes(content)
    for number in range(1, 60):
        (tmp_path / f"{number}.tif").hardlink_to(tmp_path / "0.tif")
    line = screen(tmp_path, data)
    assert (line["decision"], line["fields_used"], line["fields_refused"]) == (
        "inconclusive",
        1,
        59,
    )


def test_an_unknown_camera_gives_no_negative_until_its_pixel_size_is_given(tmp_path, data):
    optics, smear = Optics(width=2800, height=2100), Smear(903)
    for number, place in enumerate(islice(scan_positions(smear, optics), 46)):
        frame = render(smear, optics, *place).frame
        cv2.imwrite(str(tmp_path / f"{number}.tif"), frame, [cv2.IMWRITE_TIFF_COMPRESSION, 1])
    guessed, given = screen(tmp_path, data), screen(tmp_path, data, "--um-per-px", 0.25)
    assert (guessed["decision"], given["decision"]) == ("inconclusive", "negative")
    assert "--um-per-px" in guessed["reason"]


def test_a_slide_with_no_readable_file_fails_and_is_not_negative(tmp_path, data):
    (tmp_path / "field.png").write_text("not a picture")
    assert "field.png" in refusal(main, "screen", tmp_path, "--specimen", "s1", "--data", data)
    assert json_lines(main, "results", "--data", data)[0]["decision"] == "inconclusive"


def test_the_option_overrides_the_folders_profile_which_overrides_the_stations(slide, data):
    data.mkdir()
    (data / "microscope.toml").write_text("um_per_px = 0.27")
    assert screen(slide, data)["um_per_px"] == 0.27
    (slide / "microscope.toml").write_text("um_per_px = 0.26")
    assert screen(slide, data)["um_per_px"] == 0.26
    assert screen(slide, data, "--um-per-px", 0.24)["um_per_px"] == 0.24


@pytest.mark.parametrize(
    ("option", "value", "cause"),
    [
        ("--um-per-px", "0", "stage micrometer"),
        ("--um-per-px", "nan", "stage micrometer"),
        ("--bundle", "absent.zip", "no bundle"),
        ("--specimen", " ", "printable"),
    ],
)
def test_a_bad_option_stores_nothing(slide, data, option, value, cause):
    assert cause in refusal(
        main, "screen", slide, "--specimen", "s1", "--data", data, option, value
    )
    assert json_lines(main, "results", "--data", data) == []


def test_a_copy_of_a_built_in_bundle_works_until_it_is_damaged(slide, tmp_path):
    copy = shutil.copy(BUILTIN_FOLDER / "auramine.zip", tmp_path / "copy.zip")
    assert json_lines(main, "detect", slide, "--bundle", copy) == json_lines(main, "detect", slide)
    copy.write_bytes(copy.read_bytes()[:-200])
    assert "damaged" in refusal(main, "detect", slide, "--bundle", copy)


def test_an_interrupted_scan_resumes_to_the_same_result(slide, data, positive_frames):
    detector = load_detector()
    with Home(data).open_store() as store:
        first = Screening.start(store, detector, "s0")
        first.add_frame(positive_frames[0], "camera")
    with Home(data).open_store() as store:
        with pytest.raises(CannotResume, match="pixel size"):
            Screening.resume(store, load_detector(um_per_px=0.3), first.scan)
        resumed = Screening.resume(store, detector, first.scan)
        for frame in positive_frames:
            resumed.add_frame(frame, "camera")
        assert resumed.finish() == resumed.finish()
    interrupted, whole = json_lines(main, "results", "--data", data)[0], screen(slide, data)
    assert (interrupted["log_odds"], interrupted["refused"]) == (whole["log_odds"], {"repeated": 1})
    assert run(main, "verify", "--data", data).exit_code == 0


def test_the_demo_decides_both_of_its_slides(tmp_path):
    lines = json_lines(main, "demo", "--out", tmp_path)
    assert [line["decision"] for line in lines] == ["positive", "negative"]
    assert len(list(tmp_path.glob("*.png"))) == 2


def test_the_real_positive_slide_is_positive(data):
    line = screen(public_data("smear-auramine/positive-slide"), data, "--um-per-px", 0.25)
    assert line["decision"] == "positive"
    assert line["bacilli"] >= 40


def test_the_real_negative_slide_is_clean_but_too_small_to_call(data):
    line = screen(public_data("smear-auramine/negative-slide"), data, "--um-per-px", 0.25)
    assert (line["decision"], line["fields_used"]) == ("inconclusive", 3)
    assert line["bacilli"] <= 1
    assert "too little area" in line["reason"]
