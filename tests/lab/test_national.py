"""Exports as files, and pushes to stand-in FHIR and DHIS2 servers on this machine."""

import csv
import json
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer
from unittest.mock import Mock

import pytest

from tbscreen.store.gallery import GalleryItem, pack_gallery
from tbscreen_lab import national
from tbscreen_lab.main import main
from tbscreen_lab.national import Server
from tests.lab.supervision import SETTINGS, deliver
from tests.reports.clinic import Clinic
from tests.support import json_lines, refusal, run


class StandIn(BaseHTTPRequestHandler):
    def do_POST(self):
        sent = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append((self.path, self.headers["Authorization"], sent))
        status, reply = self.server.reply or (
            self.transact(sent["entry"]) if "entry" in sent else self.take(sent["dataValues"])
        )
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def transact(self, entries):
        if self.server.refuses in json.dumps(entries):
            issue = {"severity": "error", "code": "invalid", "diagnostics": "Unknown patient"}
            return 422, {"resourceType": "OperationOutcome", "issue": [issue]}
        self.server.held |= {entry["request"]["url"]: entry["resource"] for entry in entries}
        done = [{"response": {"status": "201 Created"}}] * len(entries)
        return 200, {"resourceType": "Bundle", "type": "transaction-response", "entry": done}

    def take(self, values):
        """As DHIS2 does by default: a zero is ignored, and leaves what was there."""
        for value in values:
            if value.get("deleted"):
                self.server.held.pop(value["dataElement"], None)
            elif value["value"] != "0":
                self.server.held[value["dataElement"]] = value["value"]
        return 200, {"importCount": {}}

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with HTTPServer(("127.0.0.1", 0), StandIn) as server:
        server.requests, server.held, server.reply, server.refuses = [], {}, None, "nothing at all"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture
def settings(server, tmp_path):
    path = tmp_path / "national.toml"
    path.write_text(SETTINGS.format(url=f"http://127.0.0.1:{server.server_port}"))
    return path


@pytest.fixture
def clinic(engine):
    clinic = Clinic()
    for serial, grade in enumerate(["negative", "2+", "negative", "negative"], 1):
        clinic.slide(serial, grade)
    deliver(engine, "Hill", clinic)
    return clinic


@pytest.fixture
def push(clinic, database, settings):
    return lambda system: (
        main,
        "push",
        system,
        "--db",
        database,
        "--settings",
        settings,
        "--period",
        "2026Q1",
    )


def statuses(server):
    return [one["status"] for url, one in server.held.items() if url.startswith("DiagnosticReport")]


def test_a_fhir_push_sends_only_what_is_new_or_corrected(engine, clinic, server, push):
    assert json_lines(*push("fhir")) == [{"accepted": 4, "held_back": 0, "problems": []}]
    assert json_lines(*push("fhir"))[0]["accepted"] == 0
    clinic.release("2026-1-1", "1+", version=2)
    deliver(engine, "Hill", clinic)
    assert json_lines(*push("fhir"))[0]["accepted"] == 1
    assert json_lines(*push("fhir"), "--again")[0]["accepted"] == 4
    assert statuses(server) == ["corrected", "final", "final", "final"]
    assert {request[:2] for request in server.requests} == {("/fhir", "Bearer fhir-secret")}


def test_simulated_and_unreleased_results_stay_out_of_national_systems(
    engine, clinic, server, push
):
    clinic.scan(clinic.register(5), "negative")
    clinic.release(clinic.register(6), "3+", simulated=True)
    deliver(engine, "Hill", clinic)
    assert json_lines(*push("fhir")) == [{"accepted": 4, "held_back": 2, "problems": []}]
    json_lines(*push("fhir"), "--preliminary")
    assert statuses(server) == ["final"] * 4 + ["preliminary"]
    server.reply = 200, {"importCount": {"imported": 2}}
    json_lines(*push("dhis2"))
    assert [value["value"] for value in server.requests[-1][2]["dataValues"]] == ["4", "1"]


def test_a_result_that_the_fhir_server_refuses_holds_up_no_other(server, push):
    server.refuses = "2026-2-1"
    assert "Hill 2026-2-1: HTTP 422: Unknown patient" in refusal(*push("fhir"))
    assert len(statuses(server)) == 3
    server.refuses = "nothing at all"
    assert json_lines(*push("fhir"))[0]["accepted"] == 1


def test_refused_results_that_pile_up_hold_up_no_later_one(
    engine, clinic, server, push, monkeypatch
):
    monkeypatch.setattr(national, "_RESULTS_AT_ONCE", 2)
    monkeypatch.setattr(national, "_MOST_REFUSALS", 2)
    server.refuses = "Hill"
    assert "Stopped after 2 refusals" in run(*push("fhir")).stdout
    deliver(engine, "Lake", clinic)
    json_lines(*push("fhir"), "--station", "Lake")
    deliver(engine, "Valley", clinic)
    assert json.loads(run(*push("fhir"), "--json").stdout)["accepted"] == 4


