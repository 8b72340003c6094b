import itertools
from typing import NamedTuple

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tbscreen.devices.camera import preview_of
from tbscreen.simulate.optics import Optics
from tbscreen.simulate.render import render
from tbscreen.simulate.smear import Smear
from tbscreen.vision import overlap, overlap_coverage
from tbscreen.vision.detector import Detection, FieldAnalysis
from tbscreen.vision.images import read_frame
from tbscreen.vision.overlap_coverage import Coverage, part_of
from tbscreen.vision.overlap_specks import match_specks, specks_of
from tbscreen.vision.overlap_tracking import Place, Tracker, View
from tests.support import public_data

OPTICS = Optics(1296, 972)
WIDTH_UM, HEIGHT_UM = OPTICS.field_um
TRACKER = Tracker()


class Stop(NamedTuple):
    view: object
    specks: object


def picture(x_um=0.0, y_um=0.0, defocus_um=0.0, shot=0, optics=OPTICS, cells=1):
    return render(Smear(5, cells=cells), optics, x_um, y_um, defocus_um, shot).frame


def arrived_at(first, second):
    """The view after a move too quick to follow."""
    TRACKER.forget()
    TRACKER.follow(preview_of(first))
    return Stop(TRACKER.follow(preview_of(second)), specks_of(second))


def stop_at(*place, camera=lambda frame: frame, **settings):
    return arrived_at(*(camera(picture(*place, shot=shot, **settings)) for shot in (0, 1)))


def new_shares(views, coverage=None):
    coverage, shares = coverage or Coverage(), []
    for view, specks in views:
        assert view.still
        unseen = coverage.unseen(view, specks)
        shares.append(unseen.mean())
        if unseen.any():
            coverage.count(view, specks, unseen)
    return shares


def test_a_slow_move_is_followed_and_is_not_still():
    tracker = Tracker()
    views = [tracker.follow(preview_of(picture(20.0 * n, -8.0 * n))) for n in range(5)]
    place, um_per_cell = views[-1].place, WIDTH_UM / 160
    assert (place.x * um_per_cell, place.y * um_per_cell) == pytest.approx((80, -32), abs=2)
    assert not any(view.still for view in views)


def test_darkness_is_quiet_but_proves_no_place():
    black = np.zeros((972, 1296), np.uint8)
    view = arrived_at(black, black).view
    assert (view.quiet, view.still) == (True, False)


def test_sharpness_falls_with_defocus():
    sharpness = [stop_at(0, 0, defocus_um).view.sharpness for defocus_um in (0, 3, 6, 10)]
    assert sharpness == sorted(sharpness, reverse=True)


@pytest.mark.parametrize("stack", ["stack1", "stack2"])
def test_sharpness_falls_through_a_real_focus_stack(stack):
    frames = map(read_frame, sorted(public_data("field-quality/focus").glob(f"{stack}-*")))
    sharp, soft, *blurred = (Tracker().follow(preview_of(frame)).sharpness for frame in frames)
    assert sharp > soft > max(blurred)


def test_a_place_is_recognised_after_tracking_is_lost_and_the_focus_has_changed():
    views = [stop_at(0, 0), stop_at(5000, 0), stop_at(1, 1, 2.5), stop_at(0.8 * WIDTH_UM, 0)]
    first, apart, again, beside = new_shares(views)
    assert first == 1
    assert 0.9 < apart < 1, "a view of unknown place gives up its rim"
    assert again == 0
    assert 0.75 < beside <= 0.8


def test_an_overlap_that_comes_to_light_later_is_taken_off_the_next_field():
    coverage, area = Coverage(), 0.0
    # The first two share 2.5% of their width, too little to match. The third bridges them.
    for x, y in [(0, 0), (0.975 * WIDTH_UM, 0), (0.5 * WIDTH_UM, 0.5 * HEIGHT_UM)]:
        view, specks = stop_at(x, y)
        unseen = coverage.unseen(view, specks)
        credited = coverage.count(view, specks, unseen)
        area += credited * unseen.mean()
    assert credited < 1
    assert 2.4 < area <= 1.975 + 0.5


def noise(seed, *shape):
    return np.random.default_rng(seed).normal(0, 16, shape).astype(np.int8)


def unplaced(textures):
    no_specks = np.zeros((0, 3), np.float32)
    for track, texture in enumerate(textures):
        yield Stop(View(Place(track, 0, 0), texture, True, True, 130, 1, 1), no_specks)


