"""How long each kiosk page takes, with a usual register and ten times that.

python -m benchmarks.kiosk [SPECIMENS]

The register is made up: specimens over five years, the newest 200 scanned, and an X-ray for one in
ten. Each figure is the time from asking over loopback HTTP to having the whole page; a browser's
drawing is not in it. The live view is in benchmarks.scanning.
"""

import os
import random
import re
import sys
import tempfile
import time
from contextlib import contextmanager
from dataclasses import replace
from datetime import timedelta
from functools import partial
from itertools import product
from pathlib import Path

import flask
import httpx
import msgspec
import numpy as np

from tbscreen.bundle.trust import BUILTIN_FOLDER
from tbscreen.core.clinic_records import Release, Specimen
from tbscreen.core.grading import Grade
from tbscreen.core.records import digest
from tbscreen.core.xray_records import XrayRelease, XrayResult
from tbscreen.kiosk.pages import system
from tbscreen.reports.periods import Period
from tbscreen.simulate.optics import Optics
from tbscreen.simulate.render import render
from tbscreen.simulate.smear import Smear
from tbscreen.station import clock
from tbscreen.station.home import Home
from tbscreen.station.installation import Installation
from tbscreen.station.kit import EDITION, Edition
from tbscreen.station.pictures import keep_picture
from tbscreen.station.review import decision_for
from tbscreen.station.totals import count_new_records
from tbscreen.store import films
from tbscreen.store.patients import Patient, save_patient
from tests.kiosk import rig
from tests.station.desk import SCALE, Desk, rod
from tests.xray.films import dicom, drawn_chest, encoded, lenient_bundle, twelve_bit

TARGET_MS = 100
DAYS = 5 * 365
SCANNED = 200
REQUESTS = 20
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


def add_films(home, store, patients, drive):
    """Gives their names. The drive holds one file for each hundred."""
    home.installed("xray").add(*lenient_bundle())
    picture, names = encoded(drawn_chest(side=1024), "JPEG"), []
    for patient in patients[::5]:
        names.append(film := f"X{patient.code}")
        store.append(film, XrayResult(film, patient.code, "xray", "0" * 64, 50, 70, True))
        films.index_film(store, film, patient.code, film, blind=False, waiting=True)
        store.append(film, XrayRelease(film, 1, True, "Technician"))
    for film in names[-REQUESTS:]:
        films.keep_pictures(store, film, picture, picture)
    content = dicom(twelve_bit(drawn_chest(side=1024)), PatientName="Made^Up")
    for number in range(len(names) // 100 + 1):
        (drive / f"IM{number}").write_bytes(content)
    return names[-REQUESTS:]


def addresses(patients, specimens, scans, heavy, unfinished, xrays, drive, rng):
    """For each page, a function that gives another of its addresses."""

    def each(pattern, things):
        return lambda: pattern.format(rng.choice(things))

    def search(typed):
        return lambda: f"/patients/matches?q={typed(rng.choice(patients))}"

    fixed = ["/", "/more", "/status", "/sign-in", "/patients", "/specimens", "/batches"]
    fixed += ["/batches/new", "/register", "/export", "/backup", "/models", "/settings", "/date"]
    fixed += ["/users", "/users/new", "/users/2", "/users/pin", "/patients/new", "/specimens/begin"]
    fixed += ["/xray", "/xray?all", "/xray/new", "/sync", "/sync/state", "/sync/enrol"]
    fixed += ["/sync/feedback", "/backup/code", "/backup/restore", "/doctor", "/microscope/"]
    fixed += ["/awake"]
    fixed += ["/system/power", "/system/update"]
    crop = digest(rod(0))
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
        "a candidate's crop": each("/review/crop/{}", [crop]),
        "a closer look": each("/review/{0.name}/surroundings/0", [heavy]),
        "scan": each("/scan/{0.name}", [unfinished]),
        "scan, paused": each("/scan/{0.name}/state", [unfinished]),
        "edit a patient": each("/patients/{0.code}/edit", patients),
        "edit a specimen": each("/specimens/{0.specimen}/edit", specimens),
        "reject": each("/specimens/{0.specimen}/reject", specimens),
        "a model's key": each("/models/key?file={}", [BUILTIN_FOLDER / "auramine.zip"]),
        **{
            f"film{part}": each(f"/xray/film/{{}}{part}", xrays)
            for part in ("", "/large", "/plain.jpg", "/reason", "/slip")
        },
        "choose a film": each("/xray/new/{0.code}", patients),
        "job: check a film": each(f"/xray/new/{{0.code}}/check?file={drive}/IM0", patients),
        "job: a quarter's register": each(
            "/export/register.csv?period={}", [Period.quarter_of(clock.now()).shifted(-1)]
        ),
    }


