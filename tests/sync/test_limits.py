"""What is past a stated limit is refused, in little memory, and harms nobody else."""

import subprocess
import zlib
from contextlib import closing
from http.client import HTTPConnection

import httpx

from tbscreen.sync import usb
from tbscreen.sync.envelope import MAX_SEALED_BYTES, seal, seal_packed
from tbscreen.sync.wire import HELLO_PATH, NO_RECORD, SYNC_PATH, Push
from tbscreen_lab import allowance, transfers
from tbscreen_lab.app import create_app
from tbscreen_lab.pages import access
from tbscreen_lab.sync import api
from tests.lab.databases import sqlite_only
from tests.lab.supervision import Visitor, add_user
from tests.sync.network import PROGRAMS, lab_process

pytestmark = sqlite_only

MEMORY_CAP = ("prlimit", f"--data={256 * 2**20}")
PUSH_WITH = b"\x82\xa4type\xa4push"  # MessagePack, up to a second field


def oversized_contents():
    packer = zlib.compressobj()
    # After a full flush, the same zeros pack to the same bytes.
    first, again = (packer.compress(bytes(2**20)) + packer.flush(zlib.Z_FULL_FLUSH) for _ in "ab")
    yield first + again * 1500, "too-large"
    for field in (
        b"\xa7records\xdd\xff\xff\xff\xff",  # claims four billion
        b"\xa5marks\xdd\x00\x01\x00\x00" + (b"\x92\x00\xb0" + b"0" * 16) * 2**16,
        b"\xa5other" + b"\x91" * 2_000_000,  # a list in a list, and so on
    ):
        yield zlib.compress(PUSH_WITH + field), "malformed"


def test_a_lab_short_of_memory_refuses_what_is_huge_or_deep_and_carries_on(station, database):
    own = station.ledger.enrolment()
    with (
        lab_process(database, under=MEMORY_CAP) as port,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False) as http,
    ):
        for packed, code in oversized_contents():
            request = seal_packed(packed, own.key, own.lab)
            assert len(request) < MAX_SEALED_BYTES
            assert http.post(SYNC_PATH, content=request).json()["code"] == code
        with closing(HTTPConnection("127.0.0.1", port)) as announced:
            announced.request("POST", SYNC_PATH, headers={"Content-Length": str(10**10)})
            assert announced.getresponse().status == 413
        assert http.post(SYNC_PATH, content=seal(Push(NO_RECORD), own.key, own.lab)).is_success


def test_huge_files_on_a_stick_are_refused_in_little_memory(station, database, tmp_path):
    own = station.ledger.enrolment()
    with (tmp_path / "long.tbrecords").open("wb") as file:
        file.write(usb.RECORDS_HEADING + b"\xff" * 4)
        file.truncate(2**32)
    with (tmp_path / "packed.tbrecords").open("wb") as file:
        packed, _ = next(oversized_contents())
        usb.write_frames(file, usb.RECORDS_HEADING, [seal_packed(packed, own.key, own.lab)])
    command = [*MEMORY_CAP, PROGRAMS / "tbscreen-lab", "import", tmp_path, "--db", database]
    (line,) = subprocess.run(command, capture_output=True, text=True).stderr.splitlines()
    (tmp_path / "long.tbrecords").unlink()
    assert line.count("is damaged") == 2


def test_one_caller_who_asks_too_often_waits_a_minute_and_no_other_does(lab, station, monkeypatch):
    monkeypatch.setattr(api, "STATION_MESSAGES_A_MINUTE", 3)
    monkeypatch.setattr(api, "STRANGER_MESSAGES_A_MINUTE", 2)
    monkeypatch.setattr(allowance, "monotonic", lambda: 0)
    http = create_app(lab.engine).test_client()
    enrolments = (one.ledger.enrolment() for one in (station, lab.enrolled("Lira")))
    gulu, lira = (seal(Push(NO_RECORD), own.key, own.lab) for own in enrolments)

    def statuses(*uploads):
        return [http.post(SYNC_PATH, data=upload).status_code for upload in uploads]

    assert statuses(b"a", b"b", b"c") == [400, 400, 429]
    assert http.get(HELLO_PATH).json["code"] == "too-often"
    assert statuses(gulu, gulu, gulu, gulu, lira) == [200, 200, 200, 429, 200]
    monkeypatch.setattr(allowance, "monotonic", lambda: 60)
    assert statuses(gulu) == [200]


def test_logins_and_a_browsers_uploads_have_their_limits(engine, monkeypatch):
    monkeypatch.setattr(access, "LOGINS_A_MINUTE", 2)
    add_user(engine, "amina")
    visitor = Visitor(create_app(engine)).log_in("amina")
    tries = [visitor.post("/login", name=name, password="") for name in "ab"]
    assert [reply.status_code for reply in tries] == [200, 429]
    reply = visitor.post(f"/transfers/pieces?transfer=a&start={transfers.MOST_BYTES + 1}")
    assert "over 1 GB" in reply.text