def test_a_long_scan_finds_its_oldest_views_with_a_fixed_number_of_comparisons(monkeypatch):
    slide, coverage, calls = noise(1, 120, 200 * 300), Coverage(), []
    for view, specks in unplaced(slide[:, at : at + 160] for at in range(0, 200 * 300, 200)):
        coverage.restore(view.texture, specks, np.ones((120, 160), bool))
    monkeypatch.setattr(
        overlap_coverage, "compare", lambda *pair: calls.append(1) or overlap.compare(*pair)
    )
    again, between = new_shares(unplaced([slide[:, 200:360], slide[:, 560:720]]), coverage)
    assert again == 0
    assert 0.2 < between <= 0.25
    assert len(calls) == 2 * 64


def test_a_chance_likeness_of_two_corners_does_not_place_one_row_on_another():
    upper, lower = noise(1, 120, 400), noise(2, 120, 400)
    lower[-30:, :30] = 0.55 * upper[:30, 130:160] + 0.83 * lower[-30:, :30]
    firsts = [overlap.spectrum_of(row[:, :160]) for row in (upper, lower)]
    assert overlap.MATCH < overlap.compare(*firsts, (120, 160)).elsewhere.score < overlap.SURE_MATCH
    views = [row[:, at : at + 160] for row in (upper, lower) for at in (0, 120, 240)]
    assert new_shares(unplaced(views))[-2:] == pytest.approx([0.75, 0.75], abs=0.03)


def test_dust_on_the_camera_does_not_make_every_place_look_the_same():
    dust = np.ones((972, 1296), np.float32)
    for x, y in np.random.default_rng(1).integers(0, (1296, 972), (150, 2)).tolist():
        cv2.circle(dust, (x, y), 8, (0.6,), -1)
    places = [(0, 0), (2000, 0), (4000, 0), (6000, 0), (2000, 0)]
    views = [stop_at(*at, camera=lambda frame: np.uint8(frame * dust)) for at in places]
    *apart, again = new_shares(views)
    assert min(apart) > 0.7
    assert again < 0.01


@pytest.mark.parametrize("cells", [1, 0])
def test_a_slide_put_back_the_other_way_round_is_recognised(cells):
    sparse = {"optics": Optics(2028, 1520), "cells": cells}
    (before, specks), coverage = stop_at(0, 0, **sparse), Coverage()
    coverage.restore(before.texture, specks, np.ones(before.texture.shape, bool))
    turned = stop_at(0.75 * 507, 0, camera=lambda frame: np.rot90(frame, 2).copy(), **sparse)
    assert 0.55 < new_shares([turned], coverage)[0] <= 0.75


def test_specks_alone_place_nearly_empty_views_and_only_where_they_overlap():
    sparse = {"optics": Optics(2028, 1520), "cells": 0}
    row = [specks_of(picture(380.0 * n, 9.0 * n, n % 2 * 1.5, **sparse)) for n in range(8)]
    found = 0
    for old, new in itertools.combinations(range(8), 2):
        if shift := match_specks(row[old], row[new], (120, 160)):
            assert new == old + 1
            assert (shift.x, shift.y) == pytest.approx((380 / 3.169, 9 / 3.169), abs=0.2)
            found += 1
    assert found >= 6  # of 7; one pair shares only two specks


@pytest.mark.parametrize("overlap", [0.1, 0.5])
def test_overlap_is_found_on_real_smears_and_not_between_them(overlap):
    rng = np.random.default_rng(0)
    views = []
    for path in sorted(public_data("smear-auramine").glob("*-slide/*.tif*")):
        frame = read_frame(path)
        for left in (0, round(1280 * (1 - overlap))):
            window = frame[500:1460, left : left + 1280]
            views.append(arrived_at(*(window + rng.random(window.shape, "f") * 2 for _ in "ab")))
    shares = new_shares(views)
    assert len(shares) == 10
    assert min(shares[::2]) > 0.95
    assert all(1 - overlap - 0.04 < share < 1 - overlap + 0.01 for share in shares[1::2])


@given(st.integers(1, 159), st.lists(st.tuples(st.integers(0, 1290), st.integers(0, 966))))
def test_the_parts_of_a_field_add_up_to_the_whole(column, corners):
    found = tuple(Detection((x, y, x + 6, y + 6), 0.9) for x, y in corners)
    usable = np.indices((30, 41)).sum(axis=0) > 12
    whole = FieldAnalysis(None, 1.0, 0.07, found, usable)
    left = np.broadcast_to(np.arange(160) < column, (120, 160))
    parts = [part_of(whole, side, (972, 1296))[0] for side in (left, ~left)]
    assert sum(part.area_mm2 for part in parts) == pytest.approx(0.07)
    together = itertools.chain.from_iterable(part.detections for part in parts)
    assert sorted(one.box for one in together) == sorted(one.box for one in found)
