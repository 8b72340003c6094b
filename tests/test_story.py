"""One patient's way through all three programs, on simulated slides and a drawn film."""

import csv
import json
import re

import pytest

from tbscreen.cli.main import main as station
from tbscreen.reports.periods import Period
from tbscreen.simulate.folder import write_slide
from tbscreen.simulate.optics import Optics
from tbscreen.simulate.smear import Smear
from tbscreen.station import clock, release
from tbscreen.station.patients import keep_patient
from tbscreen.store.patients import Patient
from tbscreen_export.learning import adaptation
from tbscreen_export.main import main as workstation
from tbscreen_lab.app import create_app
from tbscreen_lab.database import open_database
from tbscreen_lab.main import main as lab
from tests.kiosk import rig
from tests.kiosk.day import SCAN_MS, Day
from tests.lab.supervision import Visitor, add_user, words
from tests.station.desk import Desk
from tests.support import json_lines, run
from tests.sync.network import lab_process
from tests.xray.films import dicom, drawn_chest, lenient_bundle, twelve_bit

NAME = "Simulated Patient"


def do(program, *arguments):
    result = run(program, *arguments)
    assert result.exit_code == 0, result.output


@pytest.fixture
def slides(tmp_path):
    for seed, (kind, rate) in enumerate([("positive", 300), ("negative", 0)] * 4):
        drawing = ("--fields", 2, "--bacilli-per-mm2", rate, "--seed", 700 + seed)
        do(workstation, "simulate", tmp_path / kind / str(seed), *drawing)
    return tmp_path / "positive", tmp_path / "negative"


def dirty_slides(folder):
    """Debris that the first bundle never saw, so that retraining has something to learn."""
    for seed, (kind, rate) in enumerate([("positive", 900), ("negative", 0)] * 3):
        smear = Smear(800 + seed, rate, splinters_per_mm2=700)
        sum(write_slide(folder / kind / str(seed), smear, Optics(width=1296, height=972), 2))
    return "--positive", folder / "positive", "--negative", folder / "negative"


def at_the_kiosk(day):
    rig.sign_in(day.page)
    day.go("Sync", ".chips")
    day.tap("Accept")
    with day.page.expect_navigation():
        day.touch(day.page.locator("dialog[open] .primary"))

    day.home()
    day.go("Chest X-ray")
    day.go(NAME)
    day.go("Release: refer for sputum")
    day.tap("Save and scan")
    day.page.wait_for_url("**/scan/*")
    day.go("Try a positive slide")

    day.page.wait_for_selector("#count", timeout=SCAN_MS)
    day.touch(day.page.locator(".candidate").last)
    day.touch(day.page.locator(".candidate").last)
    day.go("The rest are bacilli")
    day.go("Finish")
    day.go("Release")
    day.print_and_correct()


def recheck_blind(database):
    engine = open_database(str(database))
    app = create_app(engine)
    add_user(engine, "supervisor")
    add_user(engine, "reader", "reader")
    supervisor, reader = (Visitor(app).log_in(name) for name in ("supervisor", "reader"))
    supervisor.post("/rechecks", station=1, period=Period.quarter_of(clock.now()), size=1)
    sheet = reader.get("/readings/1")
    assert "positive" not in words(sheet).lower()
    reader.post("/readings/1", **{re.search(r'name="(slide-\d+)"', sheet.text)[1]: "1+"})
    supervisor.post("/rechecks/1/feedback", comment="Agreed on rereading.")
    engine.dispose()


def test_from_training_to_retraining(tmp_path, slides, monkeypatch):
    # The lab neither rechecks nor passes on simulated slides, so this camera stands for a real one.
    monkeypatch.setattr(release, "is_live", lambda camera: True)
    monkeypatch.setattr(adaptation, "_SIMULATED_FIELDS", 2)
    home, database = rig.staffed_home(tmp_path / "station"), tmp_path / "lab.sqlite"
    here, there = ("--data", home.folder), ("--db", database)
    (positive, negative), bundle = slides, tmp_path / "site.zip"

    training = (positive, "--negative", negative, "--stain", "auramine", "--out", bundle)
    (trained,) = json_lines(workstation, "train", *training)
    do(station, "trust", json_lines(workstation, "key")[0]["key"], *here)

    with lab_process(database) as port:
        (invitation,) = json_lines(lab, "invite", "Hill", *there)
        do(station, "enrol", f"http://127.0.0.1:{port}", invitation["code"], *here)
        do(lab, "publish", bundle, *there)
        do(station, "sync", *here)

        home.installed("xray").add(*lenient_bundle())
        with home.open_store() as store:
            Desk(store).batch()
            keep_patient(store, Patient("a", NAME, birth_year=1980, clinic_number="C-1"))
        film = tmp_path / "IM000001"
        film.write_bytes(dicom(twelve_bit(drawn_chest(side=512, shadow=True))))
        assert json_lines(station, "xray", film, "--patient", "C-1", *here)[0]["refer"]

        with (
            rig.running_app(home) as app,
            rig.served(app) as address,
            rig.chromium() as browser,
            rig.touchscreen(browser, address) as page,
        ):
            at_the_kiosk(Day(page))
        scan = json_lines(station, "results", *here)[-1]
        assert (scan["bundle_sha256"], scan["calibration"]) == (trained["bundle_sha256"], "site")

        do(station, "sync", *here)
        results = json_lines(lab, "results", *there)
        (smear,) = (line for line in results if line["specimen"] == scan["specimen"])
        assert (smear["decision"], smear["released"]) == ("positive", True)
        recheck_blind(database)
        do(station, "sync", *here)

    with rig.running_app(home) as app:
        client = app.test_client()
        client.sign_in()
        assert "Agreed on rereading." in client.words("/sync/feedback")
    do(station, "verify", *here)
    assert all(NAME.encode() not in file.read_bytes() for file in tmp_path.glob("lab.sqlite*"))

    do(lab, "export", "fhir", tmp_path / "fhir.json", *there)
    resources = [e["resource"] for e in json.loads((tmp_path / "fhir.json").read_text())["entry"]]
    reports = [one for one in resources if one["resourceType"] == "DiagnosticReport"]
    assert sorted(report["status"] for report in reports) == ["corrected", "final"]
    assert len({report["subject"]["reference"] for report in reports}) == 1

    crops = tmp_path / "crops"
    do(lab, "export", "crops", crops, *there)
    with (crops / "labels.csv").open(encoding="utf-8-sig") as file:
        labels = [row["label"] for row in csv.DictReader(file)]
    assert (labels.count("bacillus"), labels.count("other")) == (11, 1)
    known = (*dirty_slides(tmp_path / "dirty"), "--reviewed", crops)
    retraining = (*known, "--bundle", bundle, "--out", tmp_path / "next.zip")
    (adapted,) = json_lines(workstation, "adapt", *retraining)
    assert adapted["new"]["false_alarms"] < adapted["old"]["false_alarms"]
    do(station, "bundle", "install", tmp_path / "next.zip", *here)
    assert "12 reviewed" in json_lines(station, "bundle", "show", *here)[0]["model_card"]
