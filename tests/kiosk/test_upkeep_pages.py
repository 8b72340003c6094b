from datetime import UTC, datetime, timedelta

import pytest
from msgspec.structs import replace
from nacl.signing import SigningKey

from tbscreen.bundle.archive import pack_bundle
from tbscreen.bundle.trust import open_bundle
from tbscreen.cli.main import main
from tbscreen.station import clock
from tbscreen.station.backup import recovery_code
from tbscreen.station.home import Home
from tbscreen.station.site import read_site, write_site
from tbscreen.store.verify import problems_in
from tests.kiosk import rig
from tests.support import json_lines


def date_fields(moment):
    return {name: getattr(moment, name) for name in ("year", "month", "day", "hour", "minute")}


@pytest.fixture
def newcomer(tmp_path):
    with rig.running_app(Home(tmp_path / "blank card")) as app:
        yield app.test_client()


def test_first_boot_sets_language_site_date_and_supervisor_and_then_closes(
    newcomer, timedatectl, tmp_path
):
    assert newcomer.get("/", follow_redirects=True).request.path == "/set-up"
    assert "Où se trouve" in newcomer.submit("/set-up", language="fr").text
    newcomer.submit("/set-up/site", name="Centre de démonstration")
    newcomer.submit(
        "/set-up/date",
        zone="Africa/Nairobi",
        **date_fields(datetime(2031, 5, 6, 2, 30, tzinfo=UTC)),
    )
    pins = {"pin": "5190", "pin_again": "5190"}
    assert newcomer.submit("/set-up/supervisor", name="Chef", **pins).request.path == "/microscope/"
    assert (timedatectl / "time").read_text() == "2031-05-05 23:30:00 UTC\n"
    assert (timedatectl / "ntp").read_text() == "yes\n"
    assert clock.now().utcoffset() == timedelta(hours=3)
    newcomer.submit("/lock")
    newcomer.submit("/set-up/site", name="Changed")
    site = read_site(Home(tmp_path / "blank card"))
    assert (site.name, site.language) == ("Centre de démonstration", "fr")


def test_a_clock_earlier_than_the_last_record_asks_for_the_date(client, desk, timedatectl):
    tomorrow = clock.now() + timedelta(days=1)
    code = desk.patient()
    desk.specimen(code, at=tomorrow, batch="")
    assert "but the last record is from" in client.words("/")
    assert client.submit(f"/specimens/new/{code}").request.path == "/date"
    client.submit("/date", **date_fields(tomorrow))
    assert (timedatectl / "time").read_text() == f"{tomorrow.astimezone(UTC):%F %H:%M}:00 UTC\n"


def test_a_person_may_vouch_for_an_earlier_date_and_records_keep_their_order(
    client, desk, timedatectl
):
    wrongly_dated = desk.specimen(at=clock.now() + timedelta(minutes=30), batch="")
    answer = client.submit("/date", **date_fields(clock.now()))
    assert (answer.request.path, "Their order is kept" in answer.text) == ("/", True)
    assert not (timedatectl / "calls").exists()
    later = desk.specimen(batch="")
    assert [record.subject for record in desk.store.records()] == [wrongly_dated, later]
    assert list(problems_in(desk.store)) == []
    assert client.get("/").status_code == 200


def test_a_date_form_left_open_and_unchanged_does_not_turn_the_clock_back(client, timedatectl):
    opened = clock.now() - timedelta(minutes=20)
    answer = client.submit("/date", shown=f"{opened:%Y%m%d%H%M}", **date_fields(opened))
    assert "Saved" in answer.text
    assert not (timedatectl / "calls").exists()


def test_an_impossible_date_or_a_refusing_clock_is_explained(client, timedatectl):
    fields = {"year": 2031, "month": 2, "hour": 9, "minute": 0}
    assert "no such day" in client.submit("/date", on="/date", day=30, **fields).text
    (timedatectl / "denied").touch()
    assert "Access denied" in client.submit("/date", on="/date", day=3, **fields).text
    assert (timedatectl / "ntp").read_text() == "yes\n"


def test_a_new_station_is_restored_on_its_own_screen(client, desk, home, usb, newcomer):
    desk.patient("Zyxwvut")
    assert "must write down" in client.submit("/backup", on="/backup").text
    assert "not the recovery code" in client.submit("/backup/code", on="/backup", code="1").text
    assert list(usb.iterdir()) == []
    client.submit("/backup/code", code=recovery_code(home))
    client.submit("/backup")
    (backup,) = usb.iterdir()
    newcomer.submit("/backup/restore", file=backup, code=recovery_code(home))
    newcomer.sign_in("technician")
    assert "Zyxwvut" in newcomer.words("/patients")


def test_restoring_over_a_station_signs_everyone_out(client, desk, home, usb):
    client.submit("/backup/code", code=recovery_code(home))
    client.submit("/backup")
    desk.patient("Zyxwvut")
    answer = client.submit("/backup/restore", file=next(usb.iterdir()))
    assert answer.request.path == "/sign-in"
    client.sign_in()
    assert "Zyxwvut" not in client.words("/patients")


def test_a_model_is_installed_once_its_key_is_accepted_and_is_rolled_back(client, home, usb):
    built_in, key = open_bundle("auramine"), SigningKey(bytes(32))
    file = usb / "district.ZIP"
    file.write_bytes(pack_bundle(replace(built_in.manifest, name="district"), built_in.files, key))
    assert "district" in client.words("/models")
    assert "does not know" in client.submit("/models/install", file=file).text
    assert home.open_bundle().name == "auramine"
    client.submit("/models/install", file=file, signer=bytes(key.verify_key).hex())
    assert home.open_bundle().name == "district"
    assert "district On the USB drive In use Auramine Built in Install" in client.words("/models")
    client.submit("/models/roll-back", role="smear")
    assert home.open_bundle().name == "auramine"
    assert "district On the USB drive Install Auramine Built in In use" in client.words("/models")


def test_only_a_whole_model_on_the_drive_can_be_installed(client, home, usb, tmp_path):
    for folder, cause in ((usb, "damaged"), (tmp_path, "no longer there")):
        (file := folder / "model.zip").write_bytes(b"PK")
        assert cause in client.submit("/models/install", on="/models", file=file).text
    assert home.installed().history() == []


def test_settings_are_kept(client, desk, home):
    chosen = {"language": "es", "lock_after_minutes": "9", "fluorescence_scale": "older"}
    assert "Ajustes" in client.submit("/settings", name="Otro", serial="70", **chosen).text
    site = read_site(home)
    assert (site.name, site.lock_after_minutes, site.fluorescence_scale) == ("Otro", 9, "older")
    assert desk.specimen().endswith("-0070-1")


def test_changing_ones_pin_takes_the_present_one(client):
    new = {"pin": "5190", "pin_again": "5190"}
    assert "Wrong PIN" in client.submit("/users/pin", on="/users/pin", old_pin="1", **new).text
    client.submit("/users/pin", old_pin=rig.PINS["supervisor"], **new)
    client.submit("/lock")
    assert client.submit("/sign-in/1", pin="5190").request.path == "/"


def test_a_command_keeps_the_time_zone_that_the_kiosk_was_given(home, tmp_path):
    write_site(home, replace(read_site(home), time_zone="Asia/Kathmandu"))
    json_lines(main, "backup", tmp_path, "--data", home.folder)
    assert clock.now().utcoffset() == timedelta(hours=5, minutes=45)
