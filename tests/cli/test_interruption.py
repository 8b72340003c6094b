"""Long work, watched on a terminal and stopped with Ctrl-C."""

import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from tbscreen.cli.main import main
from tbscreen.simulate.optics import Optics
from tbscreen.simulate.render import render
from tbscreen.simulate.smear import Smear
from tbscreen.station.home import Home
from tbscreen.vision.images import read_frame
from tests.support import json_lines
from tests.xray.films import drawn_chest, encoded, lenient_bundle

COPIES = 3000


def interrupt(program, *arguments):
    """Press Ctrl-C once the progress bar has counted something."""
    terminal, its_end = os.openpty()
    process = subprocess.Popen(
        [Path(sys.executable).with_name(program), *arguments],
        stdout=subprocess.DEVNULL,
        stderr=its_end,
        env={**os.environ, "TERM": "xterm", "COLUMNS": "100"},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    os.close(its_end)
    shown = b""
    with os.fdopen(terminal, "rb", 0) as screen, suppress(OSError):  # Linux's end of a terminal
        while not re.search(rb"[ m][1-9]\d*/%d" % COPIES, shown) and (more := screen.read(4096)):
            shown += more
        process.send_signal(signal.SIGINT)
        while more := screen.read(4096):
            shown += more
    assert process.wait() == 130, shown
    assert b"Traceback" not in shown
    assert shown.rfind(b"\x1b[?25h") > shown.rfind(b"\x1b[?25l")  # the cursor is back
    assert shown.endswith(b"Stopped. Everything stored so far is kept.\r\n")


def fill(folder, content, count=COPIES):
    folder.mkdir(parents=True)
    (folder / "0.png").write_bytes(content)
    for number in range(1, count):
        (folder / f"{number}.png").hardlink_to(folder / "0.png")
    return folder


@pytest.fixture(scope="module")
def slide(tmp_path_factory):
    frame = render(Smear(1), Optics(1296, 972)).frame
    return fill(tmp_path_factory.mktemp("slide") / "fields", encoded(frame))


@pytest.fixture(scope="module")
def films(tmp_path_factory):
    folder = tmp_path_factory.mktemp("films")
    for kind in ("normal", "tb"):
        fill(folder / kind, encoded(drawn_chest(shadow=kind == "tb")), COPIES // 2)
    return folder


def test_detect_stops(slide):
    interrupt("tbscreen", "detect", slide)


def test_a_stopped_screening_is_whole_and_inconclusive(slide, tmp_path):
    interrupt("tbscreen", "screen", slide, "--specimen", "1", "--data", tmp_path)
    (line,) = json_lines(main, "results", "--data", tmp_path)
    assert (line["decision"], line["finished"], line["fields_used"]) == ("inconclusive", False, 1)
    assert json_lines(main, "verify", "--data", tmp_path)[0]["whole"]


def test_stopped_triage_leaves_only_whole_heat_maps(films, tmp_path):
    Home(tmp_path).installed("xray").add(*lenient_bundle())
    interrupt("tbscreen", "xray", films, "--heat-maps", tmp_path / "maps", "--data", tmp_path)
    assert {(path.suffix, read_frame(path).ndim) for path in (tmp_path / "maps").iterdir()} == {
        (".jpg", 3)
    }


def test_a_stopped_simulation_leaves_only_whole_fields(tmp_path):
    interrupt("tbscreen-export", "simulate", tmp_path, "--fields", str(COPIES))
    assert {read_frame(path).shape for path in tmp_path.glob("*.png*")} == {(1944, 2592)}


@pytest.mark.parametrize("job", [("threshold", "--sensitivity", "0.9"), ("train",)])
def test_stopped_evaluation_or_training_writes_no_bundle(films, tmp_path, job):
    if job == ("train",):
        pytest.importorskip("torch")
    interrupt("tbscreen-export", "xray", *job, films, "--out", tmp_path / "site.zip")
    assert not list(tmp_path.glob("*.zip*"))
