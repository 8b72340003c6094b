import pytest

import tbscreen
from tbscreen.devices.simulated import SimulatedMicroscope
from tbscreen.station.home import Home


@pytest.fixture
def home(tmp_path):
    return Home(tmp_path / "station")


@pytest.fixture(scope="session")
def detector():
    return tbscreen.load_detector("auramine", um_per_px=0.25)


@pytest.fixture(autouse=True)
def _simulation_at_full_speed(monkeypatch):
    monkeypatch.setattr(SimulatedMicroscope, "paced", False)
