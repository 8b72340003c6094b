import pytest

from tbscreen.core.sequential import PRESETS
from tbscreen_export.box_metrics import ScoredField
from tbscreen_export.cohorts import read_cohort
from tbscreen_export.evaluation.per_bacillus import bacillus_accuracy
from tbscreen_export.evaluation.per_slide import drawn_at_their_rates, rules_beside, slide_accuracy
from tbscreen_export.main import main
from tests.support import MADRID, json_lines, refusal


def test_the_default_rule_keeps_the_papers_accuracy_in_under_half_its_fields():
    slides = list(drawn_at_their_rates(read_cohort(MADRID / "test-subjects.csv"), draws=20, seed=1))
    rows = slide_accuracy(rules_beside(PRESETS["safe"]), slides, draws=20)
    ours, papers = (
        [r for r in rows if r.rule == rule] for rule in ("sequential test", "paper's rule")
    )
    assert [(round(row.right), row.slides) for row in ours] == [(15, 15), (7, 13)]
    fields = [sum(row.mean_fields * row.slides for row in rule) for rule in (ours, papers)]
    assert fields[0] < fields[1] / 2


def test_false_alarms_come_from_negative_slides_and_refused_bacilli_are_missed():
    boxes = [[0, 0, 9, 9], [20, 0, 29, 9], [40, 0, 49, 9]]
    marked = [ScoredField(boxes, [0.9, 0.7, 0.4], boxes, 1), ScoredField([], [], boxes[:1], 0)]
    negative = [ScoredField(boxes, [0.95, 0.8, 0.1], [], 50)]
    found = bacillus_accuracy(marked, negative, min_score=0.5)
    assert (found.sensitivity, found.fields_refused, found.false_alarms_per_mm2) == (0.5, 1, 0.04)
    # Garwood's limits for a count of 2 are 0.242 and 7.225.
    assert found.false_alarm_interval == pytest.approx((0.242 / 50, 7.225 / 50), rel=1e-3)
    assert found.sensitivity_at_paper_rate == 0.25  # one false alarm allowed in 50 mm²


def test_the_report_covers_marked_fields_and_whole_slides(tmp_path):
    slide, report = tmp_path / "<b>slide", tmp_path / "report.html"
    json_lines(main, "simulate", slide, "--fields", 2, "--bacilli-per-mm2", 80, "--seed", 77)
    marked, whole = json_lines(main, "evaluate", slide, "--positive", slide, "--out", report)
    assert marked["per_bacillus"]["sensitivity"] > 0.7
    assert [row["right"] for row in whole["per_slide"]] == [1, 1, 1]
    page = report.read_text()
    assert page.count("<svg") == 4
    assert "&lt;b&gt;slide" in page


def test_simulated_slides_are_labelled_as_such_and_split_by_grade(tmp_path):
    (section,) = json_lines(main, "evaluate", "--simulate", 2, "--out", tmp_path / "report.html")
    ours = {r["group"]: r["right"] for r in section["per_slide"] if r["rule"] == "sequential test"}
    assert ours == {"negative": 1, "1+": 1, "1+ and above": 1}
    assert "Simulation" in section["source"]


def test_evaluating_nothing_says_what_to_give():
    assert "--simulate" in refusal(main, "evaluate")
