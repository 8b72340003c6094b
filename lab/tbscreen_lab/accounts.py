"""The lab's staff and their logins. All state is in the database, so any worker can answer."""

import math
import secrets
import unicodedata
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cache

import sqlalchemy as sa

from tbscreen.core.errors import BadInput
from tbscreen.core.records import digest
from tbscreen.station.hashing import hash_secret, secret_matches
from tbscreen_lab.database import upsert, writing
from tbscreen_lab.supervision_tables import login_attempts, logins, users

LEAST_PASSWORD_CHARACTERS = 12
FREE_TRIES = 5
LOGIN_LASTS = timedelta(hours=8)
_MOST_CHARACTERS = 200
_FIRST_WAIT_S = 5
_LONGEST_WAIT_S = 900


class LoginRefused(BadInput):
    code = "login-refused"


@dataclass(frozen=True, slots=True)
class User:
    name: str
    role: str  # a supervisor sees everything; a reader rechecks slides and sees no results


def all_users(connection: sa.Connection) -> list[User]:
    query = sa.select(users.c.name, users.c.role).order_by(users.c.name)
    return [User(*row) for row in connection.execute(query)]


def add_user(connection: sa.Connection, name: str, role: str, password: str) -> None:
    name = _plain(name)
    if not (0 < len(name) <= 64 and name.isprintable()):
        raise BadInput("A user's name needs 1 to 64 printable characters. Choose another.")
    new = upsert(connection, users).values(name=name, role=role, password_hash=_hashed(password))
    if not connection.scalar(new.on_conflict_do_nothing().returning(users.c.name)):
        raise BadInput(f"{name!r} already exists. To reset it, run: tbscreen-lab user password")


def set_password(connection: sa.Connection, name: str, password: str) -> None:
    """Also ends the user's logins, and any wait after wrong guesses."""
    name = _ended(connection, name)
    change = users.update().where(users.c.name == name).values(password_hash=_hashed(password))
    connection.execute(change)
    _forget_attempts(connection, name)


def remove_user(connection: sa.Connection, name: str) -> None:
    connection.execute(users.delete().where(users.c.name == _ended(connection, name)))


def log_in(engine: sa.Engine, name: str, password: str, now: datetime) -> str:
    """Returns the token for the browser's cookie."""
    name = _plain(name)
    with writing(engine) as connection:
        _count_attempt(connection, name, now)
        stored = _password_hash(connection, name)
    # An unknown name costs as much time as a known one.
    matches = secret_matches((stored or _decoy()).encode(), _composed(password))
    with writing(engine) as connection:
        if not (stored and matches and _password_hash(connection, name) == stored):
            raise LoginRefused("The name or password is wrong. Try again.")
        token = secrets.token_urlsafe()
        _forget_attempts(connection, name)
        connection.execute(logins.delete().where(logins.c.expires_at < now))
        login = {"token_hash": digest(token.encode()), "name": name}
        connection.execute(logins.insert().values(**login, expires_at=now + LOGIN_LASTS))
    return token


def logged_in(connection: sa.Connection, token: str, now: datetime) -> User | None:
    query = sa.select(users.c.name, users.c.role).join_from(users, logins)
    current = (logins.c.token_hash == digest(token.encode()), logins.c.expires_at > now)
    row = connection.execute(query.where(*current)).first()
    return User(*row) if row else None


def log_out(connection: sa.Connection, token: str) -> None:
    connection.execute(logins.delete().where(logins.c.token_hash == digest(token.encode())))


def _count_attempt(connection: sa.Connection, name: str, now: datetime) -> None:
    """Counted before the password is checked, so that guesses sent together wait too."""
    connection.execute(
        login_attempts.delete().where(login_attempts.c.next_at < now - timedelta(days=1))
    )
    name_hash = digest(name.encode())
    first = upsert(connection, login_attempts).values(name_hash=name_hash, attempts=0, next_at=now)
    # The update changes nothing, but locks the row against other workers.
    locked = first.on_conflict_do_update(
        index_elements=["name_hash"], set_={"name_hash": name_hash}
    )
    row = connection.execute(locked.returning(login_attempts)).one()
    if row.attempts >= FREE_TRIES and row.next_at > now:
        seconds = math.ceil((row.next_at - now).total_seconds())
        raise LoginRefused(f"Too many wrong passwords. Wait {seconds} seconds.")
    attempts = row.attempts + 1
    wait_s = min(_FIRST_WAIT_S * 2 ** max(attempts - FREE_TRIES, 0), _LONGEST_WAIT_S)
    counted = login_attempts.update().where(login_attempts.c.name_hash == name_hash)
    connection.execute(counted.values(attempts=attempts, next_at=now + timedelta(seconds=wait_s)))


def _forget_attempts(connection: sa.Connection, name: str) -> None:
    name_hash = digest(name.encode())
    connection.execute(login_attempts.delete().where(login_attempts.c.name_hash == name_hash))


def _password_hash(connection: sa.Connection, name: str) -> str | None:
    query = sa.select(users.c.password_hash).where(users.c.name == name)
    return connection.scalar(query) if name.isprintable() else None


def _ended(connection: sa.Connection, name: str) -> str:
    """End an existing user's logins, and return the name as it is stored."""
    name = _plain(name)
    if not _password_hash(connection, name):
        raise BadInput(f"There is no user {name!r}. List them with: tbscreen-lab user list")
    connection.execute(logins.delete().where(logins.c.name == name))
    return name


def _hashed(password: str) -> str:
    if not LEAST_PASSWORD_CHARACTERS <= len(password) <= _MOST_CHARACTERS or len(set(password)) < 5:
        raise BadInput(
            f"A password needs {LEAST_PASSWORD_CHARACTERS} to {_MOST_CHARACTERS} characters, "
            "at least 5 of them different. Use a few unrelated words."
        )
    return hash_secret(_composed(password)).decode()


@cache
def _decoy() -> str:
    return _hashed(secrets.token_urlsafe())


def _composed(text: str) -> str:
    # Keyboards differ in how they spell an accented letter.
    return unicodedata.normalize("NFC", text[: 2 * _MOST_CHARACTERS])


def _plain(name: str) -> str:
    return " ".join(_composed(name).casefold().split())
