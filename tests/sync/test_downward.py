import random
from contextlib import suppress

import pytest
from nacl.signing import SigningKey

from tbscreen.bundle.archive import pack_bundle
from tbscreen.bundle.manifest import MODEL_CARD, Manifest
from tbscreen.core.grading import Grade
from tbscreen.station.syncing import offered_bundles
from tbscreen.sync import client
from tbscreen.sync.errors import LinkDown
from tbscreen.sync.feedback import Feedback, RecheckedSlide
from tbscreen.sync.wire import BundlePiece, Fetch
from tbscreen_lab import tables
from tbscreen_lab.main import main as tbscreen_lab
from tbscreen_lab.sync.downward import publish, queue_feedback
from tbscreen_lab.sync.enrolment import station_named
from tests.support import refusal, run
from tests.sync.rig import DirectLink

MISSED = RecheckedSlide("2026-4-1", Grade.NEGATIVE, Grade.ONE_PLUS, "HFN")


def bundle(name, size=150_000):
    files = {MODEL_CARD: b"# Card", "model": random.Random(name).randbytes(size)}
    return pack_bundle(Manifest(name=name, kind="xray"), files, SigningKey(bytes(32)))


def downloaded(station):
    offered = offered_bundles(station.home, station.ledger)
    return [one.path.read_bytes() for one in offered if one.path]


def send_feedback(lab, name, period):
    feedback = Feedback(period, "Dr Lamaro", "Refocus more often.", (MISSED,))
    lab.do(queue_feedback, lab.do(station_named, name), feedback)
    return feedback


def test_feedback_reaches_its_own_station_once_and_is_confirmed(lab, station):
    other = lab.enrolled("Lira")
    sent = [send_feedback(lab, "Gulu", f"20{year}Q1") for year in range(10, 30)]
    for one in (station, station, other):
        one.sync()
    assert (station.ledger.feedback(), other.ledger.feedback()) == (sent[::-1], [])
    assert all(row.delivered_at for row in lab.rows(tables.messages))


def test_feedback_written_after_the_lab_is_restored_is_not_mistaken_for_old(lab, station):
    send_feedback(lab, "Gulu", "2026Q1")
    backup = lab.back_up()
    send_feedback(lab, "Gulu", "2026Q2")
    station.sync()
    lab.restore(backup)
    send_feedback(lab, "Gulu", "2026Q3")
    station.sync()
    assert [one.period for one in station.ledger.feedback()] == ["2026Q3", "2026Q2", "2026Q1"]


def test_a_bundle_resumes_its_download_and_is_not_put_in_use(lab, station):
    class Brief(DirectLink):
        def exchange(self, request):
            if len(self.requests) == 3:
                raise LinkDown("cut")
            return super().exchange(request)

    lab.do(publish, content := bundle("new"), "new.zip")
    links = [Brief(lab.desk) for _ in range(5)]
    for link in links:
        with suppress(LinkDown):
            station.sync(link)
        assert link is not links[0] or downloaded(station) == []
    assert downloaded(station) == [content]
    assert sum(link.bytes for link in links) < 1.1 * len(content)
    assert station.home.installed("xray").history() == []


def test_a_newer_bundle_replaces_the_offer_and_a_pilot_reaches_only_its_station(lab, station):
    other = lab.enrolled("Lira")
    lab.do(publish, general := bundle("general"), "general.zip")
    station.sync()
    lab.do(publish, pilot := bundle("pilot"), "pilot.zip", ["gulu"])
    for one in (station, other):
        one.sync()
    assert (downloaded(station), downloaded(other)) == ([pilot], [general])
    assert len(list((station.home.folder / "offered").iterdir())) == 1
    fetch = Fetch(station.ledger.comparison().offers[0].file_hash, 0, 1000)
    assert client.ask(other.link, other.ledger.enrolment(), fetch, BundlePiece).content == b""


def test_a_download_spoilt_by_a_power_cut_starts_again(lab, station):
    lab.do(publish, content := bundle("new"), "new.zip")
    station.sync()
    (path,) = (station.home.folder / "offered").iterdir()
    path.rename(path.with_suffix(".part")).write_bytes(bytes(5000))
    station.sync()
    assert downloaded(station) == []
    station.sync()
    assert downloaded(station) == [content]


def test_receipts_carry_feedback_and_a_bundle_once(lab, station):
    feedback = send_feedback(lab, "Gulu", "2026Q1")
    lab.do(publish, content := bundle("new", 600_000), "new.zip")
    station.read_receipts(lab.take_stick(station.export())[1])
    assert (station.ledger.feedback(), downloaded(station)) == ([feedback], [content])
    assert len(lab.take_stick(station.export())[1]) < 1000


@pytest.mark.usefixtures("station")
def test_the_lab_publishes_only_whole_signed_bundles(lab, database, tmp_path):
    path, db = tmp_path / "new.zip", ("--db", database)
    path.write_bytes(b"\x89PNG")
    assert "is not a bundle" in refusal(tbscreen_lab, "publish", path, *db)
    path.write_bytes(bundle("new")[:-100])
    assert "damaged" in refusal(tbscreen_lab, "publish", path, *db)
    path.write_bytes(bundle("new"))
    assert "no station named" in refusal(tbscreen_lab, "publish", path, "--station", "Gullu", *db)
    assert run(tbscreen_lab, "publish", path, *db).exit_code == 0
    assert [row.name for row in lab.rows(tables.bundle_offers)] == ["new"]
