import pytest

from benchmarks.hand_scan import AllSeeing, Hand, scan_by_hand, truth, wandering
from tbscreen.simulate.optics import Optics
from tbscreen.simulate.smear import Smear

OPTICS = Optics(1296, 972)


@pytest.mark.parametrize("seed", [1, 2])
def test_a_hand_scan_with_overlap_pauses_and_reversals_is_within_5_percent(home, detector, seed):
    hand = Hand(Smear(seed, bacilli_per_mm2=80), OPTICS, wandering(seed, OPTICS, 3, 5), seed)
    evidence = scan_by_hand(home, hand, AllSeeing(detector, hand))
    area_mm2, bacilli = truth(hand)
    assert len(hand.stops) * 324 * 243 / 1e6 > 1.4 * area_mm2, "the scan barely overlaps"
    assert bacilli > 30
    assert evidence.area_mm2 == pytest.approx(area_mm2, rel=0.05)
    assert evidence.bacilli == pytest.approx(bacilli, rel=0.05)


def test_a_smear_of_nothing_but_specks_is_never_counted_as_more_than_it_is(home, detector):
    optics = Optics(2028, 1520)
    hand = Hand(Smear(3, cells=0), optics, wandering(3, optics, 2, 4), 3)
    evidence = scan_by_hand(home, hand, detector)
    assert 0.8 < evidence.area_mm2 / truth(hand)[0] <= 1.01


def test_going_back_over_a_row_adds_nothing(home, detector):
    row = [(300.0 * step, 0.0) for step in range(4)]
    hand = Hand(Smear(4), OPTICS, [*row, *row[::-1], (150.0, 0.0), *row[:1]])
    evidence = scan_by_hand(home, hand, detector)
    assert evidence.fields == 4
    assert evidence.area_mm2 == pytest.approx(truth(hand)[0], rel=0.02)
