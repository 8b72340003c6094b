"""Long commands show progress on a terminal, and Ctrl-C leaves nothing half done."""

import os
import pty
import signal
import subprocess
import sys
from contextlib import suppress
from unittest.mock import Mock

import pytest

from tbscreen.cli import output
from tbscreen.cli.main import main
from tbscreen.station.backup import back_up
from tbscreen.store import verify
from tests.kiosk import rig
from tests.station.desk import Desk
from tests.support import run

TBSCREEN = [sys.executable, "-m", "tbscreen"]


@pytest.fixture
def home(tmp_path):
    home = rig.staffed_home(tmp_path / "station")
    with home.open_store() as store, store.transaction():
        Desk(store).scan(Desk(store).specimen(), candidates=5)
    return home


@pytest.mark.parametrize(
    ("command", "step"),
    [
        ("backup", "Checking records"),
        ("backup", "Writing (MB)"),
        ("restore", "Reading (MB)"),
        ("restore", "Checking pictures"),
        ("verify", "Checking records"),
        ("doctor", "Checking records"),
    ],
)
def test_ctrl_c_in_mid_step_leaves_every_file_as_it_was(home, tmp_path, monkeypatch, command, step):
    def until_pressed(items, title, total=None):
        for item in items:
            yield item
            if title == step:
                raise KeyboardInterrupt

    def files():
        return {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}

    arguments = {"backup": [tmp_path], "restore": [back_up(home, tmp_path)]}.get(command, [])
    before = files()
    monkeypatch.setattr(output, "with_progress", until_pressed)
    result = run(main, command, *arguments, "--data", home.folder)
    assert (result.exit_code, len(result.stderr.splitlines())) == (130, 1)
    assert files() == before


def test_ctrl_c_while_the_doctor_waits_for_a_frame_closes_the_camera(home, monkeypatch):
    camera = Mock(**{"camera.look.side_effect": KeyboardInterrupt})
    monkeypatch.setattr("tbscreen.station.doctor.open_microscope", lambda *_: camera)
    result = run(main, "doctor", "--camera", "usb", "--data", home.folder)
    assert (result.exit_code, len(result.stderr.splitlines())) == (130, 1)
    camera.close.assert_called_once()


def test_ctrl_c_reaches_into_sqlites_own_long_check(home):
    endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT max(i) FROM n"
    before = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        with home.open_store() as store, pytest.raises(KeyboardInterrupt):  # noqa: PT012
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.05)
            verify._long_query(store, endless)
    finally:
        signal.signal(signal.SIGVTALRM, before)


def test_a_terminal_is_shown_progress(home, tmp_path):
    ours, theirs = pty.openpty()
    command = [*TBSCREEN, "backup", tmp_path, "--data", home.folder]
    shown = b""
    with subprocess.Popen(
        command, stdout=theirs, stderr=theirs, env=os.environ | {"TERM": "xterm"}
    ):
        os.close(theirs)
        with suppress(OSError):  # how Linux ends a terminal
            while more := os.read(ours, 4096):
                shown += more
    os.close(ours)
    assert all(words in shown for words in (b"Checking records", b"Writing", b"Wrote"))


def test_ctrl_c_stops_the_kiosk_quietly(home):
    command = [*TBSCREEN, "kiosk", "--port", "0", "--data", home.folder]
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as kiosk:
        assert "The kiosk is at" in kiosk.stdout.readline()
        kiosk.send_signal(signal.SIGINT)
        assert "Traceback" not in kiosk.communicate(timeout=60)[1]
    assert kiosk.returncode in (0, 130)
