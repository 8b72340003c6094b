import io
import json
import random

import pytest
from nacl.signing import SigningKey

from tbscreen.cli.main import main as tbscreen
from tbscreen.sync.backlog import Backlog
from tbscreen.sync.envelope import seal
from tbscreen.sync.usb import RECORDS_HEADING, DamagedFile, WrongFile, read_frames, write_frames
from tbscreen.sync.wire import NO_RECORD, Push, SentRecord
from tbscreen_lab import tables
from tbscreen_lab.main import main as tbscreen_lab
from tests.lab.databases import sqlite_only
from tests.support import json_lines, refusal, run
from tests.sync.rig import add_slide


def add_slides(station, serials, size=2000):
    for serial in serials:
        add_slide(station.store, serial, random.Random(serial).randbytes(size))


def test_a_stick_delivers_and_only_its_receipts_count_as_delivery(lab, station):
    add_slides(station, [1, 2])
    stick = station.export()
    imported, receipts = lab.take_stick(stick)
    assert (imported.station, imported.records, imported.pictures) == ("Gulu", 8, 2)
    lab.assert_holds_exactly("Gulu", station)
    assert station.backlog() == Backlog(0, 8, 2, [])
    station.read_receipts(receipts)
    assert station.backlog() == Backlog(8, 0, 0, [])
    assert len(station.export()) < 1000
    again, _ = lab.take_stick(stick)
    assert (again.records, again.pictures) == (0, 0)


def test_a_lost_stick_gives_nothing_away(station):
    picture = random.Random(1).randbytes(2000)
    add_slide(station.store, 1, picture)
    stick = station.export()
    for secret in (
        picture[100:120],
        b"2026-1-1",
        b"Gulu",
        station.ledger.enrolment().code.encode(),
    ):
        assert secret not in stick


def test_sticks_and_receipts_may_come_in_any_order(lab, station):
    sticks = []
    for serial in (1, 2, 3):
        add_slides(station, [serial])
        sticks.append(station.export())
    for receipts in [lab.take_stick(stick)[1] for stick in sticks][::-1]:
        station.read_receipts(receipts)
    assert station.backlog() == Backlog(12, 0, 0, [])
    lab.assert_holds_exactly("Gulu", station)


@pytest.mark.parametrize("harm", ["cut short", "one bad byte"])
def test_a_damaged_file_gives_what_it_can_and_the_next_one_brings_the_rest(lab, station, harm):
    add_slides(station, range(1, 9), size=100_000)
    stick, at = station.export(), 400_000
    rest = b"" if harm == "cut short" else bytes([stick[at] ^ 1]) + stick[at + 1 :]
    imported, receipts = lab.take_stick(stick[:at] + rest)
    assert (imported.damaged, imported.records) == (True, 32)
    assert imported.pictures == (2 if harm == "cut short" else 4)
    station.read_receipts(receipts)
    second = station.export()
    assert len(second) < len(stick) - 200_000
    assert not lab.take_stick(second)[0].damaged
    lab.assert_holds_exactly("Gulu", station)


def test_receipts_tell_a_station_that_the_lab_was_restored(lab, station):
    backup = lab.back_up()
    add_slides(station, [1])
    station.read_receipts(lab.take_stick(station.export())[1])
    lab.restore(backup)
    station.read_receipts(lab.take_stick(station.export())[1])
    assert station.backlog() == Backlog(0, 4, 1, [])


def test_a_station_restored_from_backup_still_gets_receipts(lab, station):
    add_slides(station, [1])
    restored = lab.new_station(copy_of=station)
    add_slides(station, [2])
    station.sync()
    restored.read_receipts(lab.take_stick(restored.export())[1])
    assert restored.backlog() == Backlog(4, 0, 0, [])
    assert restored.ledger.comparison().diverged


def test_the_wrong_file_is_named_as_such(lab, station):
    stick = station.export()
    receipts = lab.take_stick(stick)[1]
    with pytest.raises(WrongFile, match="another station"):
        lab.enrolled("Lira").read_receipts(receipts)
    with pytest.raises(WrongFile, match="tbrecords"):
        lab.take_stick(receipts)
    with pytest.raises(DamagedFile):
        lab.take_stick(stick[:60])
    with pytest.raises(DamagedFile):
        station.read_receipts(receipts[:-10])


