from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tbscreen.core.counts import Count, decide_subjects
from tbscreen.core.grading import Grade
from tbscreen.core.posterior import Beta, Calibration
from tbscreen.core.sequential import PAPER_SCALE, PRESETS, Decision, Evidence, SafeRule

SAFE, PAPER, BASELINE = PRESETS["safe"], PRESETS["paper"], PRESETS["baseline"]
# Betas from a site whose negative slides have about five false alarms per mm².
DIRTY = SafeRule(Calibration(Beta.of(2, 2000), Beta.of(2, 20), -(10**10), 1, "site"), PAPER_SCALE)


def read(rule, hits_by_field):
    return decide_subjects(rule, (Count("s", 1376, hits) for hits in hits_by_field))["s"]


def test_the_paper_stops_a_clean_slide_at_field_172():
    evidence = read(PAPER, [0] * 300)
    assert (evidence.fields, PAPER.decision(evidence)) == (172, Decision.NEGATIVE)


def test_the_safe_rule_stops_a_clean_slide_after_one_length():
    evidence = read(SAFE, [0] * 300)
    assert (evidence.fields, SAFE.decision(evidence)) == (61, Decision.NEGATIVE)
    assert SAFE.is_complete(evidence)


def test_two_empty_fields_are_negative_only_by_the_papers_rule():
    assert PAPER.decision(read(PAPER, [0, 0])) is Decision.NEGATIVE
    assert SAFE.decision(read(SAFE, [0, 0])) is Decision.INCONCLUSIVE


def test_no_rule_calls_a_slide_that_it_has_not_seen():
    assert {rule.decision(Evidence()) for rule in PRESETS.values()} == {Decision.INCONCLUSIVE}


def test_a_positive_slide_is_read_on_until_its_grade_stands():
    evidence = read(SAFE, [20])
    assert (SAFE.decision(evidence), SAFE.grade(evidence)) == (Decision.POSITIVE, Grade.TWO_PLUS)
    while not SAFE.is_complete(evidence):
        evidence = SAFE.after_patches(evidence, 1376, 20)
    assert evidence.fields == 19  # six eyepiece fields


def test_clean_fields_cannot_undo_a_positive():
    evidence = read(SAFE, [3])
    for _ in range(300):
        evidence = SAFE.after_patches(evidence, 1376, 0)
    assert evidence.log_odds_nano > 0
    assert SAFE.decision(evidence) is Decision.POSITIVE


@pytest.mark.parametrize(("hits", "fields"), [([1], 61), ([1, 0, 0], 305)], ids=["1+", "scanty"])
def test_dirty_betas_cannot_explain_away_a_count_that_who_would_report(hits, fields):
    evidence = read(DIRTY, (hits * 305)[:305])
    assert evidence.fields == fields
    assert evidence.log_odds_nano > 0
    assert DIRTY.decision(evidence) is Decision.INCONCLUSIVE
    assert DIRTY.is_complete(evidence)


@pytest.mark.parametrize(
    ("every", "fields", "decision"),
    [(61, 61, Decision.NEGATIVE), (20, 305, Decision.INCONCLUSIVE)],
    ids=["1 a length", "3 a length"],
)
def test_a_slide_short_of_the_least_evidence_is_read_on_and_never_negative(every, fields, decision):
    least = DIRTY.calibration.log_odds_nano(1, 83_778)
    wary = replace(DIRTY, calibration=replace(DIRTY.calibration, least_negative_nano=least))
    hits = [int(field % every == 0) for field in range(305)]
    assert DIRTY.decision(read(DIRTY, hits)) is Decision.NEGATIVE
    evidence = read(wary, hits)
    assert (evidence.fields, wary.decision(evidence)) == (fields, decision)


def test_the_baseline_is_positive_at_six_detections_within_300_fields():
    assert BASELINE.decision(read(BASELINE, [0] * 294 + [1] * 6)) is Decision.POSITIVE
    assert BASELINE.decision(read(BASELINE, [0] * 295 + [1] * 6)) is Decision.NEGATIVE


@given(
    st.sampled_from([SAFE, DIRTY]),
    st.lists(st.tuples(st.integers(0, 9 * 10**6), st.integers(0, 6)), max_size=12),
)
def test_a_negative_has_a_length_of_area_and_no_reportable_count(rule, fields):
    evidence = rule.read((area, hits, hits) for area, hits in fields)
    negative = rule.decision(evidence) is Decision.NEGATIVE
    safe = evidence.area_um2 >= 15_700_000 and not rule.grade(evidence).is_positive
    assert safe or not negative


@given(st.lists(st.integers(0, 5000), min_size=1, max_size=15))
def test_splitting_a_slide_into_fields_does_not_change_its_posterior(patches):
    by_field = decide_subjects(SAFE, [Count("s", each, 0) for each in patches])["s"]
    assert by_field.log_odds_nano == SAFE.calibration.log_odds_nano(0, sum(patches))
