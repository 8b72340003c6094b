import pytest

from tests.kiosk import rig
from tests.station.desk import Desk
from tests.station.stand_ins import timedatectl, usb  # noqa: F401


@pytest.fixture
def home(tmp_path):
    return rig.staffed_home(tmp_path / "station")


@pytest.fixture
def desk(home):
    with home.open_store() as store:
        yield Desk(store)


@pytest.fixture
def app(home):
    with rig.running_app(home) as app:
        yield app


@pytest.fixture
def client(app):
    """Signed in as the supervisor."""
    client = app.test_client()
    client.sign_in()
    return client


@pytest.fixture
def address(app):
    with rig.served(app) as address:
        yield address


@pytest.fixture(scope="module")
def browser():
    with rig.chromium() as browser:
        yield browser


@pytest.fixture(params=rig.SCREENS, ids=lambda size: f"{size[0]}x{size[1]}")
def page(request, browser, address):
    with rig.touchscreen(browser, address, request.param) as page:
        yield page
