import io
import sys
import zipfile

import msgspec
import pytest
from nacl.signing import SigningKey

from tbscreen.bundle.trust import AcceptedKeys
from tbscreen.cli.main import main
from tbscreen.kiosk.pages import system
from tbscreen.station.entry import Refused
from tbscreen.station.installation import Installation, Outcome, edition_of
from tbscreen.station.kit import EDITION, SIGNATURE, SUMS, Edition, sign_kit
from tbscreen.station.space import automatic_backups
from tbscreen.station.update import apply_update
from tbscreen.store import schema
from tests.kiosk import rig
from tests.station.desk import Desk
from tests.support import ROOT, refusal
from tests.sync.rig import eventually

KEY = SigningKey(bytes(32))
OLD, NEW = "20270101-000000", "20270601-000000"
MIGRATION = {"tbscreen/store/migrations/9999_new.sql": "CREATE TABLE newer (id INTEGER);"}
WHEEL = "wheels/{}.{}/tbscreen-9-py3-none-any.whl".format(*sys.version_info)


def package_files():
    paths = (ROOT / "edge" / "tbscreen").rglob("*")
    kept = (path for path in paths if path.is_file() and path.suffix != ".pyc")
    return {str(path.relative_to(ROOT / "edge")): path.read_bytes() for path in kept}


def write_kit(folder, files, made=NEW, key=KEY):
    with zipfile.ZipFile(wheel := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    (folder / WHEEL).parent.mkdir(parents=True)
    (folder / WHEEL).write_bytes(wheel.getvalue())
    (folder / EDITION).write_bytes(msgspec.json.encode(Edition("9", made)))
    sign_kit(folder, key)
    return folder


def old_installation(folder):
    made = Installation(folder / "factory", folder / "keys", folder / "software")
    made.factory.mkdir()
    made.updates.mkdir()
    (made.factory / "tbscreen").symlink_to(ROOT / "edge" / "tbscreen")
    (made.factory / EDITION).write_bytes(msgspec.json.encode(Edition("8", OLD)))
    AcceptedKeys(made.keys).accept(bytes(KEY.verify_key).hex())
    return made


@pytest.fixture
def installation(tmp_path):
    return old_installation(tmp_path)


@pytest.fixture
def home(tmp_path):
    home = rig.staffed_home(tmp_path / "station")
    with home.open_store() as store:
        Desk(store).by_eye(Desk(store).specimen())
    return home


def store_version(home):
    return int.from_bytes(home.store_path.read_bytes()[60:64])


def test_an_update_backs_up_migrates_and_is_put_in_use(installation, home, usb):
    write_kit(usb / "kit", package_files() | MIGRATION)
    apply_update(installation, home)
    assert edition_of(installation.release).made == NEW
    assert store_version(home) == len(schema.migration_scripts()) + 1
    assert len(automatic_backups(home)) == 1
    assert installation.outcome() == Outcome()
    assert not list(home.folder.glob("*before-update*"))


def test_an_update_that_fails_after_migrating_is_undone_to_the_byte(installation, home, usb):
    before = home.store_path.read_bytes()
    broken = {"tbscreen/kiosk/pages/broken.py": "raise RuntimeError('a faulty page')"}
    write_kit(usb / "kit", package_files() | MIGRATION | broken)
    with pytest.raises(Refused, match=r"undone.*a faulty page"):
        apply_update(installation, home)
    assert installation.release == installation.factory
    assert home.store_path.read_bytes() == before
    assert [path.name for path in installation.updates.iterdir()] == ["last-update.json"]
    assert "a faulty page" in installation.outcome().blanks["cause"]


def test_a_kit_from_a_stranger_or_from_the_past_is_refused(installation, usb):
    with pytest.raises(Refused, match="No update was found"):
        installation.newer_kit()
    write_kit(usb / "stranger", {}, key=SigningKey(bytes(range(32))))
    with pytest.raises(Refused, match="not signed by whoever installed"):
        installation.newer_kit()
    write_kit(usb / "past", {}, made=OLD)
    with pytest.raises(Refused, match="already has"):
        installation.newer_kit()
    wanted = write_kit(usb / "new", {})
    assert installation.newer_kit().folder == wanted


@pytest.mark.parametrize("name", [SUMS, SIGNATURE, EDITION, WHEEL])
@pytest.mark.parametrize("change", [lambda old: old[:-1], lambda old: b"0" + old[1:] + b"0"])
def test_any_changed_file_of_a_kit_is_refused(installation, usb, name, change):
    path = write_kit(usb / "kit", {}) / name
    path.write_bytes(change(path.read_bytes()))
    with pytest.raises(Refused, match="damaged"):
        list(map((kit := installation.newer_kit()).read, kit.wheels()))


def test_only_a_supervisor_starts_an_update_and_anyone_switches_off(
    installation, home, usb, monkeypatch
):
    orders = []
    monkeypatch.setattr(system, "INSTALLATION", installation)
    monkeypatch.setattr(system, "_PAGE_LOADS_S", 0)
    monkeypatch.setattr(system, "systemctl", lambda *words: orders.append(words[1:]))
    write_kit(usb / "kit", {})
    with rig.running_app(home) as app:
        client = app.test_client()
        client.sign_in("technician")
        client.submit("/system/update")
        assert "Unplug the station" in client.submit("/system/power").text
        eventually(lambda: orders)
        client.sign_in("supervisor")
        assert NEW in client.words("/system/update")
        assert "Updating" in client.submit("/system/update").text
        eventually(lambda: orders[1:])
    assert orders == [("poweroff",), ("start", "tbscreen-update.service")]


def test_a_computer_that_is_no_station_cannot_be_switched_off_from_the_kiosk(
    home, tmp_path, monkeypatch
):
    monkeypatch.setattr(system, "INSTALLATION", Installation(factory=tmp_path / "absent"))
    with rig.running_app(home) as app:
        client = app.test_client()
        client.sign_in()
        assert client.get("/system/power").status_code == 404


def test_ctrl_c_says_that_the_update_goes_on(installation, usb, monkeypatch):
    def pressed(*words):
        raise KeyboardInterrupt

    write_kit(usb / "kit", {})
    monkeypatch.setattr("tbscreen.station.installation.Installation", lambda: installation)
    monkeypatch.setattr("tbscreen.station.installation.systemctl", pressed)
    assert "goes on by itself" in refusal(main, "update")
