import re
import subprocess
import sys

import pytest

from tbscreen.station.patients import keep_patient
from tbscreen.store.patients import Patient
from tests.kiosk import rig
from tests.support import ROOT
from tests.xray.films import dicom, drawn_chest, encoded, lenient_bundle, twelve_bit


@pytest.fixture
def film(home, usb):
    """A shadowed film on the USB drive, and the patient whose it is."""
    home.installed("xray").add(*lenient_bundle())
    with home.open_store() as store:
        keep_patient(store, Patient("a", "Patient <b>A", birth_year=1980))
    path = usb / "IM000001"
    path.write_bytes(dicom(twelve_bit(drawn_chest(side=512, shadow=True)), PatientName="A^<i>"))
    return path


def test_two_blind_readers_disagree_and_the_referral_leads_to_sputum(film, page):
    def tap(text):
        rig.check_screen(page)
        page.wait_for_selector("body.settled")
        with page.expect_navigation():
            page.locator("main, footer").locator("a, button").filter(
                has_text=re.compile(text)
            ).first.tap()

    rig.sign_in(page, "technician")
    for text in ("Chest X-ray", "New X-ray", "Patient <b>A", "A <I>", "Two blind readers"):
        tap(text)
    address = page.url
    assert page.request.get(f"{address}/heat.jpg").status == 404
    tap("Do not refer")
    assert "Another person must read it" in page.inner_text("main")
    tap("Next reader")
    rig.sign_in(page)
    tap("Chest X-ray")
    tap("Blind readings: 1 of 2")
    assert not re.search("Score|Technician", page.inner_text("main"))
    tap("Refer")
    assert "The readers disagree, so the model decides." in page.inner_text("main")
    page.wait_for_load_state()
    assert page.locator("img[src$='heat.jpg']").evaluate("img => img.naturalWidth") > 400
    tap("Release: refer for sputum")
    assert "/specimens/new/a?" in page.url
    tap("Slip")
    assert "Refer for a sputum test" in page.inner_text("main")
    for suffix in ("", "/large", "/reason", "/slip"):
        page.goto(address + suffix)
        rig.check_screen(page)


def test_a_result_shows_on_the_patients_page_and_can_be_corrected(film, client):
    address = client.submit("/xray/new/a", file=film).request.path
    assert "Not released" in client.words("/patients/a")
    refused = client.submit(f"{address}/release", on=address, refer="no", version=1)
    assert "A reason is needed" in rig.words_of(refused)
    client.submit(f"{address}/release", refer="yes", version=1)
    client.submit(f"{address}/release", refer="no", version=2, why="Read by a clinician")
    assert "Corrected result Do not refer" in client.words(address)
    assert "No X-ray is waiting" in client.words("/xray")
    assert "Do not refer" in client.words("/xray?all")


def test_a_result_signed_for_one_patient_does_not_follow_the_film_to_another(film, client, desk):
    address = client.submit("/xray/new/a", file=film).request.path
    client.submit(f"{address}/release", refer="no", version=1, why="Another known cause")
    other = desk.patient("Patient B", birth_year=1990)
    moved = client.submit(f"/xray/new/{other}", file=film, move=1)
    assert "Not released Refer The earlier result is void" in rig.words_of(moved)
    assert "Patient B" in client.words("/xray")
    assert "no released result" in rig.words_of(client.submit(f"{address}/slip"))
    assert "A reason is needed" in client.submit(f"{address}/release", refer="no", version=2).text
    assert 'name="version" value="2"' in moved.text
    client.submit(f"{address}/release", refer="yes", version=2)
    assert "Corrected result Refer" in client.words(address)


def test_only_a_released_film_prints_and_a_reprint_or_correction_says_so(film, client):
    address = client.submit("/xray/new/a", file=film).request.path
    assert "no released result" in rig.words_of(client.submit(f"{address}/slip"))
    client.submit(f"{address}/release", refer="yes", version=1)
    first, second = (rig.words_of(client.submit(f"{address}/slip")) for _ in range(2))
    assert re.search("Final result .*Patient <b>A .*Refer for a sputum test .*Supervisor", first)
    assert ("Reprint" in first, "Reprint" in second) == (False, True)
    client.submit(f"{address}/release", refer="no", version=2, why="Read by a clinician")
    corrected = rig.words_of(client.submit(f"{address}/slip"))
    assert re.search("Corrected result .*Do not refer .*Replaces .*Reason: Read by", corrected)
    assert "Reprint" not in corrected


@pytest.mark.parametrize(
    ("name", "number", "warned"),
    [("NONO^OKELLO", "", False), ("ANON", "C-1042", False), ("OKELLO^AMINA", "C-10420", True)],
)
def test_a_film_whose_header_names_somebody_else_is_pointed_out(
    film, client, desk, name, number, warned
):
    patient = desk.patient("Ñoño Okello", clinic_number="c 1042")
    film.write_bytes(dicom(twelve_bit(drawn_chest()), PatientName=name, PatientID=number))
    assert ("another name" in client.words(f"/xray/new/{patient}/check?file={film}")) == warned


def test_a_damaged_file_and_one_that_was_not_offered_are_refused(film, client, tmp_path):
    film.write_bytes(film.read_bytes()[:9000])
    assert "The file is damaged" in client.words(f"/xray/new/a/check?file={film}")
    (tmp_path / "elsewhere.png").write_bytes(encoded(drawn_chest()))
    assert "no longer there" in client.words(f"/xray/new/a/check?file={tmp_path}/elsewhere.png")


def test_the_kiosk_runs_without_the_xray_extra(tmp_path):
    script = f"""
import pathlib, sys
sys.modules.update(ai_edge_litert=None, pydicom=None)
from tests.kiosk import rig
with rig.running_app(rig.staffed_home(pathlib.Path({str(tmp_path)!r}))) as app:
    client = app.test_client()
    client.sign_in()
    print(client.words("/xray"), client.words("/xray/new"), client.words("/models"))
"""
    said = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True)
    assert "No X-ray is waiting" in said
    assert "Install tbscreen with its xray extra" in said
    assert "Needs the xray extra" in said
