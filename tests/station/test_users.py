import pytest

from tbscreen.cli.main import main
from tbscreen.station.entry import Refused
from tbscreen.station.users import FREE_TRIES, PinGuard, add_user, all_users, set_access
from tbscreen.store.database import Store
from tests.support import refusal, run

PIN = "70418826"


@pytest.fixture
def store(tmp_path):
    with Store(tmp_path / "station.sqlite") as store:
        yield store


@pytest.fixture
def user(store):
    return add_user(store, "Supervisor", "supervisor", PIN)


def test_a_new_station_has_no_user_and_so_no_default_pin(store):
    assert all_users(store) == []


def test_the_pin_is_stored_only_as_a_salted_slow_hash(store, user):
    add_user(store, "Second", "technician", PIN)
    first, second = (row[0] for row in store.db.execute("SELECT pin_hash FROM users"))
    assert first.startswith(b"$argon2id$")
    assert first != second
    assert PIN.encode() not in store.path.read_bytes()


def test_each_wrong_pin_doubles_the_wait_and_a_restart_does_not_clear_it(store, user):
    now = [0.0]
    guard = PinGuard(lambda: now[0])
    for _ in range(FREE_TRIES):
        with pytest.raises(Refused, match="Wrong"):
            guard.check(store, user, "0000")
    for wait_s in (5, 10, 20):
        with pytest.raises(Refused, match=f"Wait {wait_s} seconds"):
            guard.check(store, user, PIN)
        now[0] += wait_s
        with pytest.raises(Refused, match="Wrong"):
            guard.check(store, user, "0000")
    restarted = PinGuard(lambda: now[0])
    with pytest.raises(Refused, match="Wait 40 seconds"):
        restarted.check(store, user, PIN)
    now[0] += 40
    restarted.check(store, user, PIN)
    with pytest.raises(Refused, match="Wrong"):
        restarted.check(store, user, "0000")


@pytest.mark.parametrize("pin", ["", "407", "0000", "1234", "987654", "40a1", "4" * 13])
def test_a_short_or_obvious_pin_is_refused(store, pin):
    with pytest.raises(Refused, match="PIN"):
        add_user(store, "Someone", "technician", pin)


def test_a_name_is_never_given_twice(store, user):
    with pytest.raises(Refused, match="Another user"):
        add_user(store, " SUPERVISOR ", "technician", PIN)


@pytest.mark.parametrize(("role", "active"), [("technician", True), ("supervisor", False)])
def test_the_last_supervisor_cannot_be_removed(store, user, role, active):
    with pytest.raises(Refused, match="one supervisor"):
        set_access(store, user, role, active=active)
    assert all_users(store) == [user]


def test_a_forgotten_pin_is_reset_from_the_command_line(store, user, tmp_path):
    assert "Supervisor" in refusal(main, "reset-pin", "x", "--pin", "5190", "--data", tmp_path)
    assert run(main, "reset-pin", "supervisor", "--pin", "5190", "--data", tmp_path).exit_code == 0
    PinGuard().check(store, user, "5190")
    with pytest.raises(Refused, match="Wrong"):
        PinGuard().check(store, user, PIN)
