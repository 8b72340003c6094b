"""How long the kiosk takes to answer with a large register. Run: python -m benchmarks.kiosk [N]

The register is made up: N specimens over five years, with the newest 200 scanned. Each figure is
the time from asking over loopback HTTP to having the whole page; a browser's drawing is not in it.
"""

import random
import re
import sys
import tempfile
import time
from dataclasses import replace
from datetime import timedelta
from itertools import product
from pathlib import Path

import httpx
import numpy as np

from tbscreen.core.clinic_records import Release, Specimen
from tbscreen.core.grading import Grade
from tbscreen.reports.periods import Period
from tbscreen.station import clock
from tbscreen.station.backup import back_up
from tbscreen.station.exports import csv_of
from tbscreen.station.restoring import restore
from tbscreen.station.review import decision_for
from tbscreen.station.totals import count_new_records
from tbscreen.store.patients import Patient, save_patient
from tests.kiosk import rig
from tests.station.desk import SCALE, Desk

TARGET_MS = 100
DAYS = 5 * 365
SCANNED = 200
REQUESTS = 40
SYLLABLES = ["".join(pair) for pair in product("bdfgkmnst", "aeiou")]


def made_up_name(rng):
    # A few names are very common, as in any district.
    def word():
        return "".join(SYLLABLES[int(rng.random() ** 3 * len(SYLLABLES))] for _ in range(3))

    return " ".join(word().title() for _ in range(rng.choice([2, 2, 3])))


def fill(store, count, rng):
    """Gives the patients and the specimens."""
    desk, now, patients, specimens = Desk(store), clock.now(), [], []
    batches, serials = {}, {}
    for number in range(count):
        at = now - timedelta(days=DAYS * (count - number) / count)
        if at.date() not in batches:
            batches[at.date()] = desk.batch(at=at)
        if number % 2:
            first = specimens[-1]
            specimen = replace(first, specimen=f"{first.specimen[:-1]}2", slot=2)
        else:
            card, phone = f"C-{number:07}", f"07{rng.randrange(10**8):08}"
            patient = Patient(f"{number:016x}", made_up_name(rng), "female", 1990, card, "", phone)
            save_patient(store, patient)
            patients.append(patient)
            serial = serials[at.year] = serials.get(at.year, 0) + 1
            place = f"{at.year}-{serial:04}-1", at.year, serial, 1
            specimen = Specimen(
                *place, patient.code, at.isoformat(), "diagnosis", "T", batch=batches[at.date()]
            )
        specimens.append(specimen)
        store.append(specimen.specimen, specimen, at=at)
        if number < count - SCANNED:
            grade = Grade.ONE_PLUS if rng.random() < 0.1 else Grade.NEGATIVE
            result = decision_for(grade), grade, SCALE, "auramine", "Technician"
            store.append(specimen.specimen, Release(specimen.specimen, 1, *result), at=at)
    return patients, specimens


def addresses(patients, specimens, scans, heavy, rng):
    """For each page, a function that gives another of its addresses."""

    def each(pattern, things):
        return lambda: pattern.format(rng.choice(things))

    def search(typed):
        return lambda: f"/patients/matches?q={typed(rng.choice(patients))}"

    fixed = ["/", "/more", "/status", "/sign-in", "/patients", "/specimens", "/batches"]
    fixed += ["/batches/new", "/register", "/export", "/backup", "/models", "/settings", "/date"]
    fixed += ["/users", "/xray", "/sync"]
    return {
        **{url: each(url, [None]) for url in fixed},
        "search, one letter": search(lambda patient: patient.name[0]),
        "search, two initials": search(lambda one: " ".join(w[0] for w in one.name.split()[:2])),
        "search, whole name": search(lambda patient: patient.name),
        "search, no match": search(lambda patient: f"{patient.name[:2]} 07 c q"),
        "search, card": search(lambda patient: patient.clinic_number),
        "barcode": each("/patients/go?q={0.clinic_number}", patients),
        "patient": each("/patients/{0.code}", patients),
        "new specimen": each("/specimens/new/{0.code}", patients),
        "specimen": each("/specimens/{0.specimen}", specimens[-2 * SCANNED :]),
        "by eye": each("/specimens/{0.specimen}/by-eye", specimens),
        "slip": each("/specimens/{0.specimen}/slip", specimens),
        "batch": each("/batches/{0.batch}", specimens),
        "older register": each("/register/before/{0.year}/{0.serial}", specimens),
        "quarterly report": each(
            "/report?period={}", Period.quarter_of(clock.now()).with_earlier(20)
        ),
        "review": each("/review/{0.name}", scans),
        "release": each("/release/{0.name}", scans),
        "review, 5,000 candidates": each("/review/{0.name}", [heavy]),
    }


