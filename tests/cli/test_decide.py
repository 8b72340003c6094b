import pytest

from tbscreen.cli.main import main
from tests.support import MADRID, json_lines, refusal, run

SUBJECTS = MADRID / "test-subjects.csv"


@pytest.mark.parametrize("preset", ["paper", "safe", "baseline"])
def test_every_preset_gets_the_papers_7_of_13_and_15_of_15(preset):
    decisions = [
        line["decision"] for line in json_lines(main, "decide", SUBJECTS, "--preset", preset)
    ]
    positive = [decision == "positive" for decision in decisions]
    # The baseline needs six detections, and subject 6 stopped at five.
    assert sum(positive[:13]) == (6 if preset == "baseline" else 7)
    assert decisions[13:] == ["negative"] * 15


def test_prevalence_changes_the_probability_and_never_the_decision(tmp_path):
    table = tmp_path / "counts.csv"
    table.write_text("subject,patches,bacilli\nshort,1376,0\nforty,412800,40\n")
    short, forty = json_lines(main, "decide", table, "--prior-negative", 0.92)
    assert (short["decision"], forty["decision"]) == ("inconclusive", "positive")
    assert short["p_negative"] == pytest.approx(0.94, abs=0.005)
    assert forty["p_negative"] > 0.3


def test_rows_of_several_subjects_may_be_mixed(tmp_path):
    table = tmp_path / "counts.csv"
    table.write_text("subject,patches,bacilli\n" + "a,1376,0\nb,1376,9\n" * 100)
    lines = json_lines(main, "decide", table)
    assert [(line["decision"], line["fields_used"]) for line in lines] == [
        ("negative", 61),
        ("positive", 1),
    ]


def test_a_subjects_name_cannot_steer_the_terminal(tmp_path):
    table = tmp_path / "counts.csv"
    table.write_text("subject,patches,bacilli\n\x1b[2J[red],1376,0\n")
    printed = run(main, "decide", table).stdout
    assert "[red]" in printed
    assert "\x1b" not in printed


@pytest.mark.parametrize("prior", ["0", "1", "nan", "most"])
def test_an_impossible_prior_is_refused(prior):
    assert "--prior-negative" in refusal(main, "decide", SUBJECTS, "--prior-negative", prior)


def test_a_missing_table_is_named(tmp_path):
    assert "absent.csv" in refusal(main, "decide", tmp_path / "absent.csv")
