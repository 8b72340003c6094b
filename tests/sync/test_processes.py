"""The real programs, over a link that drops and delays, with both sides killed on the way."""

import random
import subprocess
import time

from tbscreen.cli.main import main as tbscreen
from tbscreen_lab import tables
from tbscreen_lab.main import main as tbscreen_lab
from tests.support import json_lines, refusal, run
from tests.sync.network import PROGRAMS, Relay, lab_process
from tests.sync.rig import add_slide


def wait_for_more(relay, process, count):
    """Return in mid-transfer, once this many more bytes have passed."""
    goal, deadline = relay.counts["bytes"] + count, time.monotonic() + 120
    while relay.counts["bytes"] < goal and process.poll() is None:
        assert time.monotonic() < deadline
        time.sleep(0.002)


def test_real_processes_deliver_everything_once_over_a_bad_link(lab, database):
    station, chance = lab.new_station(), random.Random(3)
    for serial in range(1, 41):
        add_slide(station.store, serial, chance.randbytes(10_000), chance=chance)
    data, db = ("--data", station.home.folder), ("--db", database)
    workers = 2 if "://" in database else 1

    def start_sync():
        return subprocess.Popen([PROGRAMS / "tbscreen", "sync", *data], stderr=subprocess.DEVNULL)

    with Relay(0, drop_after=30_000, delay_s=0.005, seed=3) as relay:
        with lab_process(database, workers) as relay.target:
            (invited,) = json_lines(tbscreen_lab, "invite", "Gulu", *db)
            json_lines(tbscreen, "enrol", relay.url, invited["code"], *data)
            for _ in range(2):
                with start_sync() as killed:
                    wait_for_more(relay, killed, 40_000)
                    killed.kill()
            orphaned = start_sync()
            wait_for_more(relay, orphaned, 40_000)
        relay.down = True
        assert orphaned.wait(120) == 1
        assert 0 < len(lab.rows(tables.pictures)) < 40
        assert len(lab.rows(tables.records)) == 160

        with lab_process(database, workers) as relay.target:
            relay.down = False
            assert any(start_sync().wait(120) == 0 for _ in range(5))
            lab.assert_holds_exactly("Gulu", station)
            assert relay.counts["drops"] > 10
            assert run(tbscreen_lab, "revoke", "Gulu", *db).exit_code == 0
            assert "revoked" in refusal(tbscreen, "sync", *data)
