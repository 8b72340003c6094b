"""Stations and a lab in one process, joined without a network."""

import io
import random
import shutil
import time
from dataclasses import dataclass
from typing import ClassVar

import sqlalchemy as sa

from tbscreen.core.clinic_records import Release, Specimen
from tbscreen.core.grading import Grade
from tbscreen.core.records import digest
from tbscreen.core.scan_records import ScanResult, ScanStarted
from tbscreen.core.sequential import PAPER_CALIBRATION, Decision, Evidence
from tbscreen.station.home import Home
from tbscreen.station.syncing import downloads_of
from tbscreen.sync import client, usb
from tbscreen.sync.backlog import backlog_of
from tbscreen.sync.ledger import Ledger
from tbscreen_lab import tables
from tbscreen_lab.database import writing
from tbscreen_lab.sync.desk import Desk
from tbscreen_lab.sync.enrolment import invite, station_named
from tbscreen_lab.sync.usb import import_file

SCALE = "who-fm-200x"


@dataclass(frozen=True)
class Note:
    """A kind of record that this release has never heard of."""

    kind: ClassVar[str] = "note-from-a-newer-release"

    text: object


def add_slide(store, serial, gallery=b"", *, released=True, at=None, chance=random):
    """The records of one slide, from registration to release."""
    name, scale = f"2026-{serial}-1", SCALE
    patient, day = chance.randbytes(8).hex(), "2026-02-03T09:00:00+03:00"
    specimen = Specimen(name, 2026, serial, 1, patient, day, "diagnosis", "Grace Achieng")
    started = ScanStarted(
        name, "auramine", "ab" * 32, "auramine", 250_000, scale, PAPER_CALIBRATION
    )
    count = chance.randrange(5, 49)
    evidence = Evidence(53, 15_700_000, count, count, -chance.randrange(10**11), True)
    positive = Decision.POSITIVE, Grade.SCANTY
    with store.transaction():
        store.append(name, specimen, at=at)
        scan = store.append(name, started, at=at).hash
        last_field = chance.randbytes(32).hex()
        result = ScanResult(name, scan, last_field, *positive, False, scale, "paper", evidence, {})
        store.append(name, result, [gallery] if gallery else [], at=at)
        if released:
            release = Release(name, 1, *positive, scale, "auramine", "Grace Achieng", scan=scan)
            store.append(name, release, at=at)
    return name


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


class DirectLink:
    def __init__(self, desk):
        self.desk = desk
        self.requests, self.bytes = [], 0

    def hello(self):
        return self.desk.hello("")

    def exchange(self, request):
        self.requests.append(request)
        answer = self.desk.answer(request)
        self.bytes += len(request) + len(answer)
        return answer


class Station:
    def __init__(self, folder, link=None):
        self.home, self.link = Home(folder), link
        self.open()

    def open(self):
        self.store = self.home.open_store()
        self.store.db.execute("PRAGMA synchronous = OFF")
        self.ledger = Ledger(self.store)

    def sync(self, link=None):
        sync = client.Sync(self.ledger, link or self.link, downloads_of(self.home), lambda _: None)
        return sync.run()

    def note(self, text, pictures=(), subject="note"):
        return self.store.append(subject, Note(text), pictures)

    def backlog(self):
        return backlog_of(self.ledger)

    def export(self):
        usb.write_records(self.ledger, downloads_of(self.home), file := io.BytesIO())
        return file.getvalue()

    def read_receipts(self, receipts):
        usb.read_receipts(self.ledger, downloads_of(self.home), io.BytesIO(receipts))

    def hashes(self):
        return [name for (name,) in self.store.db.execute("SELECT hash FROM records")]

    def pictures(self):
        return {name for record in self.store.records() for name in record.attachments}


class Lab:
    def __init__(self, engine, folder):
        self.engine, self.desk, self.folder = engine, Desk(engine), folder
        self.stations = []

    def close(self):
        for station in self.stations:
            station.store.close()

    def do(self, action, *arguments):
        with writing(self.engine) as connection:
            return action(connection, *arguments)

    def new_station(self, copy_of=None):
        folder = self.folder / f"station-{len(self.stations)}"
        if copy_of:
            shutil.copytree(copy_of.home.folder, folder)
        self.stations.append(Station(folder, DirectLink(self.desk)))
        return self.stations[-1]

    def enrolled(self, name, station=None):
        station = station or self.new_station()
        client.enrol(station.ledger, station.link, self.do(invite, name), url="")
        return station

    def take_stick(self, content):
        imported = import_file(self.engine, io.BytesIO(content), receipts := io.BytesIO())
        return imported, receipts.getvalue()

    def rows(self, table, name=None):
        with self.engine.connect() as connection:
            query = sa.select(table)
            if name:
                query = query.where(table.c.station_id == station_named(connection, name))
            return connection.execute(query).all()

    def back_up(self):
        return {table: self.rows(table) for table in tables.metadata.sorted_tables}

    def restore(self, backup):
        with writing(self.engine) as connection:
            for table in reversed(backup):
                connection.execute(table.delete())
            for table, rows in backup.items():
                if rows:
                    connection.execute(table.insert(), [row._asdict() for row in rows])

    def assert_holds_exactly(self, name, *stations):
        """Every record and picture of these copies of one station, once each, and nothing else."""
        held = sorted(digest(row.content) for row in self.rows(tables.records, name))
        assert held == sorted({one for station in stations for one in station.hashes()})
        pictures = sorted(digest(row.content) for row in self.rows(tables.pictures, name))
        assert pictures == sorted({one for station in stations for one in station.pictures()})
        assert self.rows(tables.wanted, name) == []
