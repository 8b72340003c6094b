"""The commands that look after a station, with a month's slides and with ten times that.

python -m benchmarks.upkeep [SLIDES]

The slides are made up: 53 fields and 10 candidates each, reviewed and released. One in a hundred
has kept its fields. The update's kit holds tbscreen alone, without its libraries.
"""

import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx

from benchmarks.timing import timed
from tbscreen.simulate.optics import Optics
from tbscreen.simulate.render import render
from tbscreen.simulate.smear import Smear
from tbscreen.station.backup import recovery_code
from tbscreen.station.pictures import keep_field
from tbscreen.station.update import apply_update
from tests.deploy.test_update import old_installation, package_files, write_kit
from tests.kiosk import rig
from tests.station.desk import Desk


def filled(folder, slides):
    home, frame = rig.staffed_home(folder), render(Smear(1), Optics()).frame
    with home.open_store() as store, store.transaction():
        desk = Desk(store)
        batch = desk.batch()
        for number in range(slides):
            scan = desk.scan(desk.specimen(batch=batch), 10, fields=53)
            desk.review(scan, confirmed=range(10))
            desk.release(scan)
            if number % 100 == 0:
                keep_field(home, scan.name, 1, frame)
    return home


def kiosk_s(home):
    """From the command to its first page."""
    started = time.perf_counter()
    command = [sys.executable, "-m", "tbscreen", "kiosk", "--port", "0", "--data", home.folder]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as kiosk:
        address = next(word for word in kiosk.stdout.readline().split() if "://" in word)
        httpx.get(f"{address}sign-in", trust_env=False).raise_for_status()
        seconds = time.perf_counter() - started
        kiosk.send_signal(signal.SIGTERM)
    return seconds


def update_s(home, folder):
    installation = old_installation(folder)
    os.environ["TBSCREEN_USB"] = str(write_kit(folder / "kit", package_files()))
    started = time.perf_counter()
    apply_update(installation, home)
    return time.perf_counter() - started


def measure(folder, slides):
    home, seconds = filled(folder / "station", slides), {}
    print(f"{slides:,} slides, {home.store_path.stat().st_size / 1e6:.0f} MB")

    def command(name, *arguments, data=home.folder):
        seconds[name] = timed(f"  {name}", "tbscreen", name, *arguments, "--data", data)

    command("results")
    command("verify")
    command("doctor", "--camera", "sim")
    command("fields", folder / "fields")
    command("reset-pin", "Supervisor", "--pin", "5190")
    command("backup", folder)
    code = recovery_code(home)
    command("restore", *folder.glob("*.backup"), "--code", code, data=folder / "new")
    seconds |= {"kiosk": kiosk_s(home), "update": update_s(home, folder)}
    for name in ("kiosk", "update"):
        print(f"  {name:<50}{seconds[name]:>7.2f} s")
    return seconds


def main(slides=500):
    runs = []
    for size in (slides, 10 * slides):
        with tempfile.TemporaryDirectory() as folder:
            runs.append(measure(Path(folder), size))
    ratios = ", ".join(f"{name} {runs[1][name] / runs[0][name]:.1f}" for name in runs[0])
    print(f"Ten times the slides takes this many times as long (target: at most 10): {ratios}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
