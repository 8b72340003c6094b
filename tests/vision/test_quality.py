from dataclasses import replace
from functools import cache
from itertools import pairwise

import cv2
import numpy as np
import pytest

import tbscreen
from tbscreen.core.folders import images_in
from tbscreen.core.refusal import Refusal
from tbscreen.simulate.optics import Optics
from tbscreen.simulate.render import render
from tbscreen.simulate.smear import Smear
from tbscreen.vision.images import read_frame
from tests.support import public_data
from tests.vision.copies import jpeg, with_hot_pixels

OPTICS = Optics(width=1296, height=972)
SHAPE = (OPTICS.height, OPTICS.width)


@cache
def detector(um_per_px=0.25):
    return tbscreen.load_detector("auramine", um_per_px)


def negative(defocus_um=0.0, **changes):
    return render(Smear(1, debris=1.5), replace(OPTICS, **changes), defocus_um=defocus_um).frame


def noise(level, spread=1.0):
    return np.random.default_rng(0).normal(level, spread, SHAPE).clip(0, 255).astype(np.uint8)


def with_bright_edge():
    frame = negative()
    frame[:200] = 255
    return frame


def brightfield():
    frame = noise(180, 2)
    for x, y in np.random.default_rng(1).integers(0, SHAPE[::-1], (300, 2)).tolist():
        cv2.line(frame, (x, y), (x + 12, y + 5), (90,), 3)
    return frame


def real(folder, um_per_px):
    return [detector(um_per_px).analyse(read_frame(p)) for p in images_in(public_data(folder))]


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: np.zeros(SHAPE, np.uint8), Refusal.DARK),
        (lambda: np.zeros(SHAPE, np.uint16), Refusal.DARK),
        (lambda: noise(2), Refusal.DARK),
        (lambda: negative(exposure=0.08), Refusal.DARK),
        (lambda: np.full(SHAPE, 255, np.uint8), Refusal.SATURATED),
        (lambda: np.full(SHAPE, 4095, np.uint16), Refusal.SATURATED),
        (lambda: negative(exposure=14), Refusal.SATURATED),
        (with_bright_edge, Refusal.SMEAR_EDGE),
        (lambda: np.full(SHAPE, 14, np.uint8), Refusal.EMPTY),
        (lambda: noise(14), Refusal.EMPTY),
        (lambda: noise(60, 20), Refusal.EMPTY),
        (lambda: with_hot_pixels(noise(14)), Refusal.EMPTY),
        (lambda: jpeg(with_hot_pixels(noise(14))), Refusal.EMPTY),
        (lambda: render(Smear(1), OPTICS, x_um=50_000).frame, Refusal.EMPTY),
        (lambda: negative(defocus_um=5), Refusal.BLURRED),
        (lambda: cv2.GaussianBlur(negative(), (0, 0), 2), Refusal.BLURRED),
        (lambda: with_hot_pixels(cv2.GaussianBlur(negative(), (0, 0), 3)), Refusal.BLURRED),
        (brightfield, Refusal.WRONG_STAIN),
        (lambda: negative()[:30], Refusal.TOO_SMALL),
    ],
)
def test_a_frame_that_could_hide_bacilli_adds_no_area(make, reason):
    field = detector().analyse(make())
    assert (field.reason, field.area_mm2, field.detections) == (reason, 0, ())


def test_a_clean_field_counts_whole():
    width_um, height_um = OPTICS.field_um
    assert detector().analyse(negative()).area_mm2 == pytest.approx(width_um * height_um / 1e6)


def test_only_the_inside_of_a_field_stop_counts():
    field = detector().analyse(negative(field_stop=0.9, black_level=1))
    circle_mm2 = np.pi * (0.45 * OPTICS.field_um[1]) ** 2 / 1e6
    assert 0.85 * circle_mm2 < field.area_mm2 <= circle_mm2
    assert not field.usable_map[0, 0]


def test_a_black_part_of_a_frame_does_not_count():
    frame = negative()
    whole = detector().analyse(frame).area_mm2
    frame[-324:] = 0
    assert detector().analyse(frame).area_mm2 == pytest.approx(whole * 2 / 3, rel=0.05)


def test_bacilli_beside_the_smears_edge_are_not_thrown_away():
    frame = render(Smear(2, 1000), OPTICS).frame
    frame[:200] = 255
    assert len(detector().analyse(frame).detections) > 10


def test_focus_falls_with_defocus_even_once_fields_are_refused():
    fields = [detector().analyse(negative(defocus_um)) for defocus_um in (0, 3, 6, 12)]
    assert all(sharper.focus > softer.focus for sharper, softer in pairwise(fields))
    assert not fields[-1].usable


def test_focus_follows_the_real_stacks():
    fields = real("field-quality/focus", 0.25)
    for stack in (fields[:5], fields[5:]):
        assert all(sharper.focus > softer.focus for sharper, softer in pairwise(stack))
        assert stack[0].usable
        assert stack[-1].reason is Refusal.BLURRED


def test_real_smears_are_kept_and_real_edges_and_bare_glass_are_refused():
    assert all(field.usable for field in real("smear-auramine/negative-slide", 0.25))
    assert all(field.usable for field in real("field-quality/content", 0.5))
    assert {field.reason for field in real("field-quality/empty", 0.5)} == {Refusal.EMPTY}
    edges = {field.reason for field in real("field-quality/boundary", 0.5)}
    assert edges <= {Refusal.SMEAR_EDGE, Refusal.SATURATED}


@pytest.mark.parametrize("um_per_px", [0.06, 0.25])
def test_real_ziehl_neelsen_fields_are_refused_by_name(um_per_px):
    assert {field.reason for field in real("smear-zn/as-published", um_per_px)} == {
        Refusal.WRONG_STAIN
    }
