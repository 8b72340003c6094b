"""Fixtures that keep tests away from this computer's clock and drives."""

import os
import time
from pathlib import Path

import pytest

# It refuses as systemd does: while network time is on, and once more while that stops.
_TIMEDATECTL = """#!/bin/sh
cd "$(dirname "$0")"; shift; echo "$*" >> calls
case "$1" in
show) cat ntp ;;
set-ntp) [ "$2" = true ] && echo yes > ntp || { echo no > ntp; touch stopping; } ;;
set-time)
    [ -e denied ] && { echo "Failed to set time: Access denied" >&2; exit 1; }
    grep -q yes ntp && { echo "Automatic time synchronization is enabled" >&2; exit 1; }
    rm stopping 2> /dev/null && { echo "Previous request is not finished, refusing." >&2; exit 1; }
    echo "$2" > time ;;
esac
"""


@pytest.fixture(autouse=True)
def timedatectl(tmp_path_factory):
    """The folder of a stand-in for the program. The time that it was set to is in `time`."""
    folder = tmp_path_factory.mktemp("timedatectl")
    (folder / "timedatectl").write_text(_TIMEDATECTL)
    (folder / "timedatectl").chmod(0o755)
    (folder / "ntp").write_text("yes\n")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", str(folder), prepend=os.pathsep)
        # Choosing a time zone sets TZ for the whole process; this puts it back afterwards.
        patch.setenv("TZ", os.environ.get("TZ", ":/etc/localtime"))
        yield folder
    time.tzset()


@pytest.fixture
def usb(tmp_path, monkeypatch) -> Path:
    drive = tmp_path / "usb"
    drive.mkdir()
    monkeypatch.setenv("TBSCREEN_USB", str(drive))
    return drive
