from datetime import UTC, datetime

import msgspec
import pytest
from nacl.signing import SigningKey

from tbscreen.bundle.archive import pack_bundle
from tbscreen.bundle.trust import open_bundle
from tbscreen.core.grading import Grade
from tbscreen.station.site import Site, write_site
from tbscreen.sync import names
from tbscreen.sync.feedback import Feedback, RecheckedSlide
from tbscreen.sync.wire import MAX_RECORD_BYTES
from tbscreen_lab.app import create_app
from tbscreen_lab.database import open_database
from tbscreen_lab.sync.downward import publish, queue_feedback
from tbscreen_lab.sync.enrolment import invitation_file, invite, revoke
from tests.kiosk import rig
from tests.station.desk import Desk
from tests.sync.rig import DirectLink, Lab, Station, add_slide, eventually

MISSED = RecheckedSlide("2026-4-1", Grade.NEGATIVE, Grade.ONE_PLUS, "HFN")
AGREED = RecheckedSlide("2026-5-1", Grade.SCANTY, Grade.SCANTY)


@pytest.fixture
def lab(tmp_path):
    engine = open_database(tmp_path / "lab.sqlite", create=True)
    yield Lab(engine, tmp_path)
    engine.dispose()


@pytest.fixture
def lab_address(lab):
    with rig.served(create_app(lab.engine)) as address:
        yield address


@pytest.fixture
def station(home, lab):
    station = Station(home.folder, DirectLink(lab.desk))
    yield station
    station.store.close()


def publish_site_bundle(lab):
    built_in = open_bundle("auramine")
    manifest = msgspec.structs.replace(built_in.manifest, name="site-2027")
    lab.do(publish, pack_bundle(manifest, built_in.files, SigningKey(bytes(32))), "site.zip")


def test_a_supervisor_enrols_and_what_waited_is_delivered(client, lab, lab_address, station):
    add_slide(station.store, 1)
    assert "Not enrolled" in client.words("/")
    wrong = client.submit("/sync/enrol", on="/sync/enrol", address=lab_address, code="A" * 16)
    assert "That code is wrong" in rig.words_of(wrong)
    right = client.submit("/sync/enrol", address=lab_address, code=lab.do(invite, "Gulu"))
    assert "Enrolled as Gulu" in rig.words_of(right)
    eventually(lambda: "All delivered" in client.words("/sync/state"))
    lab.assert_holds_exactly("Gulu", station)

    lab.do(revoke, "Gulu")
    add_slide(station.store, 2)
    client.submit("/sync/now")
    eventually(lambda: "revoked this station" in client.words("/sync/state"))
    assert "Waiting: 2026-2-1" in client.words("/sync")
    assert "Needs attention" in client.words("/")


def test_a_station_with_no_link_enrols_and_syncs_by_usb(client, lab, station, usb):
    add_slide(station.store, 1)
    name, content = invitation_file(lab.desk.key, "Gulu", lab.do(invite, "Gulu"))
    (usb / name).write_bytes(content)
    client.submit("/sync/enrol", file=usb / name)
    assert "Take the USB drive to the lab" in rig.words_of(client.submit("/sync/usb"))
    assert "Waiting: 1" in client.words("/")
    (records,) = usb.glob("*.tbrecords")
    records.with_suffix(".tbreceipts").write_bytes(lab.take_stick(records.read_bytes())[1])
    assert "All delivered" in rig.words_of(client.submit("/sync/usb"))


def test_only_a_supervisor_enrols_shares_names_or_accepts_a_model(client, lab, station):
    publish_site_bundle(lab)
    lab.enrolled("Gulu", station).sync()
    (offered,) = (station.home.folder / "offered").iterdir()
    client.sign_in("technician")
    assert "New model: site-2027" in client.words("/")
    assert "New model: site-2027" in client.words("/sync/state")
    assert client.words("/sync").count("New model: site-2027") == 1
    assert "Auramine ·" in client.words("/sync")
    assert "A supervisor must accept it" in client.words("/sync")
    assert client.get("/sync/enrol").status_code != 200
    client.submit("/sync/names", share="yes")
    assert not names.is_sharing(station.store)

    client.sign_in("supervisor")
    assert "New model: site-2027" in client.words("/models")
    assert "Shared with the lab" in rig.words_of(client.submit("/sync/names", share="yes"))
    assert "does not know" in rig.words_of(client.submit("/models/install", file=offered))
    signer = bytes(SigningKey(bytes(32)).verify_key).hex()
    client.submit("/models/install", file=offered, signer=signer)
    assert station.home.open_bundle().name == "site-2027"
    assert "New model" not in client.words("/sync")


@pytest.mark.parametrize("language", ["en", "fr"])
def test_the_pages_fit_the_screen_and_show_the_labs_text_as_text(page, lab, station, language):
    publish_site_bundle(lab)
    lab.enrolled("Gulu <b>clinic", station)
    lab.do(queue_feedback, 1, Feedback("2026Q1", "Dr Lamaro", "<i>Refocus</i>", (MISSED, AGREED)))
    name = (desk := Desk(station.store)).specimen(at=datetime(2026, 2, 3, tzinfo=UTC))
    desk.by_eye(name)
    missed = msgspec.structs.replace(MISSED, specimen=name)
    lab.do(queue_feedback, 1, Feedback("202602", "Dr Lamaro", "", (missed,)))
    station.note("x" * MAX_RECORD_BYTES, subject="2026-3-1")
    station.sync()
    add_slide(station.store, 7, b"gallery")
    write_site(station.home, Site(name="Test clinic", language=language))
    rig.sign_in(page)
    for url in ("/sync", "/sync/enrol", "/sync/feedback"):
        page.goto(url)
        rig.check_screen(page)
    assert "<i>Refocus</i>" in page.inner_text("main")
    assert "2026-4-1" in page.inner_text("main")
    assert station.ledger.unopened_feedback() == 0
    assert page.locator("main a.row").get_attribute("href").endswith(name)
