"""A supervisor's and a reader's work in Chromium, against a served lab and a real station."""

from contextlib import contextmanager

import cv2
import numpy as np
import pytest

from tbscreen.bundle.trust import BUILTIN_FOLDER
from tbscreen.cli.main import main as station_program
from tbscreen.core.clinic_records import Release
from tbscreen.core.grading import Grade
from tbscreen.core.sequential import Decision
from tbscreen.station.home import Home
from tbscreen.store.gallery import GalleryItem, pack_gallery
from tbscreen_lab import transfers
from tbscreen_lab.app import create_app
from tbscreen_lab.database import open_database
from tbscreen_lab.tables import now
from tests.kiosk import rig
from tests.lab.supervision import PASSWORD, add_user, deliver
from tests.reports.clinic import SCALE, Clinic
from tests.support import json_lines


@pytest.fixture(scope="module")
def browser():
    with rig.chromium() as browser:
        yield browser


@pytest.fixture
def engine(tmp_path):
    engine = open_database(tmp_path / "lab.sqlite", create=True)
    add_user(engine, "amina")
    add_user(engine, "ben", "reader")
    yield engine
    engine.dispose()


@pytest.fixture
def visit(browser, engine):
    with rig.served(create_app(engine)) as address:

        @contextmanager
        def logged_in(name):
            with rig.touchscreen(browser, address, (1280, 800)) as page:
                page.goto("/")
                page.get_by_label("Name").fill(name)
                page.get_by_label("Password").fill(PASSWORD)
                press(page, "Log in")
                yield page

        yield logged_in


def press(page, name, role="button"):
    with page.expect_navigation():
        page.get_by_role(role, name=name, exact=True).click()


def download(page, name, folder, role="link"):
    with page.expect_download() as started:
        page.get_by_role(role, name=name).click()
    started.value.save_as(path := folder / started.value.suggested_filename)
    return path


def test_a_station_with_no_link_is_invited_heard_and_revoked(visit, tmp_path, monkeypatch):
    monkeypatch.setattr(transfers, "PIECE_BYTES", 400)
    stick, data = tmp_path / "stick", tmp_path / "station"
    with visit("amina") as page:
        page.get_by_label("New station's name").fill("Hill Clinic")
        press(page, "Invite")
        invitation = download(page, "Download the invitation file", stick)
        json_lines(station_program, "enrol", "--usb", invitation, "--data", data)
        with Home.at(data).open_store() as store:
            release = Release("S1", 1, Decision.POSITIVE, Grade.TWO_PLUS, SCALE, "auramine", "tech")
            store.append("S1", release)
        before = carry(stick, data)

        press(page, "USB and models", "link")
        page.get_by_label("Station's file").set_input_files(invitation)
        press(page, "Import")
        assert "not the right kind of file" in page.get_by_role("alert").inner_text()
        page.get_by_label("Station's file").set_input_files(list(stick.glob("*.tbrecords")))
        press(page, "Import")
        download(page, "Download the receipts", stick)
        assert before["waiting"] > carry(stick, data)["waiting"] == 0

        press(page, "Exports", "link")
        for _ in range(2):
            table = download(page, "Download Results", tmp_path, "button")
            assert "final,positive,2+" in table.read_text(encoding="utf-8")
        press(page, "Stations", "link")
        assert "by USB" in page.locator("tbody").inner_text()
        press(page, "Hill Clinic", "link")
        page.get_by_role("checkbox").check()
        press(page, "Revoke")
        assert page.locator("h1").inner_text() == "Hill Clinic Revoked"


def carry(stick, data):
    (line,) = json_lines(station_program, "sync", "--usb", stick, "--data", data)
    return line


def test_a_bundle_is_published(visit):
    with visit("amina") as page:
        press(page, "USB and models", "link")
        page.get_by_label("Signed bundle").set_input_files(BUILTIN_FOLDER / "auramine.zip")
        press(page, "Publish")
        assert page.locator("tbody td").all_inner_texts()[:3] == ["auramine", "Smears", "All"]


def test_a_recheck_is_drawn_read_and_fed_back_and_every_page_fits_a_phone(visit, engine):
    jpeg = cv2.imencode(".jpg", np.full((64, 64), 90, np.uint8))[1].tobytes()
    clinic = Clinic(now=now().isoformat())
    name = clinic.slide(
        1, "1+", gallery=pack_gallery([GalleryItem(n, 900, jpeg) for n in range(9)])
    )
    clinic.film("X1", 70, release=True, picture=jpeg)
    deliver(engine, "Hill Clinic", clinic)
    with visit("amina") as page, visit("ben") as reader:
        press(page, "Rechecking", "link")
        page.get_by_label("Station").select_option(label="Hill Clinic")
        page.get_by_label("Period").select_option(index=0)
        page.get_by_label("Slides").fill("20")
        press(page, "Draw a sample")

        reader.reload()
        press(reader, "Hill Clinic", "link")
        reader.get_by_label("2+").check()
        press(reader, "Save readings")
        assert "No slides await you" in reader.locator("main").inner_text()

        page.reload()
        page.get_by_label("Comment").fill("No errors.")
        press(page, "Send feedback")
        assert page.locator(".grid td.good").inner_text().split() == ["1", "ok"]

        press(page, name, "link")
        widths = page.locator(".gallery img").evaluate_all("all => all.map(x => x.naturalWidth)")
        assert widths == [64] * 9

        paths = page.locator("header nav a").evaluate_all("all => all.map(x => x.pathname)")
        page.set_viewport_size({"width": 360, "height": 700})
        for path in [*paths, "/stations/1", "/results/1", "/results/2", "/rechecks/1"]:
            assert page.goto(path).ok
            assert (path, page.evaluate("document.documentElement.scrollWidth")) == (path, 360)
