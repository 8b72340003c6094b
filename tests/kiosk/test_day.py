import pytest

from tbscreen.devices.simulated import SimulatedMicroscope
from tbscreen.station.backup import BACKUP_PATTERN
from tbscreen.station.home import Home
from tbscreen.store.verify import problems_in
from tests.kiosk.day import Day


@pytest.fixture
def home(tmp_path):
    return Home(tmp_path / "blank card")


def test_a_whole_day_works_by_touch_and_a_negative_takes_at_most_eight_taps(
    page, home, usb, monkeypatch
):
    monkeypatch.setattr(SimulatedMicroscope, "paced", False)
    assert Day(page).whole() <= 8
    with home.open_store() as store:
        assert list(problems_in(store)) == []
    assert len(list(usb.glob(BACKUP_PATTERN))) == 1
    (register,) = usb.glob("*.csv")
    assert "scanty (31), corrected" in register.read_text("utf-8")
