"""Stopping an activity at seeded points. It runs as a program, with stopper.c preloaded.

Usage: python -m tests.faults.trials kill|cut FOLDER ACTIVITY:TRIALS...
Prints one JSON line for each trial.
"""

import ctypes
import json
import os
import random
import shutil
import signal
import sys
import traceback
from pathlib import Path

from tbscreen.cli.main import main as tbscreen
from tbscreen.station.home import Home
from tests.faults import cards
from tests.faults.activities import ACTIVITIES, is_kept
from tests.support import run


def counter(name):
    return ctypes.c_long.in_dll(ctypes.CDLL(None), name)


def work_until(stop_at, activity, home, elsewhere):
    """The promises made before the stop, and the count of calls if the work got to its end."""
    reading, writing = os.pipe()
    if (child := os.fork()) == 0:
        try:
            counter("calls").value, counter("stop_at").value = 0, stop_at
            for promise in activity.work(home, elsewhere):
                os.write(writing, f"{json.dumps(promise)}\n".encode())
            os.write(writing, f"{counter('calls').value + 1}\n".encode())
            os.kill(os.getpid(), signal.SIGKILL)
        except BaseException:
            traceback.print_exc()
        os._exit(1)
    os.close(writing)
    with os.fdopen(reading) as pipe:
        said = [json.loads(line) for line in pipe]
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL
    calls = said.pop() if said and isinstance(said[-1], int) else None
    return said, calls


def fault_after(activity, home, elsewhere, promises):
    try:
        activity.start_up(home)
        if lost := [promise for promise in promises if not is_kept(home, *promise)]:
            return f"lost {lost}"
        if (verified := run(tbscreen, "verify", "--data", home.folder)).exit_code:
            return verified.output
        activity.carry_on(home, elsewhere)
    except Exception:
        return traceback.format_exc()
    return None


class Bench:
    def __init__(self, folder, activity):
        self.folder, self.activity = folder, activity
        (folder / "start" / "elsewhere").mkdir(parents=True)
        start = Home(folder / "start" / "station"), folder / "start" / "elsewhere"
        self.promises = list(activity.prepare(*start))
        self.elsewhere = folder / "trial" / "elsewhere"

    def fresh(self):
        shutil.rmtree(self.folder / "trial", ignore_errors=True)
        shutil.copytree(self.folder / "start", self.folder / "trial")
        return Home(self.folder / "trial" / "station")

    def calls(self):
        return work_until(-1, self.activity, self.fresh(), self.elsewhere)[1]

    def kill(self, stop_at):
        home = self.fresh()
        promises, calls = work_until(stop_at, self.activity, home, self.elsewhere)
        return calls, fault_after(self.activity, home, self.elsewhere, self.promises + promises)

    def cut(self, stop_at):
        image = cards.blank_card(self.folder / "card.img")
        with cards.mounted(image) as card:
            shutil.copytree(self.fresh().folder, card / "station")
        with cards.mounted(image) as card:
            home = Home(card / "station")
            promises, calls = work_until(stop_at, self.activity, home, self.elsewhere)
            copy = cards.cut_power(image, self.folder / "cut.img")
        with cards.mounted(copy) as card:
            home = Home(card / "station")
            return calls, fault_after(self.activity, home, self.elsewhere, self.promises + promises)


def main(way, folder, *orders):
    for order in orders:
        name, trials = order.split(":")
        bench = Bench(Path(folder) / name, ACTIVITIES[name]())
        calls, chance = bench.calls(), random.Random(f"{way} {order}")
        for trial in range(int(trials)):
            # One point in each equal stretch, so that few trials still span the work.
            stop_at = 1 + int((trial + chance.random()) * calls / int(trials))
            finished, fault = getattr(bench, way)(stop_at)
            line = {"activity": name, "call": stop_at, "of": calls, "fault": fault}
            print(json.dumps({**line, "interrupted": finished is None}), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
