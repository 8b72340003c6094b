import math
from functools import cache
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tbscreen
from tbscreen.bundle.trust import read_bundle
from tbscreen.core.errors import BadInput
from tbscreen.core.folders import images_in
from tbscreen.core.sequential import Decision
from tbscreen.simulate.optics import Optics
from tbscreen.simulate.render import render
from tbscreen.simulate.smear import Smear
from tbscreen.vision.cascade import prior_gain
from tbscreen.vision.images import read_frame
from tbscreen.vision.loading import detector_for
from tbscreen_export.box_metrics import ScoredField, rank_detections
from tests.support import public_data
from tests.vision.copies import COPIES

SMALL = Optics(width=1296, height=972)


@cache
def detector(um_per_px=0.25):
    return tbscreen.load_detector("auramine", um_per_px)


def count(frame, um_per_px=0.25):
    field = detector(um_per_px).analyse(frame)
    assert field.usable, field.reason
    return len(field.detections)


def ranking(view, um_per_px=0.25):
    found = detector(um_per_px).analyse(view.frame).detections
    field = ScoredField([d.box for d in found], [d.score for d in found], view.boxes, 1)
    return rank_detections([field], "centre")


@cache
def real_slide(kind):
    return [read_frame(path) for path in images_in(public_data(f"smear-auramine/{kind}-slide"))]


@pytest.mark.parametrize("um_per_px", [0.08, 0.15, 0.25, 0.37, 0.5])
def test_boxes_lie_on_the_simulated_bacilli_at_any_pixel_size(um_per_px):
    side = round(200 / um_per_px)
    view = render(Smear(1, 2000), Optics(side, side, um_per_px))
    result = ranking(view, um_per_px)
    assert result.bacilli > 20
    assert result.sensitivity() > 0.75
    assert result.precision() > 0.9


def test_debris_alone_is_usable_and_gives_almost_no_detections():
    assert sum(count(render(Smear(seed, debris=3), Optics()).frame) for seed in range(5)) <= 1


def test_a_field_crowded_with_bacilli_is_counted():
    view = render(Smear(2, 30_000), SMALL)
    assert len(view.boxes) > 1000
    assert count(view.frame) > 0.5 * len(view.boxes)


def test_clumps_count_as_several_bacilli():
    view = render(Smear(3, 1500, clumping=0.5), SMALL)
    found = detector().analyse(view.frame).detections
    objects = len({detection.score for detection in found})
    assert 1.1 * objects < len(found) <= len(view.boxes)


def test_the_rods_of_small_clumps_are_found_where_they_lie():
    view = render(Smear(3, 4000, clumping=0.2), SMALL)
    found, result = detector().analyse(view.frame).detections, ranking(view)
    objects = len({detection.score for detection in found})
    assert result.found() > 1.1 * objects
    assert result.precision() > 0.9


def test_lone_bacilli_are_not_split():
    result = ranking(render(Smear(3, 800, clumping=0), Optics()))
    assert result.found() > 100
    assert result.precision() > 0.97


def test_a_cascade_of_two_svms_from_the_first_release_still_finds_bacilli():
    released = detector_for(
        read_bundle(Path(__file__).parents[1] / "released" / "auramine-0.1.0.zip")
    )
    view = render(Smear(1, 1000), SMALL)
    assert len(released.analyse(view.frame).detections) == pytest.approx(len(view.boxes), rel=0.2)
    assert not released.analyse(render(Smear(1), SMALL).frame).detections


@pytest.mark.parametrize(("detections", "negative"), [(0, True), (1, True), (2, False), (4, False)])
def test_the_built_in_betas_call_a_length_negative_with_one_detection_at_most(detections, negative):
    rule = detector().bundle.smear.rule
    evidence = rule.read([(rule.scale.length_um2, detections, detections)])
    assert (rule.decision(evidence) is Decision.NEGATIVE) == rule.is_decided(evidence) == negative


@pytest.mark.parametrize("copy", COPIES)
def test_counts_hold_when_a_simulated_field_is_saved_another_way(copy):
    frame = render(Smear(4, 1000), SMALL).frame
    assert count(*COPIES[copy](frame)) == pytest.approx(count(frame), rel=0.25)


@pytest.mark.parametrize("copy", COPIES)
def test_counts_hold_when_a_real_field_is_saved_another_way(copy):
    for frame in real_slide("positive"):
        assert count(*COPIES[copy](frame)) == pytest.approx(count(frame), rel=0.25)


def test_the_real_slides_differ_widely():
    assert sum(map(count, real_slide("positive"))) >= 40
    assert sum(map(count, real_slide("negative"))) <= 1


def test_a_lower_threshold_only_adds_detections_after_the_others():
    frame = render(Smear(5, 300), SMALL).frame
    usual, more = (detector().analyse(frame, least).detections for least in (None, 0.05))
    assert len(more) > len(usual) > 0
    assert more[: len(usual)] == usual
    assert all(0.05 <= later.score <= first.score < 1 for first, later in pairwise(more))


def test_a_result_does_not_depend_on_earlier_frames():
    frame = render(Smear(6, 300), SMALL).frame
    first = detector().analyse(frame)
    detector().analyse(render(Smear(7, 300), Optics(640, 480, bits=12, tint=(0.3, 1, 0.5))).frame)
    assert detector().analyse(frame) == first


def test_one_sure_object_raises_no_other_score_but_many_doubtful_ones_do():
    assert prior_gain(np.array([0.999]), 100, 0.9) == 1
    assert prior_gain(np.full(10, 0.99), 100, 0.9) > 10
    assert prior_gain(np.full(1000, 0.8), 1100, 0.9) > 10
    assert prior_gain(np.full(3, 0.99), 3000, 0.9) < 1.2


@pytest.mark.parametrize(
    "frame",
    [np.zeros((99, 99), np.float32), np.zeros(99, np.uint8), np.zeros((99, 99, 2), np.uint8)],
)
def test_an_array_that_is_no_picture_is_refused(frame):
    with pytest.raises(BadInput, match="grey or BGR"):
        detector().analyse(frame)


@settings(max_examples=120)
@given(
    height=st.integers(1, 260),
    width=st.integers(1, 260),
    bands=st.sampled_from([(), (1,), (3,), (4,)]),
    dtype=st.sampled_from([np.uint8, np.uint16]),
    um_per_px=st.sampled_from([0.06, 0.15, 0.25, 0.36, 0.5, 0.71, 1.0]),
    seed=st.integers(0, 999),
)
def test_any_frame_gets_a_verdict_with_boxes_inside_it(
    height, width, bands, dtype, um_per_px, seed
):
    rng = np.random.default_rng(seed)
    grey = rng.integers(0, 3, (height, width), np.uint8) + np.uint8(rng.choice([0, 15, 60]))
    for x, y in rng.integers(0, (width, height), (rng.integers(12), 2)).tolist():
        dx, dy = (rng.normal(0, 2.5, 2) / um_per_px).astype(int).tolist()
        cv2.line(grey, (x, y), (x + dx, y + dy), (int(rng.integers(256)),), int(rng.integers(1, 4)))
    frame = np.dstack([grey] * bands[0]) if bands else grey
    field = detector(um_per_px).analyse(frame.astype(dtype), 0)
    assert math.isfinite(field.focus)
    assert field.area_mm2 <= height * width * um_per_px**2 / 1e6 * 1.0001
    for xmin, ymin, xmax, ymax in (detection.box for detection in field.detections):
        assert 0 <= xmin < xmax <= width
        assert 0 <= ymin < ymax <= height
