from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from click.testing import CliRunner

from tbscreen_lab import accounts
from tbscreen_lab.accounts import FREE_TRIES, LoginRefused, log_in
from tbscreen_lab.main import main
from tbscreen_lab.tables import now
from tests.lab.supervision import PASSWORD, add_user
from tests.support import json_lines


def answer(engine, name, password, at):
    with pytest.raises(LoginRefused) as refused:
        log_in(engine, name, password, at)
    return str(refused.value)


def who(engine, token, at):
    with engine.connect() as connection:
        return accounts.logged_in(connection, token, at)


def test_the_wait_doubles_and_does_not_show_which_names_exist(engine):
    add_user(engine, "Amina")
    start = now()
    later = start + timedelta(seconds=5)
    times = [start] * (FREE_TRIES + 1) + [later] * 2
    known, unknown = (
        [answer(engine, name, "guess", at) for at in times] for name in ("amina", "no\0body")
    )
    assert known == unknown
    assert [text.partition(". ")[2] for text in known[-3:]] == [
        "Wait 5 seconds.",
        "Try again.",
        "Wait 10 seconds.",
    ]
    assert "Wait" in answer(engine, "amina", PASSWORD, later)
    assert who(engine, log_in(engine, " AMINA", PASSWORD, later + timedelta(seconds=10)), later)


def test_guesses_sent_together_wait_too(engine):
    start = now()
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda _: answer(engine, "amina", "guess", start), range(12)))
    assert sum("is wrong" in text for text in answers) == FREE_TRIES


def test_a_login_runs_out(engine):
    add_user(engine, "amina")
    token = log_in(engine, "amina", PASSWORD, now())
    assert who(engine, token, now() + timedelta(hours=7)).name == "amina"
    assert who(engine, token, now() + timedelta(hours=9)) is None


def test_users_are_added_reset_and_removed_from_the_command_line(engine, database):
    def user(*words, typed=""):
        return CliRunner().invoke(
            main, ["user", *words, "--db", database], typed, catch_exceptions=False
        )

    assert json_lines(main, "user", "list", "--db", database) == []
    assert "12 to 200 characters" in user("add", "amina", typed="short\n").stderr
    assert (
        user("add", "Amina", "--role", "reader", typed="caf\u00e9 by the lake\r\n").exit_code == 0
    )
    assert "already exists" in user("add", "amina", typed=PASSWORD).stderr
    assert json_lines(main, "user", "list", "--db", database) == [
        {"name": "amina", "role": "reader"}
    ]

    first = log_in(engine, "amina", "cafe\u0301 by the lake", now())
    assert user("password", "amina", typed=PASSWORD).exit_code == 0
    assert who(engine, first, now()) is None
    second = log_in(engine, "amina", PASSWORD, now())
    assert user("remove", "amina").exit_code == 0
    assert who(engine, second, now()) is None
    assert "no user 'amina'" in user("remove", "amina").stderr
