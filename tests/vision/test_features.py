import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tbscreen.vision.features import colour_invariants
from tbscreen_export.cascade.examples import describe

START = np.array([0])


def blotch(x, y):
    """Three unlike bands over the plane, and the object's outline."""
    bands = [1 + np.sin(x / 30 + k) * np.cos(y / (20 + 9 * k) - k) * 0.8 for k in range(3)]
    return np.array(bands), (x / 70) ** 2 + (y / 40) ** 2 + 0.3 * np.sin(x / 25) < 1


def invariants(matrix, gains):
    y, x = np.mgrid[-200:200, -200:200].reshape(2, -1).astype(float)
    bands, inside = blotch(*(np.array(matrix) @ [x, y]))
    return colour_invariants(x[inside], y[inside], bands[:, inside] * np.c_[gains], START)[:, 0]


def rod(degrees, length_um=4.0, tint=None):
    """An evenly bright rod, drawn finely and then blurred and binned to 0.25 µm."""
    fine = np.zeros((640, 640), np.float32)
    half = length_um * 16 * np.array([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))])
    cv2.line(fine, np.rint(320 - half).astype(int), np.rint(320 + half).astype(int), (200,), 12)
    grey = cv2.GaussianBlur(cv2.resize(fine, (80, 80), interpolation=cv2.INTER_AREA), (0, 0), 1.3)
    return ((grey if tint is None else grey[..., None] * tint) + 15).astype(np.uint8)


@pytest.mark.parametrize("matrix", [[[0.6, 0.5], [-0.4, 0.9]], [[0, 1.4], [0.7, 0.2]]])
def test_colour_invariants_survive_an_affine_warp_and_band_gains(matrix):
    plain = invariants(np.eye(2), [1, 1, 1])
    assert len(np.unique(plain.round(5))) == 21
    assert invariants(matrix, [3, 0.5, 7]) == pytest.approx(plain, abs=0.002)


@given(st.integers(0, 999))
def test_one_band_stands_for_three_equal_ones(seed):
    x, y, grey = np.random.default_rng(seed).random((3, 50)) + 0.1
    three = colour_invariants(x, y, np.array([grey] * 3), START)
    assert colour_invariants(x, y, grey[None], START) == pytest.approx(three, abs=1e-6)


@pytest.mark.parametrize("degrees", [25, 45, 90, 160])
def test_a_rod_looks_the_same_to_both_svms_at_any_angle(degrees):
    level, turned, short = (describe(frame, 0.25) for frame in (rod(0), rod(degrees), rod(0, 2)))
    assert turned.features.shape == (1, 44)
    assert turned.features[:, :6] == pytest.approx(level.features[:, :6], abs=0.25)
    assert turned.features[:, 36:] == pytest.approx(level.features[:, 36:], abs=0.15)
    distance = np.linalg.norm(turned.pixels - level.pixels)
    assert distance < 0.25 * np.linalg.norm(short.pixels - level.pixels)


@pytest.mark.parametrize("degrees", [0, 25, 45, 90])
def test_the_crest_of_a_ridge_curves_as_its_width_says(degrees):
    # A Gaussian ridge of height h has the second derivative -h / sigma² on its crest.
    sigma_px, (y, x) = 2.0, np.mgrid[-40:40, -40:40]
    turned = (x + 1j * y) * np.exp(-1j * np.radians(degrees))
    ridge = np.exp(-(turned.imag**2) / (2 * sigma_px**2) - (turned.real / 10) ** 8)
    measures = describe((15 + 200 * ridge).astype(np.uint8), 0.25).ridges.reshape(8, -1)
    across, along = measures[4:6, -2] / 2 / 1.25**2  # at 95% of the peak, per pixel squared
    smoothed_px2 = sigma_px**2 + 1
    assert across == pytest.approx(-0.95 / smoothed_px2, rel=0.3)
    assert along == pytest.approx(0, abs=0.02)


def test_ridge_features_do_not_depend_on_the_other_objects_in_the_frame():
    alone = describe(rod(30), 0.25).ridges[0]
    among = describe(np.hstack([rod(100, 6), rod(30), rod(0, 2.5)]), 0.25)
    assert among.ridges[among.boxes[:, 0].argsort()[1]] == pytest.approx(alone, abs=0.02)


def test_a_round_spot_is_not_outlined():
    spot = cv2.GaussianBlur(rod(0, 0.1), (0, 0), 2)
    assert spot.max() > spot.min() + 5
    assert len(describe(spot, 0.25).boxes) == 0


def test_the_axes_are_in_micrometres():
    major, minor = np.exp(describe(rod(30, 4.0), 0.25).features[0, :2])
    assert major == pytest.approx(4.5, abs=0.5)
    assert minor == pytest.approx(1.2, abs=0.3)


def test_colour_is_seen_only_when_asked_for():
    frame = rod(30, tint=(0.25, 1, 0.5))
    red, green, blue = describe(frame, 0.25, colour=True).features[0, 27:30]
    assert (red / green, blue / green) == pytest.approx((0.5, 0.25), abs=0.03)
    assert len(set(describe(frame, 0.25).features[0, 27:30])) == 1