def times_ms(ask):
    """Each request's time by the wall clock, and its CPU time with the client's included."""
    times = []
    for _ in range(REQUESTS):
        started = np.array([time.perf_counter(), time.process_time()])
        ask().raise_for_status()
        times.append(1000 * ([time.perf_counter(), time.process_time()] - started))
    return times


def time_large_jobs(home, folder):
    """Jobs that are not pages, and so have no target."""

    def timed(name, job):
        started = time.perf_counter()
        outcome = job()
        print(f"{name}: {time.perf_counter() - started:.2f} s")
        return outcome

    last_quarter = Period.quarter_of(clock.now()).shifted(-1)
    with home.open_store() as store:
        timed("A quarter's register as CSV", lambda: csv_of(store, last_quarter, "register"))
    backup = timed("Backup", lambda: back_up(home, folder))
    timed("Restore, with every record verified", lambda: restore(home, backup))


def main(count=100_000):
    rng = random.Random(1)
    with tempfile.TemporaryDirectory() as folder:
        home = rig.staffed_home(Path(folder))
        with home.open_store() as store, store.transaction():
            patients, specimens = fill(store, count, rng)
            desk = Desk(store)
            scans = [desk.scan(one.specimen, 30, fields=53) for one in specimens[-SCANNED:-1]]
            heavy = desk.scan(specimens[-1].specimen, 5000, fields=53)
            while count_new_records(store):
                pass
        print(f"{count:,} specimens, {home.store_path.stat().st_size / 1e6:.0f} MB")
        with (
            rig.running_app(home) as app,
            rig.served(app) as address,
            httpx.Client(base_url=address, follow_redirects=True, trust_env=False) as screen,
        ):
            csrf = re.search(r'name="csrf" content="(.*?)"', screen.get("/").text)[1]
            screen.headers["X-CSRF-Token"] = csrf
            screen.post("/sign-in/1", data={"pin": rig.PINS["supervisor"]}).raise_for_status()
            asks = {
                name: lambda url=url: screen.get(url())
                for name, url in addresses(patients, specimens, scans, heavy, rng).items()
            }
            asks["a tap in review"] = lambda: screen.post(
                f"/review/{rng.choice(scans).name}/verdict", data={"0": "bacillus"}
            )
            waiting = iter(specimens[-SCANNED:])
            signed = {"grade": "1+", "scale": SCALE, "version": 1, "why": "Checked by eye"}
            asks["releasing, and the next page"] = lambda: screen.post(
                f"/specimens/{next(waiting).specimen}/by-eye", data=signed
            )
            print(f"{'':30}{'median':>8}{'p95 ms':>8}{'CPU p95':>9}")
            worst = 0
            for name, ask in asks.items():
                (median, _), (p95, cpu) = np.percentile(times_ms(ask), [50, 95], axis=0)
                worst = max(worst, p95)
                print(f"{name:30}{median:8.1f}{p95:8.1f}{cpu:9.1f}")
        time_large_jobs(home, Path(folder))
    print(f"Slowest 95th percentile: {worst:.0f} ms (target: under {TARGET_MS})")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