def test_a_clinic_with_no_link_enrols_and_syncs_by_stick_alone(lab, database, tmp_path):
    station, stick, db = lab.new_station(), tmp_path / "stick", ("--db", database)
    data = ("--data", station.home.folder)
    stick.mkdir()
    add_slides(station, [1])
    assert "not enrolled" in refusal(tbscreen, "sync", "--usb", stick, *data)
    assert list(stick.iterdir()) == []
    json_lines(tbscreen_lab, "invite", "Saint-Égide/Nord", "--usb", stick, *db)
    (invitation,) = stick.iterdir()
    (enrolled,) = json_lines(tbscreen, "enrol", "--usb", invitation, *data)
    assert enrolled["station"] == "Saint-Égide/Nord"
    assert "Sync by USB" in refusal(tbscreen, "sync", *data)
    assert json_lines(tbscreen, "sync", "--usb", stick, *data)[0]["waiting"] == 4

    (stick / "a-stranger.tbrecords").write_bytes(b"")
    result = run(tbscreen_lab, "import", stick, "--json", *db)
    assert (result.exit_code, json.loads(result.stdout)["records"]) == (1, 4)
    assert "a-stranger.tbrecords" in result.stderr
    assert json_lines(tbscreen, "sync", "--usb", stick, *data)[0]["delivered"] == 4
    lab.assert_holds_exactly("Saint-Égide/Nord", station)
    assert lab.rows(tables.stations)[0].last_heard_by == "usb"
    (records,) = stick.glob("tbscreen-*.tbrecords")
    assert "not an invitation" in refusal(tbscreen, "enrol", "--usb", records, *data)


def test_a_message_signed_by_another_key_is_never_taken_as_the_stations(lab, station):
    record = station.note("not sent by the station")
    enrol, *_ = read_frames(io.BytesIO(station.export()), RECORDS_HEADING)
    push = Push(NO_RECORD, records=[SentRecord(1, record.content, record.hash[:16])])
    foreign = seal(push, SigningKey(bytes(32)), lab.desk.key.verify_key)
    write_frames(file := io.BytesIO(), RECORDS_HEADING, [enrol, foreign])
    with pytest.raises(DamagedFile):
        lab.take_stick(file.getvalue())
    assert lab.rows(tables.records) == []


@sqlite_only
def test_a_stick_works_with_accents_litter_folders_and_renamed_files(lab, database, tmp_path):
    stick, db = tmp_path / "Clé de Zoé", ("--db", database)
    for folder in ("mars 2026", "$RECYCLE.BIN", ".Trashes", "old.tbrecords"):
        (stick / folder).mkdir(parents=True)
    for litter in ("._a.tbrecords", "._a.invitation", "$RECYCLE.BIN/$R1.tbrecords", "Thumbs.db"):
        (stick / litter).write_bytes(b"litter")
    stations = {name: lab.new_station() for name in ("Égide", "Lira")}
    for name, station in stations.items():
        add_slides(station, [1])
        json_lines(tbscreen_lab, "invite", name, "--usb", stick, *db)
        enrol = ("enrol", "--data", station.home.folder, "--usb")
        if name == "Lira":
            assert "Lira.invitation, Égide.invitation" in refusal(tbscreen, *enrol, stick)
        json_lines(tbscreen, *enrol, stick / "Lira.invitation" if name == "Lira" else stick)
        json_lines(tbscreen, "sync", "--usb", stick, "--data", station.home.folder)
        (written,) = stick.glob("tbscreen-*")
        written.rename(stick / "mars 2026" / f"{name} (copie).TBRECORDS")
    assert len(json_lines(tbscreen_lab, "import", stick, *db)) == 2
    for station in stations.values():
        (line,) = json_lines(tbscreen, "sync", "--usb", stick, "--data", station.home.folder)
        assert (line["delivered"], line["waiting"]) == (4, 0)


@sqlite_only
def test_records_are_taken_in_even_if_their_receipts_cannot_be_written(lab, database, tmp_path):
    stations = {name: lab.enrolled(name) for name in ("Gulu", "Lira")}
    for name, station in stations.items():
        add_slides(station, [1])
        (tmp_path / f"{name}.tbrecords").write_bytes(station.export())
    (tmp_path / "Gulu.tbreceipts").mkdir()
    assert "receipts could not be" in refusal(tbscreen_lab, "import", tmp_path, "--db", database)
    for name, station in stations.items():
        lab.assert_holds_exactly(name, station)
