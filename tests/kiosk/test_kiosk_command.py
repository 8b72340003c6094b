import os
import re
import socket
import subprocess
import sys
import time

import httpx

from tbscreen.cli.main import main
from tbscreen.kiosk.server import listen
from tests.support import refusal

_KIOSK = [sys.executable, "-c", "from tbscreen.cli.main import main; main()", "kiosk"]


def test_practice_prints_its_login_opens_a_browser_and_leaves_nothing_behind(tmp_path):
    (scratch := tmp_path / "tmp").mkdir()
    (browser := tmp_path / "browser").write_text(f'#!/bin/sh\necho "$1" > {tmp_path}/opened\n')
    browser.chmod(0o755)
    settings = os.environ | {"DISPLAY": ":99", "BROWSER": str(browser), "TMPDIR": str(scratch)}
    command = [*_KIOSK, "--camera", "sim", "--practice", "--port", "0", "--data", tmp_path / "real"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=settings) as kiosk:
        try:
            address = re.search(r"http://127\.0\.0\.1:\d+/", kiosk.stdout.readline())[0]
            pin = re.search(r"PIN (\d+)", kiosk.stdout.readline())[1]
            with httpx.Client(base_url=address, follow_redirects=True, trust_env=False) as screen:
                csrf = re.search(r'name="csrf" value="(.*?)"', screen.get("/").text)[1]
                assert (
                    "New specimen"
                    in screen.post("/sign-in/1", data={"csrf": csrf, "pin": pin}).text
                )
            for _ in range(200):
                if not (tmp_path / "opened").exists():
                    time.sleep(0.05)
        finally:
            kiosk.terminate()
    assert kiosk.returncode == 0
    assert (tmp_path / "opened").read_text().strip() == address
    assert not (tmp_path / "real").exists()
    assert list(scratch.glob("tbscreen*")) == []


def test_it_listens_on_loopback_only(app):
    server, _ = listen(app, 0)
    try:
        assert server.socket.getsockname()[0] == "127.0.0.1"
    finally:
        server.task_dispatcher.shutdown()
        server.close()


def test_a_port_in_use_or_an_unknown_camera_gets_one_line(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert "another port" in refusal(main, "kiosk", "--port", port, "--data", tmp_path)
    assert "camera" in refusal(main, "kiosk", "--camera", "webcam", "--data", tmp_path)
