"""Live scanning on the simulated microscope: preview rate, memory, and counting by hand.

python -m benchmarks.scanning [--slides 30] [--fields 3] [--hand-scans 1]
"""

import re
import resource
import statistics
import tempfile
import time
from functools import partial
from itertools import cycle, islice, pairwise
from pathlib import Path

import click
import httpx
import numpy as np

import tbscreen
from benchmarks.hand_scan import AllSeeing, Hand, scan_by_hand, truth, wandering
from benchmarks.yardstick import cpu_ms
from tbscreen.devices.camera import preview_of
from tbscreen.devices.simulated import SimulatedMicroscope
from tbscreen.simulate.optics import Optics
from tbscreen.simulate.render import render
from tbscreen.simulate.smear import Smear
from tbscreen.station.home import Home
from tbscreen.vision.overlap_coverage import Coverage
from tbscreen.vision.overlap_specks import specks_of
from tbscreen.vision.overlap_tracking import Tracker
from tests.kiosk import rig
from tests.station.desk import Desk


class Screen:
    """Asks for what the scan page asks for, over HTTP."""

    def __init__(self, client):
        self.client = client
        page = client.get("/sign-in").text
        client.headers["X-CSRF-Token"] = re.search(r'name="csrf" content="(.*?)"', page)[1]
        client.post("/sign-in/1", data={"pin": rig.PINS["supervisor"]}).raise_for_status()

    def scan(self, specimen, fields=0):
        """When each frame arrived, and the last state. With `fields`, finish after that many."""
        address = str(self.client.post(f"/scan/of/{specimen}").raise_for_status().url)
        arrivals, after = [], -1
        while True:
            state = self.client.get(f"{address}/state", params={"after": after}).json()
            if state["complete"] or 0 < fields <= state["taken"]:
                self.client.post(f"{address}/finish").raise_for_status()
                return arrivals, state
            if state["mode"] != "sweep":
                raise click.ClickException(state["hint"][1])
            if "picture" in state:
                arrivals.append(time.perf_counter())
                after = state["number"]


def resident_mb():
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    return pages * resource.getpagesize() / 1e6


def measure_preview(screen, specimen):
    before = time.process_time()
    arrivals, state = screen.scan(specimen)
    field_ms = (time.process_time() - before) / state["taken"] * 1e3
    seconds = arrivals[-1] - arrivals[0]
    gaps = [later - earlier for earlier, later in pairwise(arrivals)]
    slow_ms = statistics.quantiles(gaps, n=100)[-1] * 1e3
    print(
        f"Whole slide: {state['verdict'][1]}, {state['area']} mm² in {seconds:.0f} s "
        "(target: under 60 s)"
    )
    print(
        f"Preview during analysis: {len(gaps) / seconds:.1f} of the camera's 20 frames a second "
        f"(target: 15 or more); 99% of gaps under {slow_ms:.0f} ms"
    )
    print(f"Processor time per field, with its previews and the simulator: {field_ms:.0f} ms")


def measure_memory(screen, specimens, fields):
    SimulatedMicroscope.paced = False
    after_each = []
    for specimen in specimens:
        screen.scan(specimen, fields)
        after_each.append(resident_mb())
    fifth = max(1, len(after_each) // 5)
    fifths = (after_each[at : at + fifth] for at in range(0, len(after_each), fifth))
    medians = ", ".join(f"{statistics.median(part):.0f}" for part in fifths)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
    print(f"Memory over {len(specimens)} slides of {fields or 'all their'} fields, in fifths:")
    print(f"  {medians} MB (target: flat); peak {peak:.0f} MB (target: under 400 MB)")


def measure_long_scans():
    """The worst case: none of the counted views can be placed relative to another."""
    optics, views, rng = Optics(1296, 972), [], np.random.default_rng(0)
    for place in range(11):
        tracker = Tracker()
        for shot in range(2):
            frame = render(Smear(3), optics, 400 * place, shot=shot).frame
            view = tracker.follow(preview_of(frame))
        views.append((view, specks_of(frame)))
    *counted, new = views
    for count in (50, 100, 500, 2000):
        coverage = Coverage()
        # Restoring adds each both ways round. Shuffled rows make them unlike one another.
        for view, specks in islice(cycle(counted), count // 2):
            texture = rng.permutation(view.texture)
            coverage.restore(texture, specks, np.ones(texture.shape, bool))
        spent = cpu_ms(partial(coverage.unseen, *new), 3)
        print(f"Finding a view's new part among {count} counted views: {spent:.0f} ms")
    print("  (target: no growth from 100 on)")


def measure_hand_scans(home, count):
    optics, detector = Optics(2028, 1520), tbscreen.load_detector(um_per_px=0.25)
    print("Hand scans, counted over true (target: 0.95 to 1.05 on ordinary smears):")
    cases = [("ordinary", Smear(seed, 25), (0.6, 0.95)) for seed in range(101, 101 + count)]
    cases.append(("ordinary, with gaps", Smear(100, 25), (0.8, 1.3)))
    cases.append(("specks only", Smear(100, 25, cells=0), (0.6, 0.95)))
    for name, smear, strides in cases:
        hand = Hand(smear, optics, wandering(smear.seed, optics, 3, 7, strides), smear.seed)
        evidence = scan_by_hand(home, hand, AllSeeing(detector, hand))
        area_mm2, bacilli = truth(hand)
        print(
            f"  {name:<20} area {evidence.area_mm2 / area_mm2:.3f}, "
            f"bacilli {evidence.bacilli / bacilli:.3f} ({evidence.bacilli} of {bacilli})"
        )


@click.command()
@click.option("--slides", default=30, help="Slides for the memory test.")
@click.option("--fields", default=3, help="Fields of each; 0 reads each to its end.")
@click.option("--hand-scans", default=1)
def main(slides, fields, hand_scans):
    with tempfile.TemporaryDirectory() as folder:
        home = rig.staffed_home(Path(folder) / "station")
        with home.open_store() as store:
            first, *others = [Desk(store).specimen() for _ in range(slides + 1)]
        with (
            rig.running_app(home) as app,
            rig.served(app) as address,
            httpx.Client(base_url=address, follow_redirects=True, trust_env=False) as client,
        ):
            screen = Screen(client)
            measure_preview(screen, first)
            measure_memory(screen, others, fields)
        measure_long_scans()
        measure_hand_scans(Home(Path(folder) / "by-hand"), hand_scans)


if __name__ == "__main__":
    main()
