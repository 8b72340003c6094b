import os
import random
import time

import pytest

from tbscreen.station import automatic_backup, recovery
from tbscreen.station.automatic_backup import QUIET_S, Schedule, make_automatic_backup
from tbscreen.station.doctor import whole_store
from tbscreen.station.entry import Refused
from tbscreen.station.space import automatic_backups
from tbscreen.station.users import all_users, set_access
from tbscreen.store.verify import problems_in
from tests.kiosk import rig
from tests.station.desk import Desk


@pytest.fixture
def home(tmp_path):
    home = rig.staffed_home(tmp_path / "station")
    add_slide(home)
    return home


def add_slide(home):
    with home.open_store() as store:
        desk = Desk(store)
        desk.scan(specimen := desk.specimen(), candidates=20)
        return specimen


def head(home):
    with home.open_store() as store:
        assert not list(problems_in(store))
        return store.head()


def change_a_crop(home):
    with home.open_store() as store:
        store.db.executescript(
            "DROP TRIGGER blobs_never_change; UPDATE blobs SET content = x'00' WHERE rowid = 1"
        )


DAMAGE = {
    "emptied": lambda whole: b"",
    "cut short": lambda whole: whole[: len(whole) // 2],
    "header": lambda whole: bytes(100) + whole[100:],
    "middle": lambda whole: whole[:8192] + random.Random(0).randbytes(16384) + whole[24576:],
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_the_kiosk_sets_a_damaged_store_aside_restores_and_says_so(home, damage):
    make_automatic_backup(home)
    backed_up, on_a_slide = head(home), add_slide(home)
    home.store_path.write_bytes(DAMAGE[damage](home.store_path.read_bytes()))
    with rig.running_app(home) as app:
        assert head(home) == backed_up
        assert len(list(home.folder.glob("set-aside-*.sqlite"))) == 1
        client = app.test_client()
        client.sign_in()
        assert "Were damaged" in client.words("/")
        assert "Enter later work again" in client.words("/doctor")
        assert "Were damaged" not in client.submit("/doctor/dismiss").text
    assert add_slide(home) != on_a_slide


def test_damage_anywhere_is_restored_or_reported_and_never_stops_the_start(home):
    make_automatic_backup(home)
    whole, backed_up = home.store_path.read_bytes(), head(home)
    for seed in range(40):
        chance = random.Random(seed)
        place = chance.randrange(chance.choice([100, 8192, len(whole) - 64]))
        noise = chance.randbytes(chance.choice([1, 64]))
        home.store_path.write_bytes(whole[:place] + noise + whole[place + len(noise) :])
        recovery.recover(home)
        if whole_store(home).state == "failed":
            recovery.restore_automatic_backup(home)
        assert head(home) == backed_up


def test_a_user_removed_since_the_backup_stays_removed_after_damage_elsewhere(home):
    make_automatic_backup(home)
    with home.open_store() as store:
        set_access(store, all_users(store)[1], "technician", active=False)
        (page,) = store.db.execute("SELECT rootpage FROM sqlite_schema WHERE name = 'blobs'")
    with home.store_path.open("r+b") as file:
        file.seek(4096 * (page[0] - 1))
        file.write(b"\xa5" * 4096)
    recovery.recover(home)
    assert recovery.notice(home).backup_at
    with home.open_store() as store:
        assert [user.active for user in all_users(store)] == [True, False]


def test_a_vanished_store_comes_back_from_the_newest_backup_that_is_whole(home):
    make_automatic_backup(home)
    backed_up = head(home)
    add_slide(home)
    newest = make_automatic_backup(home)
    newest.write_bytes(newest.read_bytes()[:-1])
    home.store_path.unlink()
    recovery.recover(home)
    assert head(home) == backed_up


def test_with_no_backup_the_damaged_file_is_kept_and_the_kiosk_still_starts(home):
    home.store_path.write_bytes(damaged := DAMAGE["header"](home.store_path.read_bytes()))
    with rig.running_app(home) as app:
        assert app.test_client().get("/sign-in", follow_redirects=True).status_code == 200
    assert [path.read_bytes() for path in home.folder.glob("set-aside-*")] == [damaged]
    assert recovery.notice(home).backup_at is None


def test_a_changed_crop_keeps_the_good_backups_and_waits_for_a_supervisor(home):
    good, backed_up = make_automatic_backup(home), head(home)
    add_slide(home)
    change_a_crop(home)
    with pytest.raises(Refused):
        make_automatic_backup(home)
    assert automatic_backups(home) == [good]
    with rig.running_app(home) as app:
        client = app.test_client()
        client.sign_in("technician")
        client.submit("/doctor/restore")
        assert "Damaged" in client.words("/status")
        client.sign_in("supervisor")
        client.submit("/doctor/restore")
    assert head(home) == backed_up


def test_a_large_whole_store_is_not_called_damaged_when_its_check_runs_out_of_time(
    home, monkeypatch
):
    make_automatic_backup(home)
    monkeypatch.setattr(recovery, "_CHECK_AT_START_S", -1)
    monkeypatch.setattr(recovery, "_SQLITE_STEPS", 1)
    recovery.recover(home)
    assert (recovery.notice(home), recovery.is_suspect(home)) == (None, False)


def test_three_backups_are_kept(home):
    made = [make_automatic_backup(home) for _ in range(5)]
    assert automatic_backups(home) == made[:1:-1]


def test_a_backup_waits_for_news_for_quiet_and_for_the_last_one_to_age(home):
    schedule = Schedule()
    assert not schedule.is_due(home, 0)
    assert schedule.is_due(home, QUIET_S)
    backup = make_automatic_backup(home)
    add_slide(home)
    assert not any(schedule.is_due(home, now) for now in (1000, 2000))
    # A clock that has jumped back must not stop the backups.
    os.utime(backup, (0, time.time() + 3600))
    assert schedule.is_due(home, 2000)
    os.utime(make_automatic_backup(home), (0, time.time() - 3600))
    assert not schedule.is_due(home, 9000)


def test_a_running_kiosk_backs_up_by_itself(home, monkeypatch):
    monkeypatch.setattr(automatic_backup, "LOOK_EVERY_S", 0.01)
    monkeypatch.setattr(automatic_backup, "QUIET_S", 0)
    with rig.running_app(home):
        # The backup runs at a low priority, so a busy computer can keep it waiting.
        deadline = time.monotonic() + 600
        while not automatic_backups(home):
            assert time.monotonic() < deadline
            time.sleep(0.1)
