"""The people who may sign in, and their PINs."""

import math
import re
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

from tbscreen.station.entry import Refused, required
from tbscreen.station.hashing import hash_secret, secret_matches
from tbscreen.store.database import Store

Role = Literal["technician", "supervisor"]

FREE_TRIES = 3
_FIRST_WAIT_S = 5
_LONGEST_WAIT_S = 900


@dataclass(frozen=True, slots=True)
class User:
    id: int
    name: str
    role: Role
    active: bool = True

    @property
    def is_supervisor(self) -> bool:
        return self.role == "supervisor"


def all_users(store: Store) -> list[User]:
    rows = store.db.execute("SELECT id, name, role, active FROM users ORDER BY active DESC, id")
    return [User(number, name, role, bool(active)) for number, name, role, active in rows]


def user_numbered(store: Store, number: int) -> User:
    for user in all_users(store):
        if user.id == number:
            return user
    raise Refused("There is no such user. Choose one from the list.")


def add_user(store: Store, name: str, role: Role, pin: str) -> User:
    name, pin_hash = required(name), _hashed(pin)
    with store.transaction():
        # Results are signed by name, so a name is never given to a second person.
        if any(user.name.casefold() == name.casefold() for user in all_users(store)):
            raise Refused("Another user has that name. Add an initial to tell them apart.")
        query = "INSERT INTO users (name, role, pin_hash) VALUES (?, ?, ?)"
        return User(store.db.execute(query, (name, role, pin_hash)).lastrowid or 0, name, role)


def set_pin(store: Store, user: User, pin: str) -> None:
    pin_hash = _hashed(pin)
    with store.transaction():
        query = "UPDATE users SET pin_hash = ?, wrong_pins = 0 WHERE id = ?"
        store.db.execute(query, (pin_hash, user.id))


def set_access(store: Store, user: User, role: Role, *, active: bool) -> None:
    with store.transaction():
        query = "UPDATE users SET role = ?, active = ? WHERE id = ?"
        store.db.execute(query, (role, active, user.id))
        if not any(other.active and other.is_supervisor for other in all_users(store)):
            raise Refused("The station needs one supervisor. Appoint another one first.")


def copy_users(source: Store, target: Store) -> None:
    """Replace the target's users and PINs, unless that would leave it no supervisor."""
    if any(user.active and user.is_supervisor for user in all_users(source)):
        rows = source.db.execute("SELECT * FROM users").fetchall()
        with target.transaction():
            target.db.execute("DELETE FROM users")
            target.db.conn.executemany("INSERT INTO users VALUES (?, ?, ?, ?, ?, ?)", rows)


def require_supervisor(user: User) -> None:
    if not user.is_supervisor:
        raise Refused("Only a supervisor may do this. Ask one to sign in.")


class PinGuard:
    """Checks PINs, and doubles the wait after each wrong one.

    The count is stored and waits are timed from start-up at the earliest, so neither a restart
    nor a change of date shortens them.
    """

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._started = clock()
        self._last_wrong: dict[int, float] = {}
        self._one_at_a_time = threading.Lock()

    def check(self, store: Store, user: User, pin: str) -> None:
        with self._one_at_a_time:
            query = "SELECT pin_hash, wrong_pins FROM users WHERE id = ?"
            pin_hash, wrong_pins = store.db.execute(query, (user.id,)).fetchone()
            if wrong_pins >= FREE_TRIES:
                wait_s = min(_FIRST_WAIT_S * 2 ** (wrong_pins - FREE_TRIES), _LONGEST_WAIT_S)
                left_s = self._last_wrong.get(user.id, self._started) + wait_s - self._clock()
                if left_s > 0:
                    raise Refused(
                        "Too many wrong PINs. Wait %(seconds)d seconds.", seconds=math.ceil(left_s)
                    )
            if user.active and secret_matches(pin_hash, pin):
                if wrong_pins:
                    _count_wrong(store, user, 0)
                return
            self._last_wrong[user.id] = self._clock()
            _count_wrong(store, user, wrong_pins + 1)
            raise Refused("Wrong PIN. Try again.")


def _count_wrong(store: Store, user: User, count: int) -> None:
    with store.transaction():
        store.db.execute("UPDATE users SET wrong_pins = ? WHERE id = ?", (count, user.id))


def _hashed(pin: str) -> bytes:
    if not re.fullmatch("[0-9]{4,12}", pin):
        raise Refused("A PIN has 4 to 12 digits. Type another one.")
    if {int(b) - int(a) for a, b in pairwise(pin)} in ({0}, {1}, {-1}):
        raise Refused("That PIN is too easy to guess. Avoid runs such as 1111 or 1234.")
    return hash_secret(pin)
