import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tbscreen.devices.profile import StageSettings
from tbscreen.devices.stage import Position
from tbscreen.station.scanning_sweep import autofocus, serpentine

SMALL = StageSettings(lowest_um=(-900, -700, -9), highest_um=(900, 700, 9), row_um=1100)


def test_a_serpentine_turns_back_at_the_end_of_each_row():
    path = list(serpentine(Position(-800, 0, 0), (500, 400), SMALL))
    assert path == [(-800, 0), (-285, 0), (230, 0), (230, 412), (-285, 412), (-800, 412)]


@given(st.floats(-900, 900), st.floats(-700, 700))
def test_a_serpentine_keeps_within_the_travel_and_never_overlaps(x, y):
    path = list(serpentine(Position(x, y, 0), (300, 200), SMALL))
    assert path[0] == (x, y)
    assert len(path) >= 12
    assert all(abs(x) <= 900 and abs(y) <= 700 for x, y in path)
    for one, other in itertools.combinations(path, 2):
        assert abs(one[0] - other[0]) > 300 or abs(one[1] - other[1]) > 200


@given(st.floats(-18, 18))
def test_autofocus_finds_the_peak_between_its_steps(peak):
    found = autofocus(lambda z: 0.2 + 1 / (3 + (z - peak) ** 2 / 12), 0, 2, (-99, 99), reach=15)
    assert found == pytest.approx(peak, abs=0.3)


@pytest.mark.parametrize(
    "sharpness", [lambda z: 0.2, lambda z: 1 + z / 10], ids=["glass", "beyond"]
)
def test_autofocus_with_no_peak_stays_put_and_within_its_limits(sharpness):
    tried = []
    assert autofocus(lambda z: tried.append(z) or sharpness(z), 1, 2, (-4, 6), reach=15) == 1
    assert -4 <= min(tried) < max(tried) <= 6
