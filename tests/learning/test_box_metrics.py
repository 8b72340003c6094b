import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tbscreen_export.box_metrics import ScoredField, intersection_over_union, match, rank_detections

boxes = st.lists(
    st.tuples(*[st.integers(0, 40)] * 2, *[st.integers(1, 20)] * 2).map(
        lambda box: (box[0], box[1], box[0] + box[2], box[1] + box[3])
    ),
    max_size=8,
)


def square(x):
    return (x, 0, x + 10, 10)


def test_average_precision_matches_a_worked_example():
    # Hit, miss, hit, hit of four marked: precision is 1 for one step and 3/4 for two.
    detections = [square(0), square(500), square(20), square(40)]
    truth = [square(0), square(20), square(40), square(60)]
    ranking = rank_detections([ScoredField(detections, [0.9, 0.8, 0.7, 0.6], truth, 2.0)], "iou")
    assert ranking.average_precision() == pytest.approx((1 + 0.75 + 0.75) / 4)
    assert (ranking.sensitivity(0.7), ranking.precision(0.7)) == (0.5, pytest.approx(2 / 3))
    assert ranking.false_alarms_per_mm2(0.7) == 0.5


def test_the_surer_of_two_detections_takes_a_box_and_the_other_is_a_false_alarm():
    field = ScoredField([square(0), square(1)], [0.5, 0.9], [square(0)], 1)
    assert match(field, "iou").tolist() == [False, True]


def test_a_small_box_inside_a_loose_one_matches_by_centre_only():
    field = ScoredField([(4, 4, 6, 6)], [1], [square(0)], 1)
    assert (match(field, "iou")[0], match(field, "centre")[0]) == (False, True)


def test_tied_scores_gain_nothing_from_their_order():
    for detections in ([square(0), square(50)], [square(50), square(0)]):
        ranking = rank_detections([ScoredField(detections, [1, 1], [square(0)], 1)], "iou")
        assert ranking.average_precision() == 0.5


def test_no_detections_score_zero():
    assert rank_detections([ScoredField([], [], [square(0)], 1)], "iou").average_precision() == 0


@given(boxes, boxes)
def test_overlap_is_the_share_of_pixels_in_common(some, others):
    def pixels(box):
        return {(x, y) for x in range(box[0], box[2]) for y in range(box[1], box[3])}

    counted = [
        len(pixels(a) & pixels(b)) / len(pixels(a) | pixels(b)) for a in some for b in others
    ]
    assert intersection_over_union(some, others).ravel() == pytest.approx(counted)


@given(boxes, boxes, st.sampled_from(["iou", "centre"]))
def test_no_box_is_found_twice_and_the_truth_finds_itself(found, truth, rule):
    assert match(ScoredField(found, np.ones(len(found)), truth, 1), rule).sum() <= len(truth)
    assert match(ScoredField(truth, np.ones(len(truth)), truth, 1), rule).all()
