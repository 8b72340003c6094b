from functools import cache

import numpy as np
import pytest

import tbscreen
from tbscreen.simulate.optics import Optics
from tbscreen.simulate.render import render
from tbscreen.simulate.smear import Smear
from tbscreen.vision.images import read_frame
from tbscreen.vision.repeats import SeenFields, fingerprint
from tests.support import public_data
from tests.vision.copies import jpeg

OPTICS = Optics(width=1296, height=972)  # 324 x 243 µm


@cache
def detector(um_per_px=0.25):
    return tbscreen.load_detector("auramine", um_per_px)


def is_new_after(first, second, um_per_px=0.25):
    seen = SeenFields()
    prints = [detector(um_per_px).analyse(frame).fingerprint for frame in (first, second)]
    assert all(0 < len(each) <= 600 for each in prints)
    assert seen.add(prints[0])
    return seen.add(prints[1])


def view(x_um=0.0, y_um=0.0, **more):
    return render(Smear(1), OPTICS, x_um, y_um, **more).frame


def spots(rng, count):
    return rng.integers(0, 121, count), rng.integers(0, 162, count), rng.uniform(2, 20, count)


def overview(rng, *groups):
    picture = rng.normal(14, 0.06, (121, 162))
    for y, x, height in groups:
        picture[y, x] += height
    return fingerprint(picture)


@pytest.mark.parametrize(
    "again",
    [
        view,
        lambda: view(shot=1),
        lambda: view(defocus_um=1),
        lambda: jpeg(view(), 75),
        lambda: view(0.7, 0.4),
        lambda: view(3, -2),
        lambda: view(-60, 35),
        lambda: view(130, 0),
    ],
)
def test_a_view_seen_again_is_a_repeat(again):
    assert not is_new_after(view(), again())


@pytest.mark.parametrize("place", [(230, 0), (0, 243), (2000, 2000)])
def test_a_view_that_is_mostly_new_is_no_repeat(place):
    assert is_new_after(view(), view(*place))


def test_real_overlapping_fields_are_told_from_unrelated_ones():
    folder = public_data("field-quality/content")
    third, fifth, seventh = (read_frame(folder / f"fl_content_0{n}.jpg") for n in (3, 5, 7))
    assert not is_new_after(third, seventh, 0.5)  # phase correlation gives a shift of 165 pixels
    assert is_new_after(fifth, seventh, 0.5)


def test_nearly_empty_fields_behind_the_same_dust_are_all_new():
    rng = np.random.default_rng(0)
    dust, seen = spots(rng, 25), SeenFields()
    fields = [spots(rng, 8) for _ in range(100)]
    assert all(seen.add(overview(rng, dust, field)) for field in fields)
    assert not any(seen.add(overview(rng, dust, field)) for field in fields)


def test_an_early_field_is_still_known_a_thousand_fields_later():
    rng = np.random.default_rng(1)
    fields, seen = [spots(rng, 40) for _ in range(1000)], SeenFields()
    assert all(seen.add(overview(rng, field)) for field in fields)
    assert not any(seen.add(overview(rng, field)) for field in fields[:20])


def test_a_featureless_frame_repeats_only_as_an_exact_copy():
    seen = SeenFields()
    flat = [fingerprint(np.full((50, 60), level)) for level in (9, 10, 9)]
    assert [seen.add(each) for each in flat] == [True, True, False]
