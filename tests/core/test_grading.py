import pytest
from hypothesis import given
from hypothesis import strategies as st

from tbscreen.core.grading import SCALES, Grade
from tbscreen.core.intervals import wilson_interval

CONFIRM = "confirmation required"


@pytest.mark.parametrize(
    ("scale", "area_mm2", "grades"),
    [
        ("who-fm-200x", 15.7, {0: "negative", 4: CONFIRM, 5: "scanty", 49: "scanty", 50: "1+"}),
        ("who-fm-200x", 15.7, {490: "1+", 500: "2+"}),
        ("who-fm-200x", 4.71, {0: "incomplete", 1500: "2+", 1501: "3+"}),
        ("who-fm-200x", 0.5, {3: CONFIRM, 10: "1+"}),
        ("who-fm-200x", 31.4, {6: CONFIRM, 50: "scanty"}),
        ("who-fm-400x", 7.85, {2: CONFIRM, 3: "scanty", 24: "scanty", 25: "1+", 260: "1+"}),
        ("who-fm-400x", 7.85, {300: "2+"}),
        ("who-fm-400x", 1.96, {600: "2+", 601: "3+"}),
        ("who-zn-1000x", 3.14, {9: "scanty", 10: "1+", 99: "1+", 100: "2+", 1001: "3+"}),
        ("who-zn-1000x", 6.28, {1: "scanty"}),
    ],
)
def test_grades_follow_the_who_table(scale, area_mm2, grades):
    assert {n: SCALES[scale].grade(n, round(area_mm2 * 1e6)) for n in grades} == grades


@given(st.sampled_from(list(SCALES.values())), st.integers(0, 10**5), st.integers(1, 10**8))
def test_one_more_bacillus_never_lowers_the_grade(scale, bacilli, area_um2):
    order = list(Grade).index
    assert order(scale.grade(bacilli + 1, area_um2)) >= order(scale.grade(bacilli, area_um2))


@given(st.sampled_from(list(SCALES.values())), st.integers(0, 100), st.integers(0, 10**8))
def test_negative_needs_a_whole_length_with_nothing_in_it(scale, bacilli, area_um2):
    negative = scale.grade(bacilli, area_um2) is Grade.NEGATIVE
    assert negative == (bacilli == 0 and area_um2 >= scale.length_um2)


@pytest.mark.parametrize(
    ("hits", "total", "published"), [(15, 148, (0.0624, 0.1605)), (1, 29, (0.0061, 0.1718))]
)
def test_wilson_intervals_match_newcombe_1998(hits, total, published):
    assert wilson_interval(hits, total) == pytest.approx(published, abs=5e-5)
