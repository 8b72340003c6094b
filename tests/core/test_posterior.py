import csv
import math
import sys

import mpmath
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tbscreen.core import fixedpoint, posterior
from tbscreen.core.fixedpoint import NANO, ONE
from tbscreen.core.posterior import Beta, Calibration, area_of, p_negative_of, patches_in
from tbscreen.core.sequential import PAPER_CALIBRATION
from tests.support import MADRID

mpmath.mp.dps = 50

betas = st.builds(Beta, st.integers(10**5, 10**13), st.integers(10**7, 10**20))
counts = st.integers(0, 10**7).flatmap(lambda n: st.tuples(st.integers(0, n), st.just(n)))


def exact_log_likelihood(beta, hits, patches):
    def log_beta(a, b):
        return mpmath.loggamma(a) + mpmath.loggamma(b) - mpmath.loggamma(a + b)

    a, b = mpmath.mpf(beta.a_nano) / NANO, mpmath.mpf(beta.b_nano) / NANO
    return log_beta(a + hits, b + patches - hits) - log_beta(a, b)


@given(
    st.just(PAPER_CALIBRATION.negative) | betas, st.just(PAPER_CALIBRATION.positive) | betas, counts
)
def test_log_odds_match_mpmath_to_the_last_stored_digit(negative, positive, count):
    exact = exact_log_likelihood(negative, *count) - exact_log_likelihood(positive, *count)
    ours = Calibration(negative, positive, -1, 1, "site").log_odds_nano(*count)
    assert abs(ours - exact * NANO) < 0.51


@given(st.integers(1, 2**200))
def test_the_integer_logarithm_matches_mpmath(value):
    exact = mpmath.log(mpmath.mpf(value) / ONE)
    assert abs(mpmath.mpf(fixedpoint.log(value)) / ONE - exact) < 1e-24


def test_every_madrid_test_subject_has_its_published_probability():
    with (MADRID / "test-subjects.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 28
    for row in rows:
        log_odds = PAPER_CALIBRATION.log_odds_nano(int(row["bacilli"]), int(row["patches"]))
        ours, published = p_negative_of(log_odds), float(row["p_negative"])
        if row["subject"] == "50304":  # 8.686e-4, which the table prints as 8.68e-4
            assert ours == pytest.approx(published, abs=1e-6)
        else:
            assert float(f"{ours:.3g}") == published


def test_a_probability_too_small_for_a_float_keeps_its_log_odds():
    log_odds = PAPER_CALIBRATION.log_odds_nano(319, 1376) / NANO
    assert log_odds / math.log(10) == pytest.approx(math.log10(4.5) - 440, abs=0.01)


def test_no_float_appears_while_the_posterior_is_computed():
    kinds = set()

    def watch(frame, event, value):
        kinds.update(map(type, (*frame.f_locals.values(), value)))
        return watch

    posterior._log_odds_nano.cache_clear()
    previous = sys.gettrace()
    sys.settrace(watch)
    try:
        PAPER_CALIBRATION.log_odds_nano(7, 123_457)
    finally:
        sys.settrace(previous)
    assert int in kinds
    assert float not in kinds


@given(st.integers(0, 10**9))
def test_patches_survive_conversion_to_area(patches):
    assert patches_in(area_of(patches)) == patches


def test_more_hits_than_patches_are_refused():
    with pytest.raises(ValueError, match="between zero"):
        PAPER_CALIBRATION.log_odds_nano(3, 2)
