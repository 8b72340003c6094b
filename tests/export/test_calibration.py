import pytest
from hypothesis import given
from hypothesis import strategies as st

from tbscreen.cli.main import main as station
from tbscreen.core.posterior import Beta, Calibration, p_negative_of
from tbscreen.core.sequential import PAPER_CALIBRATION
from tbscreen_export.calibration import bound_log_odds, is_monotone
from tbscreen_export.main import main
from tests.support import MADRID, json_lines, refusal, run

TRAINING = MADRID / "training-subjects.csv"


def cohort(tmp_path, negative, positive):
    rows = [("negative", hits) for hits in negative] + [("Positive", hits) for hits in positive]
    lines = [f"{n},{culture},400000,{hits}\n" for n, (culture, hits) in enumerate(rows)]
    (tmp_path / "cohort.csv").write_text("subject,culture,patches,bacilli\n" + "".join(lines))
    return tmp_path / "cohort.csv"


def test_the_madrid_cohort_gives_the_published_betas():
    (fit,) = json_lines(main, "calibrate", TRAINING)
    printed = [float(f"{value:.5g}") for value in fit["negative"] + fit["positive"]]
    assert printed == [0.20753, 35033, 0.20583, 305.71]
    assert (fit["positive_at"], fit["negative_at"]) == pytest.approx((0.001, 0.6), rel=0.02)


@pytest.mark.parametrize(("rate", "published", "decimals"), [(1e-6, 0.72, 2), (2.25e-4, 0.001, 3)])
def test_the_bound_gives_the_papers_thresholds(rate, published, decimals):
    log_odds = bound_log_odds(PAPER_CALIBRATION.negative, PAPER_CALIBRATION.positive, rate)
    assert round(p_negative_of(round(log_odds * 1e9)), decimals) == published


def test_prototypes_update_the_prior(tmp_path):
    (fit,) = json_lines(
        main, "calibrate", cohort(tmp_path, [2], [90]), "--prototypes", "--prior", 0.5, 3
    )
    assert (fit["negative"], fit["positive"]) == ([2.5, 400_001], [90.5, 399_913])


def test_a_fit_in_which_a_detection_favours_negative_is_refused(tmp_path):
    table = cohort(tmp_path, [2, 3, 4, 3], [0, 1, 50, 900])
    assert "not monotone" in refusal(main, "calibrate", table, "--out", tmp_path / "site.zip")
    assert not (tmp_path / "site.zip").exists()
    (fit,) = json_lines(main, "calibrate", table, "--shared-shape")
    assert fit["negative"][0] == fit["positive"][0]


@pytest.mark.parametrize(
    ("negative", "positive", "cause"),
    [
        ([0, 1], [5, 50, 500], "at least 3 negative"),
        ([0, 0, 0], [5, 50, 500], "no spread"),
        ([5, 50, 500], [0, 1, 2], "Check the labels"),
    ],
)
def test_a_cohort_that_cannot_be_fitted_says_why(tmp_path, negative, positive, cause):
    assert cause in refusal(main, "calibrate", cohort(tmp_path, negative, positive))


small_betas = st.builds(Beta.of, st.integers(1, 9).map(lambda n: n / 3.1), st.integers(1, 60))


@given(small_betas, small_betas)
def test_the_monotone_check_agrees_with_trying_every_count(negative, positive):
    odds = Calibration(negative, positive, -1, 1, "site").log_odds_nano
    states = [(hits, patches) for patches in range(9) for hits in range(patches + 1)]
    behaves = all(odds(k + 1, n + 1) < odds(k, n) < odds(k, n + 1) for k, n in states)
    assert is_monotone(negative, positive, 8) == behaves


def test_a_site_bundle_needs_its_key_and_then_says_whose_calibration_it_is(tmp_path):
    bundle, data = tmp_path / "site.zip", ("--data", tmp_path / "station")
    json_lines(main, "calibrate", TRAINING, "--out", bundle)
    assert "tbscreen trust" in refusal(station, "bundle", "install", bundle, *data)
    json_lines(station, "trust", json_lines(main, "key")[0]["key"], *data)
    assert run(station, "bundle", "install", bundle, *data).exit_code == 0
    assert "Site calibration" in json_lines(station, "bundle", "show", *data)[0]["model_card"]
    assert (
        json_lines(station, "decide", TRAINING, "--bundle", bundle, *data)[0]["calibration"]
        == "site"
    )
    assert run(station, "bundle", "roll-back", *data).exit_code == 0
    assert "Site calibration" not in json_lines(station, "bundle", "show", *data)[0]["model_card"]
