import io
import subprocess
import sys
import time
from datetime import timedelta

import pytest

from tbscreen.cli.main import main
from tbscreen.core.clinic_records import Release
from tbscreen.core.grading import Grade
from tbscreen.station import clock, space
from tbscreen.station.backup import back_up, recovery_code, write_backup
from tbscreen.station.entry import Refused
from tbscreen.station.home import Home
from tbscreen.station.patients import erase_patient
from tbscreen.station.restoring import SERIALS_SKIPPED, restore
from tbscreen.station.sealed import seal, unseal
from tbscreen.station.site import Site, read_site, write_site
from tbscreen.station.users import PinGuard, add_user, all_users, set_access, set_pin
from tbscreen.store import register
from tbscreen.store.database import Store
from tbscreen.store.errors import StoreDamaged
from tbscreen.store.patients import search_patients
from tbscreen.store.verify import problems_in
from tbscreen.sync.names import is_sharing, set_sharing
from tests.station.desk import SUPERVISOR, Desk
from tests.support import ROOT, json_lines, refusal


@pytest.fixture
def home(tmp_path):
    home = Home(tmp_path / "station")
    write_site(home, Site(name="Test clinic"))
    with home.open_store() as store, store.transaction():
        desk = Desk(store)
        scan = desk.scan(desk.specimen(desk.patient("Zyxwvut")), candidates=7)
        desk.review(scan, confirmed=range(7))
        desk.release(scan)
    return home


def head_of(home):
    with home.open_store() as store:
        assert list(problems_in(store)) == []
        return store.head()


def test_a_backup_rebuilds_a_lost_station_given_its_code(home, tmp_path):
    (made,) = json_lines(main, "backup", tmp_path, "--data", home.folder)
    new = Home(tmp_path / "new")
    new.folder.mkdir()
    assert recovery_code(new) != made["recovery_code"]
    assert "recovery code" in refusal(main, "restore", made["file"], "--data", new.folder)
    assert not new.store_path.exists()
    json_lines(main, "restore", made["file"], "--code", made["recovery_code"], "--data", new.folder)
    assert head_of(new) == head_of(home)
    assert (read_site(new).name, recovery_code(new)) == ("Test clinic", made["recovery_code"])
    assert new.store_path.stat().st_mode & 0o077 == 0
    with new.open_store() as store:
        assert len(search_patients(store, "zyx", 5)) == 1


def test_a_restore_never_brings_back_the_sharing_of_names(home, tmp_path):
    with home.open_store() as store:
        set_sharing(store, True, "Supervisor")
        backup = back_up(home, tmp_path)
        set_sharing(store, False, "Supervisor")
        restore(home, backup, replace=True)
        assert not is_sharing(store)


def test_a_new_card_does_not_give_out_the_numbers_used_since_the_backup(home, tmp_path):
    backup, new = back_up(home, tmp_path), Home(tmp_path / "new")
    with home.open_store() as store:
        on_a_slide = Desk(store).specimen()
    new.open_store().close()
    restore(new, backup, recovery_code(home))
    with new.open_store() as store:
        assert register.next_serial(store, clock.now().year) == 2 + SERIALS_SKIPPED
        assert Desk(store).specimen() != on_a_slide


def test_a_restore_does_not_bring_back_a_name_erased_since(home, tmp_path):
    backup = back_up(home, tmp_path)
    with home.open_store() as store:
        erase_patient(store, SUPERVISOR, search_patients(store, "zyx", 1)[0].code)
    restore(home, backup)
    assert b"Zyxwvut" not in home.store_path.read_bytes()
    with home.open_store() as store:
        assert register.next_serial(store, clock.now().year) == 2


def test_a_restore_keeps_todays_users_pins_and_keys(home, tmp_path):
    with home.open_store() as store:
        stays, leaves = (add_user(store, name, "supervisor", "4071") for name in "AB")
        home.accepted_keys.accept("a" * 64)
        backup = back_up(home, tmp_path)
        set_pin(store, stays, "5190")
        set_access(store, leaves, "supervisor", active=False)
        add_user(store, "C", "technician", "8352")
        home.accepted_keys.withdraw("a" * 64)
        today = all_users(store)
        restore(home, backup)
        assert (all_users(store), home.accepted_keys.owners()) == (today, {})
        PinGuard().check(store, stays, "5190")
    with (other := Home(tmp_path / "other")).open_store() as store:
        add_user(store, "Stranger", "supervisor", "4071")
        restore(other, backup, recovery_code(home))
        assert [user.name for user in all_users(store)] == ["A", "B"]
        assert list(other.accepted_keys.owners()) == ["a" * 64]


