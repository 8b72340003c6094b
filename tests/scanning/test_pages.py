import re
from contextlib import contextmanager, suppress
from dataclasses import replace

import pytest
from playwright.sync_api import TimeoutError as BrowserTimeout
from playwright.sync_api import expect

from tbscreen.core import grading
from tbscreen.core.sequential import MADRID_CALIBRATION
from tbscreen.devices import microscope
from tbscreen.devices.errors import CameraError
from tbscreen.devices.profile import PROFILE_FILE, find_profile
from tbscreen.devices.simulated import SimulatedMicroscope
from tbscreen.simulate.optics import Optics
from tbscreen.simulate.smear import Smear
from tbscreen.store import scans
from tests.kiosk import rig
from tests.kiosk.day import Day
from tests.station.desk import Desk
from tests.support import ROOT
from tests.sync.rig import eventually

PARTS = {"camera": "imx477", "stage": "hand", "light": "manual", "exposure_ms": "40", "gain": "2"}
SLOW_MS = 60_000
COUNT_BEEPS = """
window.beeps = 0;
const start = OscillatorNode.prototype.start;
OscillatorNode.prototype.start = function (at) { window.beeps += 1; start.call(this, at); };
"""


@pytest.fixture(autouse=True)
def _small_frames_at_a_cameras_pace(monkeypatch):
    monkeypatch.setattr(SimulatedMicroscope, "paced", True)
    monkeypatch.setattr(microscope, "Optics", lambda um_per_px: Optics(1296, 972, um_per_px))


@pytest.fixture
def home(tmp_path):
    return rig.staffed_home(tmp_path / "station")


@pytest.fixture
def specimen(home):
    with home.open_store() as store:
        return Desk(store).specimen()


@contextmanager
def signed_in(home, camera="sim", role="supervisor"):
    with rig.running_app(home, camera) as app:
        client = app.test_client()
        client.sign_in(role)
        yield client


@pytest.fixture(scope="module")
def browser():
    with rig.chromium() as browser:
        yield browser


@pytest.fixture(params=rig.SCREENS, ids=str)
def page(request, browser, home):
    with (
        rig.running_app(home) as app,
        rig.served(app) as address,
        rig.touchscreen(browser, address, request.param) as page,
    ):
        page.add_init_script(COUNT_BEEPS)
        page.set_default_timeout(SLOW_MS)
        rig.sign_in(page)
        yield page


def stored_scans(home):
    with home.open_store() as store:
        return list(scans.scans(store))


def test_a_scan_sweeps_beeps_yields_to_a_finger_and_ends_at_the_review(
    page, home, specimen, monkeypatch
):
    short = grading.Scale("who-fm-200x", 785_000, 1_500_000, 5, 50, 25, 250, (1, 1, 1))
    monkeypatch.setitem(grading.SCALES, short.name, short)
    monkeypatch.setattr("tbscreen.core.sequential.MOST_LENGTHS", 1)
    page.goto(f"/specimens/{specimen}")
    page.locator("form[action^='/scan/of'] button").first.tap()
    hint = page.locator("#hint")
    expect(hint).to_contain_text("Sweeping", timeout=SLOW_MS)
    page.locator("#scope canvas").tap()
    page.locator("[data-action=sweep]").wait_for()
    expect(page.locator("h1")).to_contain_text("Simulated pictures")
    rig.check_screen(page)

    beeps = page.evaluate("beeps")
    for _drag in range(8):  # the gate refuses some fields this small
        page.mouse.move(200, 120)
        page.mouse.down()
        page.mouse.move(200, 440, steps=3)
        page.mouse.up()
        with suppress(BrowserTimeout):
            page.wait_for_function(f"() => beeps > {beeps}", timeout=4000)
            break
    assert page.evaluate("beeps") > beeps

    page.locator("[data-action=pause]").tap()
    expect(hint).to_contain_text("The light is off", timeout=SLOW_MS)
    page.locator("[data-action=resume]").tap()
    expect(hint).to_contain_text("Sweeping", timeout=SLOW_MS)
    page.reload()
    expect(hint).to_contain_text("The light is off", timeout=5000)
    page.locator("[data-action=resume]").tap()
    page.wait_for_url(re.compile("/(review|release)/"))
    (scan,) = stored_scans(home)
    assert scan.finished
    assert scan.result.evidence.area_mm2 >= 0.785


def test_an_undecided_scan_ends_after_one_length_and_is_released_negative_in_three_taps(
    page, home, specimen, monkeypatch
):
    wary = replace(MADRID_CALIBRATION, negative_at_nano=10**10, least_negative_nano=10**10)
    monkeypatch.setattr("tests.station.desk.MADRID_CALIBRATION", wary)
    with home.open_store() as store:
        scan = Desk(store).scan(specimen, candidates=2, finished=False)
    page.goto(f"/scan/{scan.name}")
    expect(page.locator("#needed")).to_have_text("of at most 78.5 mm²")
    rig.check_screen(page)
    day = Day(page)
    for words in ("Finish", "The rest are not bacilli", "Release"):
        day.go(words)
    expect(page.locator(".verdict .big")).to_have_text("Negative")
    assert stored_scans(home)[0].result.decision == "inconclusive"