def test_a_push_that_is_interrupted_keeps_its_receipts(push, monkeypatch):
    monkeypatch.setattr(national, "_RESULTS_AT_ONCE", 3)
    answers = iter([national._post, Mock(side_effect=KeyboardInterrupt)])
    with monkeypatch.context() as patch:
        patch.setattr(national, "_post", lambda *request: next(answers)(*request))
        assert "Stopped" in refusal(*push("fhir"))
    assert json_lines(*push("fhir"))[0]["accepted"] == 1


def test_whatever_the_fhir_server_holds_is_followed_up(engine, clinic, server, push):
    clinic.scan(name := clinic.register(5), "negative")
    deliver(engine, "Hill", clinic)
    json_lines(*push("fhir"), "--preliminary")
    clinic.scan(name, "2+", 600)
    clinic.release("2026-1-1", "1+", version=2, simulated=True)
    deliver(engine, "Hill", clinic)
    assert json_lines(*push("fhir")) == [{"accepted": 2, "held_back": 0, "problems": []}]
    reports = [one["conclusion"] for one in server.held.values() if "conclusion" in one]
    assert "Simulated" in reports[0]
    assert reports[4].startswith("Result: positive, 2+.")


def test_a_report_sent_before_its_request_arrived_is_corrected_and_not_left_behind(
    engine, clinic, server, push
):
    name = clinic.slide(5, "negative")
    deliver(engine, "Hill", clinic, clinic.records[-3:])
    json_lines(*push("fhir"))
    for version in (2, 3):
        clinic.release(name, "1+", version=version)
        deliver(engine, "Hill", clinic)
        json_lines(*push("fhir"))
        assert statuses(server) == ["final"] * 4 + ["corrected"]


def test_a_total_corrected_to_zero_does_not_stay_in_dhis2(engine, clinic, server, push):
    json_lines(*push("dhis2"))
    assert server.held == {"Element0001": "4", "Element0002": "1"}
    clinic.release("2026-2-1", "negative", version=2)
    deliver(engine, "Hill", clinic)
    server.reply = 409, {"importCount": {}, "conflicts": [{"value": "Locked"}]}
    assert "Locked" in refusal(*push("dhis2"))
    server.reply = None
    json_lines(*push("dhis2"))
    assert server.held == {"Element0001": "4"}
    server.requests.clear()
    json_lines(*push("dhis2"))
    assert len(server.requests) == 1


def test_nothing_counts_as_pushed_until_the_server_confirms_each_entry(server, push):
    bundle = {"resourceType": "Bundle", "type": "transaction-response"}
    for server.reply, cause in [
        ((200, "<html>Welcome to the guest network</html>"), "does not confirm"),
        ((200, bundle | {"entry": [{"response": {"status": "200 OK"}}]}), "does not confirm"),
        ((200, bundle | {"entry": [{"response": {"status": "400"}}] * 5}), "answered with 400"),
        ((401, {}), "Check the token"),
        ((307, {}), "redirects are not followed"),
        ((503, {}), "Push again later"),
    ]:
        assert cause in refusal(*push("fhir"))
    server.reply = None
    assert json_lines(*push("fhir"))[0]["accepted"] == 4


def test_a_dhis2_push_sends_a_facilitys_whole_total_and_shows_conflicts(engine, server, push):
    annex = Clinic("ff" * 8)
    annex.slide(1, "1+")
    deliver(engine, "Hill annex", annex)
    summary = {"importCount": {"imported": 0, "updated": 0, "ignored": 2, "deleted": 0}}
    server.reply = 200, {"status": "OK", "response": summary}
    assert json_lines(*push("dhis2"), "--station", "Hill") == [
        {"accepted": 1, "held_back": 0, "problems": []}
    ]
    ((path, authorization, sent),) = server.requests
    assert (path, authorization) == ("/api/dataValueSets", "ApiToken d2pat_secret")
    assert [value["value"] for value in sent["dataValues"]] == ["5", "2"]

    deliver(engine, "Lake", annex)
    assert "No DHIS2 organisation unit is given for Lake" in refusal(*push("dhis2"))
    assert server.requests[1][2] == sent
    for status in (200, 409):
        server.reply = status, summary | {"conflicts": [{"object": "2026Q1", "value": "Locked"}]}
        assert "OrgUnit0001: 2026Q1: Locked" in refusal(*push("dhis2"), "--station", "Hill")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[fhir]\nurl = "ftp://127.0.0.1/fhir"', "must begin with https"),
        ('[fhir]\nurl = "https://me:hunter2@127.0.0.1"', "no password"),
        ("", "no [fhir] section"),
    ],
)
def test_unsafe_or_missing_settings_are_refused_before_anything_is_sent(tmp_path, text, cause):
    (tmp_path / "s.toml").write_text(text)
    line = refusal(main, "push", "fhir", "--settings", tmp_path / "s.toml")
    assert cause in line
    assert "hunter2" not in line