def test_a_record_added_by_restoring_does_not_hide_a_wrong_clock(home, tmp_path):
    with home.open_store() as store:
        set_sharing(store, True, "Supervisor")
        Desk(store).specimen(batch="", at=clock.now() + timedelta(days=30))
        restore(home, back_up(home, tmp_path))
        assert clock.is_behind(store, clock.now())


def test_a_card_too_full_for_a_copy_of_the_store_is_still_backed_up(home, tmp_path, monkeypatch):
    before, new = head_of(home), Home(tmp_path / "new")
    with monkeypatch.context() as full:
        full.setattr(space, "free_bytes", lambda home: 1000)
        full.setattr("tbscreen.station.backup.scratch_file", None)
        backup = back_up(home, tmp_path)
    restore(new, backup, recovery_code(home))
    assert (head_of(new), head_of(home), read_site(new).name) == (before, before, "Test clinic")
    with home.open_store() as store:
        assert "backup_files" not in store.db.table_names()


def test_a_lost_drive_shows_no_names(home, tmp_path):
    (drive := tmp_path / "usb").mkdir()
    backup = back_up(home, drive)
    assert list(drive.iterdir()) == [backup]
    assert b"Zyxwvut" in home.store_path.read_bytes()
    assert b"Zyxwvut" not in backup.read_bytes()


@pytest.mark.parametrize("size", [0, 5, 2**20, 2**21 + 1])
def test_a_sealed_file_comes_back_whole_and_any_cut_shows(size):
    sealed = b"".join(seal(io.BytesIO(bytes(size)), "1234 5678"))
    assert b"".join(unseal(io.BytesIO(sealed), "1234-5678")) == bytes(size)
    for length in (30, -1, -17 - size % 2**20):
        with pytest.raises(Refused, match="damaged"):
            list(unseal(io.BytesIO(sealed[:length]), "12345678"))


def test_a_damaged_backup_changes_nothing(home, tmp_path):
    backup, before = back_up(home, tmp_path), head_of(home)
    content = bytearray(backup.read_bytes())
    content[len(content) // 2] ^= 1
    backup.write_bytes(content)
    assert "damaged" in refusal(main, "restore", backup, "--replace", "--data", home.folder)
    assert head_of(home) == before


def test_an_altered_store_is_neither_passed_off_as_backed_up_nor_restored(home, tmp_path):
    with home.open_store() as store, store.transaction():
        store.db.execute("DROP TRIGGER records_stay")
        store.db.execute("DELETE FROM records WHERE kind = 'review'")
    assert "missing" in refusal(main, "backup", tmp_path, "--data", home.folder)
    assert list(tmp_path.glob("*.backup")) == []
    with pytest.raises(Refused, match="fails its check"):
        restore(home, write_backup(home, tmp_path), replace=True)


def test_newer_records_are_set_aside_only_on_request_and_their_numbers_stay_used(home, tmp_path):
    backup, then = back_up(home, tmp_path), head_of(home)
    with home.open_store() as still_open:
        later = Desk(still_open).specimen()
        assert "--replace" in refusal(main, "restore", backup, "--data", home.folder)
        aside = restore(home, backup, replace=True)
        assert still_open.head() == then
        assert Desk(still_open).specimen() > later
    with Store(aside) as kept:
        assert Desk(kept).case(later).specimen.specimen == later


@pytest.mark.parametrize("spoilt_from", [0, 4096, 40_000])
def test_damage_is_reported_the_file_is_kept_and_the_backup_restores(home, tmp_path, spoilt_from):
    backup, before = back_up(home, tmp_path), head_of(home)
    whole = home.store_path.read_bytes()
    spoilt = whole[:spoilt_from] + b"\xa5" * (len(whole) - spoilt_from)
    home.store_path.write_bytes(spoilt)
    with pytest.raises(StoreDamaged):
        back_up(home, tmp_path)
    assert restore(home, backup, replace=True).read_bytes() == spoilt
    assert head_of(home) == before


_KEEP_RELEASING = """
import sys
from pathlib import Path
from tbscreen.store.database import Store
from tests.station.desk import Desk
desk = Desk(Store(Path(sys.argv[1])))
while True:
    scan = desk.scan(desk.specimen(), candidates=6)
    desk.review(scan, confirmed=range(6))
    print(desk.release(scan).specimen, flush=True)
"""


@pytest.mark.parametrize("delay_s", [0.003, 0.02, 0.05])
def test_every_acknowledged_release_survives_a_kill(home, delay_s):
    command = [sys.executable, "-c", _KEEP_RELEASING, home.store_path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=ROOT) as writer:
        first = writer.stdout.readline()
        time.sleep(delay_s)
        writer.kill()
        acknowledged = (first + writer.stdout.read()).split()
    assert acknowledged
    with home.open_store() as store:
        assert list(problems_in(store)) == []
        for specimen in acknowledged:
            assert [one.grade for one in store.bodies(Release, specimen)] == [Grade.SCANTY]
