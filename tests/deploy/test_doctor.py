import json
import os
import socket
from datetime import timedelta

import pytest

from tbscreen.cli.main import main as tbscreen
from tbscreen.kiosk.watchdog import watched
from tbscreen.station import clock, doctor, doctor_board
from tbscreen.station.finding import LABELS
from tbscreen.sync.ledger import Enrolment, Failure, Ledger
from tests.kiosk import rig
from tests.station.desk import Desk
from tests.support import json_lines, run


@pytest.fixture
def home(tmp_path):
    return rig.staffed_home(tmp_path / "station")


def test_a_new_folder_is_checked_without_being_made(tmp_path):
    lines = json_lines(tbscreen, "doctor", "--data", tmp_path / "new")
    checks = {line["check"]: line for line in lines}
    assert checks.keys() == LABELS.keys()
    assert checks["speed"]["ms_per_field"] > 0
    assert checks["camera"]["state"] == "warning"
    assert not (tmp_path / "new").exists()


def test_each_fault_is_named_with_its_remedy_and_no_patient(home, tmp_path):
    with home.open_store() as store:
        desk = Desk(store)
        specimen = desk.specimen(desk.patient("Zawadi Example", phone="0700123456"))
        desk.scan(specimen, candidates=3)
        batch = store.bodies(type(desk.case(specimen).specimen), specimen)[0]
        store.append(specimen, batch, at=clock.now() + timedelta(days=2))
        Ledger(store).write("enrolment", Enrolment("Gulu", "", "00" * 32, bytes(32), "SECRET"))
        Ledger(store).write("failure", Failure("unreachable", specimen))
        store.db.executescript(
            "DROP TRIGGER blobs_never_change; UPDATE blobs SET content = x'00' WHERE rowid = 1"
        )
    stage = f'um_per_px = 0.25\n[stage]\nkind = "grbl"\nport = "{tmp_path}/unplugged"'
    (home.folder / "microscope.toml").write_text(stage)
    (home.folder / "bundles").mkdir()
    (home.folder / "bundles" / "smear.txt").write_text("0" * 64)

    result = run(tbscreen, "doctor", "--data", home.folder, "--json")
    checks = {line["check"]: line for line in map(json.loads, result.stdout.splitlines())}
    failed = {name for name, line in checks.items() if line["state"] == "failed"}
    assert failed == {"camera", "stage", "smear-model", "store", "clock"}
    assert all(checks[name]["remedy"] or ". " in checks[name]["detail"] for name in failed)
    assert (checks["sync"]["state"], checks["sync"]["waiting"]) == ("warning", 6)
    assert result.exit_code == 1
    assert not any(word in result.output for word in ("Zawadi", "0700123456", specimen, "SECRET"))


@pytest.mark.parametrize(
    ("flags", "millidegrees", "states"),
    [
        ("0x0", 55_000, ["ok", "ok"]),
        ("0x50000", 55_000, ["warning", "ok"]),
        ("0x50005", 55_000, ["failed", "ok"]),
        ("0x80008", 70_000, ["ok", "warning"]),
        ("0x0", 82_000, ["ok", "warning"]),
    ],
)
def test_the_firmwares_flags_tell_low_voltage_from_heat(
    tmp_path, monkeypatch, flags, millidegrees, states
):
    (tmp_path / "vcgencmd").write_text(f"#!/bin/sh\necho throttled={flags}")
    (tmp_path / "vcgencmd").chmod(0o755)
    (tmp_path / "temp").write_text(f"{millidegrees}\n")
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setattr(doctor_board, "TEMPERATURE", tmp_path / "temp")
    assert [finding.state for finding in doctor_board.power_and_heat()] == states


def test_the_touchscreen_runs_the_check_and_saves_its_report(home, usb):
    with rig.running_app(home) as app:
        client = app.test_client()
        client.sign_in("technician")
        assert "Run the check first" in client.submit("/doctor/report", on="/doctor").text
        assert "passed its self-test" in client.submit("/doctor").text
        assert "Time per field" in client.words("/status")
        client.submit("/doctor/report")
    (report,) = usb.iterdir()
    assert {json.loads(line)["check"] for line in report.open()} == LABELS.keys()


def test_a_card_without_room_for_a_backup_is_reported(home, monkeypatch):
    reserve = doctor.space.reserve_bytes(home)
    for free, state in [(10**10, "ok"), (reserve + 1, "warning"), (reserve - 1, "failed")]:
        monkeypatch.setattr(doctor.space, "free_bytes", lambda _, free=free: free)
        assert doctor.disk(home).state == state


def test_systemd_hears_from_the_kiosk_only_while_it_answers(home, tmp_path, monkeypatch):
    monkeypatch.setattr("tbscreen.kiosk.watchdog._STARTING_S", 0.02)
    monkeypatch.setattr("tbscreen.kiosk.watchdog._RUNNING_S", 0.02)
    with (
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd,
        socket.create_server(("127.0.0.1", 0)) as hung,
        rig.running_app(home) as app,
        rig.served(app) as address,
    ):
        systemd.bind(str(tmp_path / "s"))
        monkeypatch.setenv("NOTIFY_SOCKET", str(tmp_path / "s"))
        monkeypatch.setenv("TBSCREEN_WATCH", f"http://127.0.0.1:{hung.getsockname()[1]}/")
        with watched(), hung.accept()[0] as request:
            request.recv(1)
            systemd.settimeout(0.2)
            with pytest.raises(TimeoutError):
                systemd.recv(100)
        monkeypatch.setenv("TBSCREEN_WATCH", f"{address}sign-in")
        with watched():
            systemd.settimeout(60)
            assert systemd.recv(100) == b"READY=1\nWATCHDOG=1"


def test_the_pages_fit_the_small_screen(home):
    with (
        rig.running_app(home) as app,
        rig.served(app) as address,
        rig.chromium() as browser,
        rig.touchscreen(browser, address) as page,
    ):
        rig.sign_in(page)
        page.goto("/doctor")
        rig.check_screen(page)
        page.wait_for_selector("body.settled")
        page.get_by_role("button", name="Run the check").tap(timeout=120_000)
        page.get_by_text("passed its self-test").first.wait_for(timeout=120_000)
        rig.check_screen(page)
