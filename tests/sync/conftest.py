import pytest

from tests.lab.databases import database, engine
from tests.sync.rig import Lab

__all__ = ["database", "engine"]


@pytest.fixture
def lab(engine, tmp_path):
    lab = Lab(engine, tmp_path)
    yield lab
    lab.close()


@pytest.fixture
def station(lab):
    return lab.enrolled("Gulu")
