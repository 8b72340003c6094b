import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm
from sklearn.metrics import roc_auc_score

from tbscreen_export.xray import statistics

groups = st.lists(st.integers(0, 12), min_size=2, max_size=30)


def joined(ill, well):
    return np.array(ill + well, float), np.arange(len(ill + well)) < len(ill)


@given(groups, groups)
def test_auc_matches_scikit_learn_with_ties(ill, well):
    scores, diseased = joined(ill, well)
    assert statistics.auc(scores, diseased) == pytest.approx(roc_auc_score(diseased, scores))


def test_auc_matches_hanley_and_mcneils_example():
    # Radiology 1982;143:29, table 1: ratings of 58 normal and 51 abnormal scans. 0.893, SE 0.032.
    ill, well = (
        np.repeat(range(5), counts).tolist() for counts in ([3, 2, 2, 11, 33], [33, 6, 6, 11, 2])
    )
    area = statistics.auc_with_interval(*joined(ill, well))
    assert area.value == pytest.approx(0.893, abs=5e-4)
    assert (area.high - area.value) / 1.96 == pytest.approx(0.032, abs=0.002)


def test_delongs_p_matches_the_definition_by_pairs():
    generator = np.random.default_rng(0)
    diseased = np.arange(70) < 30
    first = np.round(generator.normal(1.5 * diseased), 1)
    second = np.round(first + generator.normal(0, 1.2, 70), 1)
    wins = [(np.sign(one[diseased, None] - one[~diseased]) + 1) / 2 for one in (first, second)]
    covariance = np.cov([w.mean(1) for w in wins]) / 30 + np.cov([w.mean(0) for w in wins]) / 40
    z = (wins[0] - wins[1]).mean() / np.sqrt([1, -1] @ covariance @ [1, -1])
    assert statistics.delong_p(first, second, diseased) == pytest.approx(2 * norm.sf(abs(z)))
    assert statistics.delong_p(first, 2 * first, diseased) == 1


def test_rates_count_a_score_on_the_threshold_as_referred():
    scores, diseased = joined([5, 7, 9, 2], [1, 2, 3, 5, 6])
    rates = {name: rate.value for name, rate in statistics.rates_at(5, scores, diseased).items()}
    assert rates == {
        "sensitivity": 3 / 4,
        "specificity": 3 / 5,
        "ppv": 3 / 5,
        "npv": 3 / 4,
        "referred": 5 / 9,
    }
    assert statistics.rates_at(10, scores, diseased)["ppv"] is None


@given(groups, groups, st.integers(1, 100))
def test_a_threshold_just_reaches_its_sensitivity(ill, well, percent):
    threshold = statistics.threshold_for_sensitivity(percent / 100, *joined(ill, well))
    assert 100 * sum(score >= threshold for score in ill) >= percent * len(ill)
    assert 100 * sum(score > threshold for score in ill) < percent * len(ill)


@given(groups, st.integers(0, 100))
def test_a_threshold_uses_its_budget_without_passing_it(scores, percent):
    affordable = [t for t in scores if 100 * sum(s >= t for s in scores) <= percent * len(scores)]
    threshold = statistics.threshold_for_budget(percent / 100, np.array(scores, float))
    assert threshold == min(affordable, default=None)
