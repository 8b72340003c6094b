import cv2
import numpy as np
import pytest

import tbscreen
from tbscreen.core.errors import BadInput
from tbscreen.core.folders import images_in
from tbscreen.core.refusal import Refusal
from tbscreen.core.sequential import Decision
from tbscreen.simulate.optics import Optics
from tbscreen.simulate.render import render
from tbscreen.simulate.smear import Smear
from tbscreen.vision import network
from tbscreen.vision.images import read_frame
from tbscreen.vision.network_grid import OUTPUTS, find_bacilli
from tbscreen.vision.network_second_look import with_second_look
from tbscreen.vision.repeats import SeenFields
from tbscreen_export.box_metrics import rank_detections
from tbscreen_export.evaluation.per_bacillus import scored
from tests.learning.drawn import FUCHSIN, GLASS, UM_PER_PX, zn_field
from tests.support import public_data


@pytest.fixture(scope="module")
def detector():
    return tbscreen.load_detector("zn", um_per_px=UM_PER_PX)


def right_and_wrong(analysis, boxes):
    ranking = rank_detections([scored(analysis, boxes)], "centre")
    return ranking.found(), ranking.false_alarms()


def test_drawn_rods_are_found_and_a_clean_field_is_kept_and_empty(detector):
    frame, boxes = zn_field(1, rods=12)
    found, false = right_and_wrong(detector.analyse(frame), boxes)
    assert (found >= 10, false) == (True, 0)
    clean = detector.analyse(zn_field(2, rods=0)[0])
    assert (clean.usable, clean.detections) == (True, ())
    assert clean.area_mm2 == pytest.approx(408 * 304 * UM_PER_PX**2 / 1e6)


@pytest.mark.parametrize("zoom", [0.7, 1.6, 4, 5.3])
def test_boxes_are_in_the_files_pixels_at_any_pixel_size(zoom):
    frame, boxes = zn_field(3, rods=12)
    resized = cv2.resize(frame, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_CUBIC)
    analysis = tbscreen.load_detector("zn", um_per_px=UM_PER_PX / zoom).analyse(resized)
    assert right_and_wrong(analysis, np.multiply(boxes, zoom))[0] >= 9


@pytest.mark.parametrize(
    "change",
    [
        lambda frame: frame.astype(np.uint16) << 4,
        lambda frame: frame.astype(np.uint16) * 257,
        lambda frame: frame >> 1,
        lambda frame: cv2.cvtColor(frame, cv2.COLOR_BGR2BGRA),
        np.rot90,
    ],
)
def test_the_count_survives_bit_depth_exposure_and_rotation(detector, change):
    frame, _ = zn_field(4, rods=16)
    usual = len(detector.analyse(frame).detections)
    assert len(detector.analyse(change(frame)).detections) == pytest.approx(usual, rel=0.25)


def test_a_field_with_nothing_but_clumps_is_not_empty(detector):
    assert 3 <= len(detector.analyse(zn_field(5, rods=0, clumps=4)[0]).detections) <= 24


def test_a_round_drop_of_dye_is_no_clump(detector):
    frame, _ = zn_field(5, rods=0)
    drop = cv2.circle(np.zeros(frame.shape[:2], np.float32), (200, 150), 6, 0.6, -1)
    stained = frame * np.exp(-cv2.GaussianBlur(drop, (0, 0), 1)[..., None] * FUCHSIN)
    analysis = detector.analyse(stained.astype(np.uint8))
    assert (analysis.usable, analysis.detections) == (True, ())


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda frame: frame * 0, Refusal.DARK),
        (lambda frame: frame // 12, Refusal.DARK),
        (lambda frame: cv2.convertScaleAbs(frame, alpha=2), Refusal.SATURATED),
        (lambda frame: frame * 0 + 255, Refusal.SATURATED),
        (lambda frame: cv2.GaussianBlur(frame, (0, 0), 4), Refusal.BLURRED),
        (lambda frame: frame * 0 + np.uint8([170, 180, 200]), Refusal.EMPTY),
        (lambda frame: frame[..., 1], Refusal.WRONG_STAIN),
        (lambda frame: frame[:20], Refusal.TOO_SMALL),
    ],
)
def test_a_frame_that_could_hide_bacilli_adds_no_area(detector, change, reason):
    analysis = detector.analyse(change(zn_field(6)[0]))
    assert (analysis.reason, analysis.area_mm2, analysis.detections) == (reason, 0, ())
    assert np.isfinite(analysis.focus)


@pytest.mark.parametrize("tint", [None, (0, 1, 0), (0.3, 1, 0.6)])
def test_fluorescence_is_refused_as_the_wrong_stain(detector, tint):
    frame = render(Smear(1, 300), Optics(width=640, height=480, tint=tint)).frame
    assert detector.analyse(frame).reason is Refusal.WRONG_STAIN


def test_an_overexposed_field_counts_if_it_shows_bacilli_and_never_as_clean(detector):
    frame, boxes = zn_field(12, rods=16)
    rich, clean = (
        detector.analyse(cv2.convertScaleAbs(each, alpha=1.42))  # clips red and green
        for each in (frame, zn_field(12, rods=0)[0])
    )
    found, false = right_and_wrong(rich, boxes)
    assert (found >= 12, false <= 2) == (True, True)
    assert rich.area_mm2 == detector.analyse(frame).area_mm2
    assert (clean.reason, clean.area_mm2) == (Refusal.SATURATED, 0)


