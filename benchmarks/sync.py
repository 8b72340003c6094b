"""What a station's sync costs in bytes, counted on the socket in both directions, and in time.

Slides are simulated, then screened, reviewed and released as at the kiosk. The lab is a real
`tbscreen-lab serve` on 127.0.0.1. TCP and IP headers are not counted.
"""

import random
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import click
import msgspec

import tbscreen
from tbscreen.simulate.optics import Optics
from tbscreen.simulate.render import render
from tbscreen.simulate.smear import Smear
from tbscreen.station import syncing
from tbscreen.station.screening import Screening
from tbscreen.sync.backlog import backlog_of
from tbscreen.sync.outbox import Outbox
from tbscreen_lab.database import open_database
from tbscreen_lab.sync.enrolment import invite
from tests.station.desk import Desk
from tests.sync.network import PROGRAMS, Authority, Relay, lab_process
from tests.sync.rig import Lab, add_slide

OPTICS = Optics(width=1296, height=972)
SLIDES = 30
REVIEWED = 48  # enough to fill the machine's gallery and the reviewer's


def read_a_day(station, bacilli_per_mm2, seed):
    desk, detector = Desk(station.store), tbscreen.load_detector(um_per_px=OPTICS.um_per_px)
    batch = desk.batch()
    for number, density in enumerate(bacilli_per_mm2):
        screening = Screening.start(station.store, detector, desk.specimen(batch=batch))
        screening.add_frame(render(Smear(seed + number, density), OPTICS, 0, 0).frame, "field")
        scan = screening.finish()
        desk.review(scan, confirmed=range(min(REVIEWED, scan.result.evidence.bacilli)))
        desk.release(scan, reason="One field read")


@contextmanager
def pictures_held_back():
    pieces, Outbox._pieces = Outbox._pieces, lambda *_: []
    yield
    Outbox._pieces = pieces


def sync_bytes(station, relay):
    before = relay.counts["bytes"]
    syncing.sync_over_link(station.home)
    return relay.counts["bytes"] - before


def seconds(action):
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def report(what, count, target):
    print(f"{what:<58}{count / 1000:>9.1f} KB  (target: under {target} KB)")


def measure_days(lab, relay, enrolled):
    days = {
        "a usual day (3 heavy positives, a few objects on the rest)": [1200] * 3 + [50] * 27,
        "the worst day (every slide fills both galleries)": [1200] * SLIDES,
    }
    for number, (title, densities) in enumerate(days.items()):
        station = enrolled(f"Day {number}")
        read_a_day(station, densities, seed=100 * number)
        with pictures_held_back():
            results = sync_bytes(station, relay)
        pictures = sync_bytes(station, relay)
        lab.assert_holds_exactly(f"Day {number}", station)
        print(f"{SLIDES} slides, {title}:")
        report("  results", results, 60)
        report("  with pictures", results + pictures, 1000)


def measure_large_store(lab, relay, station, records):
    chance = random.Random(0)
    with station.store.transaction():
        for serial in range(records // 4):
            add_slide(station.store, serial, chance=chance)
    print(f"With {records:,} records stored:")
    print(f"  counting them as waiting: {seconds(lambda: backlog_of(station.ledger)):.2f} s")
    print(f"  writing them for a USB stick: {seconds(station.export):.1f} s")
    print(f"  delivering them: {seconds(lambda: syncing.sync_over_link(station.home)):.1f} s")
    lab.assert_holds_exactly("Large", station)
    report("  a sync with nothing new", sync_bytes(station, relay), 2)
    command = [PROGRAMS / "tbscreen", "sync", "--data", station.home.folder]
    took = seconds(lambda: subprocess.run(command, check=True, capture_output=True))
    print(f"  the same by `tbscreen sync`, start-up included: {took:.2f} s")


def measure_tls(station, port, authority):
    with Relay(port, tls=authority.server()) as tls, Relay(tls.port) as outside:
        url, pem = f"https://127.0.0.1:{outside.port}", authority.path.read_text()
        secured = msgspec.structs.replace(station.ledger.enrolment(), url=url, authority=pem)
        station.ledger.write("enrolment", secured)
        count = sync_bytes(station, outside)
    print(f"  the same with a TLS handshake (one P-256 certificate): {count / 1000:.1f} KB")


@click.command()
@click.option("--records", default=100_000)
def main(records):
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        lab = Lab(open_database(folder / "lab.sqlite", create=True), folder)
        port = stack.enter_context(lab_process(str(folder / "lab.sqlite")))
        relay = stack.enter_context(Relay(port))

        def enrolled(name):
            station = lab.new_station()
            syncing.enrol(station.home, relay.url, lab.do(invite, name))
            return station

        measure_days(lab, relay, enrolled)
        measure_large_store(lab, relay, large := enrolled("Large"), records)
        measure_tls(large, port, Authority(folder / "authority"))


if __name__ == "__main__":
    main()