def test_plain_http_is_only_for_this_machine():
    with pytest.raises(ValueError, match="must begin with https"):
        Server("http://fhir.example")


def rows_of(path):
    return list(csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines()))


def test_each_export_writes_its_file(engine, database, clinic, settings, tmp_path):
    clinic.now = "2026-04-01T09:00:00+03:00"
    clinic.slide(4, "1+", slot=2)
    clinic.slide(5, "3+")
    deliver(engine, "Hill", clinic)
    for what in ("results", "register", "counts", "fhir", "dhis2"):
        options = ("--db", database, "--period", "2026Q1", "--settings", settings)
        assert run(main, "export", what, tmp_path / what, *options).exit_code == 0
    assert [row["grade"] for row in rows_of(tmp_path / "results")] == [
        "negative",
        "2+",
        "negative",
        "negative",
    ]
    assert [row["smear 2 result"] for row in rows_of(tmp_path / "register")] == ["", "", "", "1+"]
    assert rows_of(tmp_path / "counts")[0]["diagnosis_patients_positive"] == "2"
    assert len(json.loads((tmp_path / "fhir").read_bytes())["entry"]) == 4 * 4 + 1
    assert json.loads((tmp_path / "dhis2").read_bytes())["period"] == "2026Q1"
    assert (tmp_path / "results").stat().st_mode & 0o077 == 0

    assert "already exists" in refusal(main, "export", "fhir", settings, "--db", database)
    assert "need a period" in refusal(main, "export", "counts", tmp_path / "x", "--db", database)
    assert not [path for path in tmp_path.iterdir() if path.name[0] in ".x"]


def test_only_candidates_with_a_verdict_are_exported_for_training(engine, database, tmp_path):
    def gallery(*numbers):
        return pack_gallery([GalleryItem(n, 900 - n, f"crop {n}".encode()) for n in numbers])

    clinic = Clinic()
    name = clinic.register(1)
    scan = clinic.scan(name, "scanty", 30, gallery(0, 1, 2))
    clinic.review(name, scan, (0, 28), (1, 29), gallery(1, 28))
    clinic.scan("S2", "scanty", 5, gallery(3))
    damaged = clinic.scan("S3", "scanty", 5, b"\xc1 not a gallery")
    clinic.review("S3", damaged, (0,), ())
    deliver(engine, "Hill", clinic)
    for out in ("crops", "crops.zip"):
        assert run(main, "export", "crops", tmp_path / out, "--db", database).exit_code == 0
    rows = rows_of(tmp_path / "crops" / "labels.csv")
    assert {(tmp_path / "crops" / row["file"]).read_text(): row["label"] for row in rows} == {
        "crop 0": "bacillus",
        "crop 1": "other",
        "crop 28": "bacillus",
    }
    with zipfile.ZipFile(tmp_path / "crops.zip") as archive:
        assert set(archive.namelist()) == {path.name for path in (tmp_path / "crops").iterdir()}
    line = refusal(main, "export", "crops", tmp_path / "zn", "--db", database, "--stain", "zn")
    assert "No reviewed zn candidates" in line


def test_no_simulated_scan_is_trained_on_or_pushed_whatever_follows_it(
    engine, database, clinic, push, tmp_path
):
    for serial in (5, 6, 7):
        name, gallery = clinic.register(serial), pack_gallery([GalleryItem(0, 900, b"crop")])
        scan = clinic.scan(name, "scanty", 5, gallery, camera="simulated")
        clinic.review(name, scan, (0,), ())
    clinic.release(name, "scanty", scan=scan, simulated=True)
    clinic.release(name, "1+", version=2)
    clinic.release("2026-6-1", "1+")
    deliver(engine, "Hill", clinic)
    line = refusal(main, "export", "crops", tmp_path / "crops", "--db", database)
    assert "simulated or replayed (3 in all)" in line
    real = clinic.register(8)
    clinic.review(real, clinic.scan(real, "scanty", 5, gallery), (0,), ())
    deliver(engine, "Hill", clinic)
    for name, flags, count in (("trial", ["--simulated"], 3), ("real", [], 1)):
        said = run(main, "export", "crops", tmp_path / name, "--db", database, *flags).stderr
        assert f"Crops: {count}" in said
        assert len(list((tmp_path / name).glob("*.jpg"))) == count
    assert json_lines(*push("fhir"), "--preliminary")[0]["held_back"] == 1