def test_the_pixel_size_is_measured_on_screen_but_a_simulated_one_is_not_kept(page, home):
    page.goto("/microscope/")
    rig.check_screen(page)
    page.locator("footer .primary").tap()
    expect(page.locator("#hint")).to_contain_text(re.compile(r"level: 1\d\d"), timeout=SLOW_MS)
    page.locator("#measure").tap()
    expect(page.locator("#measured")).to_contain_text(re.compile(r"0\.2(49|50)\d"), timeout=SLOW_MS)
    expect(page.locator("[name=um_per_px]")).to_have_value("")
    rig.check_screen(page)
    assert find_profile(home.folder) is None


def test_beginning_again_resumes_the_unfinished_scan_unless_a_new_one_is_asked_for(home, specimen):
    for _restart in range(2):
        with signed_in(home) as client:
            assert client.submit(f"/scan/of/{specimen}").status_code == 200
    assert len(stored_scans(home)) == 1
    with signed_in(home) as client:
        client.submit(f"/scan/of/{specimen}", slide="positive")
    cameras = [scan.started.camera for scan in stored_scans(home)]
    assert cameras == ["simulated negative slide", "simulated positive slide"]


def test_a_scan_finished_early_is_inconclusive_and_needs_no_camera(home, specimen):
    with signed_in(home) as client:
        address = client.submit(f"/scan/of/{specimen}").request.path
    with signed_in(home, "usb:999") as client:
        assert client.get(f"{address}/state").json["mode"] == "ended"
        client.submit(f"{address}/finish")
    (scan,) = stored_scans(home)
    assert (scan.finished, scan.result.decision) == (True, "inconclusive")


def test_a_scan_that_ended_too_soon_goes_further_and_a_double_tap_extends_it_once(home, specimen):
    with signed_in(home) as client:
        address = client.submit(f"/scan/of/{specimen}").request.path
        assert "Scan further" in client.submit(f"{address}/finish").text
        assert client.submit(f"{address}/extend").request.path == address
        assert "out of date" in client.submit(f"{address}/extend").text
        assert client.get(f"{address}/state").json["needed"] == "of 15.7 mm²"
        client.submit(f"{address}/finish")
    (scan,) = stored_scans(home)
    assert (scan.finished, scan.least_area_um2) == (True, 15_700_000)


def test_a_camera_that_is_down_is_explained_and_starts_no_scan(home, specimen):
    (home.folder / PROFILE_FILE).write_text("um_per_px = 0.25")
    with signed_in(home, "usb:999") as client:
        assert "no USB camera 999" in client.submit(f"/scan/of/{specimen}").text
        assert "Camera Fault" in client.words("/")
    assert not stored_scans(home)


def test_the_set_up_is_saved_only_with_a_believable_pixel_size(home):
    with signed_in(home) as client:
        client.submit("/microscope/", **PARTS)
        for typed in ("", "25", "nan", "1e-1"):
            assert "does not fit" in client.submit("/microscope/pixel-size", um_per_px=typed).text
        assert find_profile(home.folder) is None
        client.submit("/microscope/pixel-size", um_per_px="0,31")
        profile = find_profile(home.folder)
        assert (profile.um_per_px, profile.camera.exposure_us) == (0.31, 40_000)
        assert "0.3100" in client.submit("/microscope/", **PARTS).text
        assert "0.3100" not in client.submit("/microscope/", **PARTS | {"camera": "imx219"}).text


def test_a_profile_is_loaded_from_usb(home, tmp_path, monkeypatch):
    example = ROOT / "firmware_configs/microscopes/hq-grbl-20x.toml"
    (tmp_path / PROFILE_FILE).write_bytes(example.read_bytes())
    monkeypatch.setenv("TBSCREEN_USB", str(tmp_path))
    with signed_in(home) as client:
        client.submit("/microscope/", usb="1")
        client.submit("/microscope/pixel-size", um_per_px="0.3")
    assert find_profile(home.folder).stage.row_um == 8000


def test_the_last_pixel_size_is_not_offered_for_a_profile_with_other_optics(
    home, tmp_path, monkeypatch
):
    (home.folder / PROFILE_FILE).write_text("um_per_px = 0.31")
    example = ROOT / "firmware_configs/microscopes/hq-zn-100x.toml"
    (usb := tmp_path / "usb").mkdir()
    (usb / PROFILE_FILE).write_bytes(example.read_bytes())
    monkeypatch.setenv("TBSCREEN_USB", str(usb))
    with signed_in(home) as client:
        assert 'name="um_per_px" value=""' in client.submit("/microscope/", usb="1").text


def test_a_usb_camera_of_another_model_does_not_scan_until_it_is_measured(
    home, specimen, monkeypatch
):
    def plugged_in(choice, profile):
        if profile.camera.size not in (None, size):
            raise CameraError("The USB camera gives another size.")
        camera = SimulatedMicroscope(Smear(1), Optics(*size))
        return microscope.Microscope(camera, light=camera)

    monkeypatch.setattr("tbscreen.station.scanning.open_microscope", plugged_in)
    size, usb = (1296, 972), PARTS | {"camera": "usb"}
    with signed_in(home, None) as client:
        client.submit("/microscope/", **usb)
        eventually(lambda: "picture" in client.get("/microscope/state").json)
        client.submit("/microscope/pixel-size", um_per_px="0.3")
    size = (640, 480)
    with signed_in(home, None) as client:
        assert "another size" in client.submit(f"/scan/of/{specimen}").text
        assert 'name="um_per_px" value=""' in client.submit("/microscope/", **usb).text


def test_only_a_supervisor_sets_up_the_microscope(home):
    with signed_in(home, role="technician") as client:
        client.submit("/microscope/", **PARTS)
        client.submit("/microscope/pixel-size", um_per_px="0.3")
    assert find_profile(home.folder) is None