def times_ms(ask, requests):
    """The median and 95th percentile by the wall clock, and the median CPU time of both ends."""
    ask().raise_for_status()  # the first compiles the template
    times = []
    for _ in range(requests):
        started = np.array([time.perf_counter(), time.process_time()])
        ask().raise_for_status()
        times.append(1000 * ([time.perf_counter(), time.process_time()] - started))
    (median, cpu), (p95, _) = np.percentile(times, [50, 95], axis=0)
    return median, p95, cpu


@contextmanager
def screen_of(home, visited):
    with (
        rig.running_app(home) as app,
        rig.served(app) as address,
        httpx.Client(base_url=address, follow_redirects=True, trust_env=False) as screen,
    ):
        for rule in app.url_map.iter_rules():
            if "GET" in rule.methods:
                visited.setdefault(rule.endpoint, False)
        app.teardown_request(lambda _: visited.update({flask.request.endpoint: True}))
        yield screen


def pretend_installed(folder):
    (folder / EDITION).write_bytes(msgspec.json.encode(Edition("0", "20270101-000000")))
    system.INSTALLATION = Installation(folder, folder, folder)


def measure(count, folder, visited):
    rng, home, drive = random.Random(1), rig.staffed_home(folder / "station"), folder / "usb"
    drive.mkdir()
    os.environ["TBSCREEN_USB"] = str(drive)
    pretend_installed(folder)
    with home.open_store() as store, store.transaction():
        patients, specimens = fill(store, count, rng)
        xrays, desk = add_films(home, store, patients, drive), Desk(store)
        scans = [desk.scan(one.specimen, 30, fields=53) for one in specimens[-SCANNED:-2]]
        unfinished = desk.scan(specimens[-2].specimen, 30, fields=53, finished=False)
        heavy = desk.scan(specimens[-1].specimen, 5000, fields=53)
        while count_new_records(store):
            pass
    keep_picture(home, heavy.name, 1, render(Smear(1), Optics()).frame)
    print(f"{count:,} specimens, {home.store_path.stat().st_size / 1e6:.0f} MB", flush=True)
    with screen_of(Home(folder / "new"), visited) as screen:
        steps = [f"/set-up{step}" for step in ("", "/site", "/date", "/supervisor")]
        times = {url: times_ms(partial(screen.get, url), REQUESTS) for url in steps}
    with screen_of(home, visited) as screen:
        csrf = re.search(r'name="csrf" content="(.*?)"', screen.get("/").text)[1]
        screen.headers["X-CSRF-Token"] = csrf
        pages = addresses(patients, specimens, scans, heavy, unfinished, xrays, drive, rng)
        waiting = iter(specimens[-SCANNED:])
        signed = {"grade": "1+", "scale": SCALE, "version": 1, "why": "Checked by eye"}
        asks = {
            "signing in": lambda: screen.post("/sign-in/1", data={"pin": rig.PINS["supervisor"]}),
            **{name: lambda url=url: screen.get(url()) for name, url in pages.items()},
            "a tap in review": lambda: screen.post(
                f"/review/{rng.choice(scans).name}/verdict", data={"0": "bacillus"}
            ),
            "releasing, and the next page": lambda: screen.post(
                f"/specimens/{next(waiting).specimen}/by-eye", data=signed
            ),
        }
        for name, ask in asks.items():
            times[name] = times_ms(ask, 3 if name.startswith("job") else REQUESTS)
        parts = {
            "camera": "imx477",
            "stage": "hand",
            "light": "manual",
            "exposure_ms": 40,
            "gain": 2,
        }
        screen.post("/microscope/", data=parts)
        for url in ("/microscope/pixel-size", "/microscope/state"):
            times[url] = times_ms(partial(screen.get, url), REQUESTS)
    return times


def main(count=4_000):
    visited, runs = {"static": True}, []
    for size in (count, 10 * count):
        with tempfile.TemporaryDirectory() as folder:
            runs.append(measure(size, Path(folder), visited))
    usual, large = runs
    print(f"{'ms: median, p95, CPU':30}{'usual':>21}{'ten times':>21}{'CPU ratio':>11}")
    for name in usual:
        figures = "".join(f"{figure:7.1f}" for figure in (*usual[name], *large[name]))
        print(f"{name:30}{figures}{large[name][2] / usual[name][2]:11.1f}")
    worst = max(run[name][1] for run in runs for name in run if not name.startswith("job"))
    print(f"Slowest 95th percentile but for jobs: {worst:.0f} ms (target: under {TARGET_MS})")
    if missed := [endpoint for endpoint, seen in visited.items() if not seen]:
        sys.exit(f"Not timed: {', '.join(missed)}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
