from urllib.parse import urlsplit

import pytest

from tbscreen_lab.app import create_app
from tests.kiosk.rig import served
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


@pytest.fixture
def port(lab):
    """Where the lab answers HTTP, on 127.0.0.1."""
    with served(create_app(lab.engine)) as address:
        yield urlsplit(address).port
