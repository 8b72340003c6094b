"""What each release stored must keep opening, whole."""

import json
import subprocess
from pathlib import Path

import pytest

from tbscreen.cli.main import main
from tbscreen.devices.profile import find_profile
from tbscreen.reports.periods import Period
from tbscreen.station import clock
from tbscreen.station.home import Home
from tbscreen.station.totals import totals_in
from tbscreen.station.usb_backup import read_backup_notes
from tests.kiosk import rig
from tests.station.desk import Desk
from tests.support import json_lines

ARCHIVES = sorted(Path(__file__).parent.glob("*.tar.xz"))
KINDS_OF_THE_FIRST_RELEASE = {
    *("stain-batch", "specimen", "scan-started", "scan-result", "review", "release"),
    *("xray-result", "xray-reading", "xray-release", "name-sharing", "patients-shared"),
}


@pytest.fixture(params=ARCHIVES, ids=lambda path: path.name)
def facts(request, tmp_path, monkeypatch):
    # Debian 12's Python has no extraction filters, and later ones warn without them.
    subprocess.run(["tar", "-xf", request.param, "-C", tmp_path], check=True)
    # This computer's clock may be behind that of the one that wrote the records.
    monkeypatch.setattr(clock, "is_behind", lambda store, moment: False)
    return json.loads((tmp_path / "facts.json").read_text())


@pytest.fixture
def home(tmp_path, facts):
    return Home(tmp_path / "station")


def assert_whole(home, facts):
    assert json_lines(main, "verify", "--data", home.folder)[0]["whole"]
    lines = json_lines(main, "results", "--data", home.folder)
    for line, then in zip(lines, facts["results"], strict=True):
        for key in then.keys() - {"reason"}:  # which is prose
            assert line[key] == (pytest.approx(then[key]) if key == "p_negative" else then[key])
    with home.open_store() as store:
        seq, head = facts["head"]
        assert store.record(head).seq == seq
        assert {record.kind for record in store.records()} >= KINDS_OF_THE_FIRST_RELEASE
        counts = totals_in(store, Period.parse(facts["quarter"])).counts
        assert {name: counts[name] for name in facts["counts"]} == facts["counts"]
    assert find_profile(home.folder).um_per_px == 0.25
    assert read_backup_notes(home).code_written_down


def test_the_first_release_is_frozen():
    assert ARCHIVES[0].name == "0.1.0.tar.xz"


def test_it_verifies_and_gives_the_same_results_and_totals(home, facts):
    assert_whole(home, facts)


def test_its_backup_restores_on_a_new_station(facts, tmp_path):
    (backup,), new = tmp_path.glob("*.backup"), Home(tmp_path / "new")
    json_lines(main, "restore", backup, "--code", facts["recovery_code"], "--data", new.folder)
    assert_whole(new, facts)


def test_its_users_sign_in_and_its_pages_show_what_they_did(home, facts):
    with rig.running_app(home) as app:
        (client := app.test_client()).sign_in("technician")
        for url, phrases in facts["pages"].items():
            assert [phrase for phrase in phrases if phrase not in client.words(url)] == [], url


def test_work_goes_on_in_it(home, facts):
    with home.open_store() as store:
        desk = Desk(store)
        assert desk.release(desk.scan(desk.specimen())).decision == "negative"
    assert json_lines(main, "verify", "--data", home.folder)[0]["records"] > facts["head"][0]