@pytest.mark.parametrize(
    ("hits", "decision", "most_fields"),
    [
        ([4], Decision.POSITIVE, 3),
        ([1, 2], Decision.POSITIVE, 15),
        ([1] + [0] * 4, Decision.INCONCLUSIVE, 441),
        ([1] + [0] * 440, Decision.INCONCLUSIVE, 441),
        ([0], Decision.NEGATIVE, 441),
    ],
)
def test_the_built_in_betas_tell_bacilli_in_every_field_from_the_odd_alarm(
    detector, hits, decision, most_fields
):
    rule = detector.bundle.smear.rule
    evidence = rule.read((7135, count, count) for count in (hits * 441)[:441])
    assert (rule.decision(evidence), evidence.fields <= most_fields) == (decision, True)


def test_a_second_look_leaves_alone_a_reading_that_does_not_depend_on_direction():
    def read(pixels):
        cells = cv2.resize(pixels[..., 0] / 1, None, None, 0.25, 0.25, cv2.INTER_AREA)
        down, across = np.gradient(cells / 100)
        return np.array([cells / 10 - 20, across, down, abs(across), abs(down)], np.float32)

    rng, calls = np.random.default_rng(0), []
    pixels = rng.integers(0, 150, (160, 200, 1), np.uint8)
    pixels[40:44, 120:124] = pixels[100:104, 60:64] = 220
    both = with_second_look(read(pixels), pixels, lambda strip: calls.append(1) or read(strip))
    assert calls == [1]
    assert both == pytest.approx(read(pixels), abs=1e-4)


def test_focus_falls_with_blur(detector):
    frame, _ = zn_field(7)
    blurred = (cv2.GaussianBlur(frame, (0, 0), sigma) for sigma in (0.1, 1, 2, 3))
    focus = [detector.analyse(each).focus for each in blurred]
    assert focus == sorted(focus, reverse=True)


def test_only_the_inside_of_a_field_stop_counts(detector):
    frame, _ = zn_field(8, rods=0)
    stop = cv2.circle(np.zeros(frame.shape[:2], np.uint8), (204, 152), 145, 1, -1)
    analysis = detector.analyse(frame * stop[..., None])
    assert analysis.detections == ()
    assert 0.7 < analysis.area_mm2 / (stop.sum() * UM_PER_PX**2 / 1e6) <= 1


def test_a_second_picture_of_a_field_is_recognised(detector):
    frame, _ = zn_field(9, size=(440, 320))
    views = frame[:304, :408], zn_field(10)[0], frame[9:313, 21:429]
    seen = SeenFields()
    assert [seen.add(detector.analyse(view).fingerprint) for view in views] == [True, True, False]


def test_thin_smears_behind_the_same_dust_are_new_fields_until_they_come_again(detector):
    rng = np.random.default_rng(0)
    dust = np.zeros((304, 408), np.float32)
    dust[rng.integers(304, size=150), rng.integers(408, size=150)] = 12
    shade = np.exp(-cv2.GaussianBlur(dust, (0, 0), 2))[..., None]

    def is_new(seed, left):
        thin = GLASS * (zn_field(seed, size=(440, 304))[0][:, left : left + 408] / GLASS) ** 0.3
        return seen.add(detector.analyse((thin * shade).astype(np.uint8)).fingerprint)

    seen = SeenFields()
    assert all(is_new(seed, 0) for seed in range(3))
    assert not any(is_new(seed, 11 * seed + 1) for seed in range(3))


@pytest.mark.parametrize(
    ("first", "second", "is_new"),
    [
        ("0030", "0043", True),  # only the dust is the same
        ("0292", "0430", True),
        ("0098", "0447", False),
        ("0392", "0528", False),
        ("0251", "0542", False),  # with 63% in common
    ],
)
def test_real_repeats_are_told_from_real_dust(first, second, is_new):
    folder, detector = public_data("smear-zn/train"), tbscreen.load_detector("zn")
    frames = (read_frame(folder / f"tuberculosis-phone-{name}.jpg") for name in (first, second))
    seen = SeenFields()
    assert [seen.add(detector.analyse(frame).fingerprint) for frame in frames] == [True, is_new]


def test_tiles_give_what_one_pass_gives(detector, monkeypatch):
    frame, _ = zn_field(11, rods=60, size=(701, 533))
    tiled = sorted(detection.box for detection in detector.analyse(frame, 0.2).detections)
    monkeypatch.setattr(network, "_TILE_PX", 4096)
    whole = sorted(detection.box for detection in detector.analyse(frame, 0.2).detections)
    assert len(tiled) > 50
    assert np.abs(np.subtract(tiled, whole)).max() <= 1


def test_a_pixel_size_that_makes_the_frame_vast_is_refused():
    with pytest.raises(BadInput, match="Check the pixel size"):
        tbscreen.load_detector("zn", um_per_px=1).analyse(np.zeros((1944, 2592, 3), np.uint8))


def test_cells_that_draw_one_box_give_one_detection_and_neighbours_stay_apart():
    grid = np.zeros((OUTPUTS, 16, 16), np.float32)
    grid[0] = -20
    grid[0, 8, [5, 6, 8]] = 0
    grid[1, 8, 6] = -1
    boxes, scores = find_bacilli(grid, (64, 64))
    assert boxes.tolist() == [[15, 27, 29, 41], [27, 27, 41, 41]]
    assert scores.tolist() == [0.5, 0.5]


def test_real_fields_are_kept_and_real_black_frames_refused():
    detector = tbscreen.load_detector("zn")
    data = public_data("smear-zn")
    assert all(
        detector.analyse(read_frame(path)).usable for path in images_in(data / "train")[::12]
    )
    for number in ("0316", "1095", "1162"):
        frame = read_frame(data / "unboxed" / f"tuberculosis-phone-{number}.jpg")
        assert detector.analyse(frame).reason is Refusal.DARK
