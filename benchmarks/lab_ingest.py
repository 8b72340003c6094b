"""How fast the lab takes in results when many stations call at once.

Runs on PostgreSQL if TBSCREEN_TEST_POSTGRES holds a URL, and otherwise on SQLite. The lab is a
real `tbscreen-lab serve` on 127.0.0.1, without TLS. Each invented station has its own key and
connection; its messages are sealed beforehand, since a real one does that on its own processor.
"""

import http.client
import os
import random
import statistics
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import click
import sqlalchemy as sa
from nacl.signing import SigningKey

from tbscreen.core.records import digest
from tbscreen.sync.envelope import seal, unseal
from tbscreen.sync.wire import SYNC_PATH, Enrol, Holdings, Mark, Piece, Push, SentRecord
from tbscreen_lab import tables
from tbscreen_lab.database import open_database, writing
from tbscreen_lab.supervision_tables import results
from tbscreen_lab.sync.desk import Desk
from tbscreen_lab.sync.enrolment import invite
from tests.lab.databases import postgres_schema
from tests.reports.clinic import Clinic
from tests.sync.network import lab_process

TARGET_PER_S = 500
SLIDES_PER_DAY = 30
GALLERIES, GALLERY_BYTES = 10, 16_000  # for each station
SINGLE_SLIDES = 3


class Caller:
    def __init__(self, engine, desk, number):
        self.chance, self.lab = random.Random(number), desk.key.verify_key
        self.key, self.clinic = SigningKey.generate(), Clinic(f"{number:016x}")
        self.serial, self.head = 0, Mark(0, "0" * 16)
        with writing(engine) as connection:
            code = invite(connection, f"Clinic {number}")
        desk.enrol(self.key.verify_key, Enrol(code, self.clinic.station, ""))

    def sealed(self, **cargo):
        return seal(Push(self.head, marks=[self.head], **cargo), self.key, self.lab)

    def sync_of(self, slides):
        """A comparison, then each slide's five records, from registration to release."""
        records = []
        for _ in range(slides):
            self.serial += 1
            grade = self.chance.choices(["negative", "scanty", "1+", "3+"], [90, 3, 4, 3])[0]
            gallery = self.chance.randbytes(GALLERY_BYTES if self.serial <= GALLERIES else 16)
            name = self.clinic.register(self.serial)
            scan = self.clinic.scan(name, grade, 3, gallery)
            self.clinic.review(name, scan, (0,), (1, 2))
            self.clinic.release(name, grade, scan=scan)
            own = self.clinic.records[-5:]
            thread = own[0].hash[:16]
            records += [SentRecord(record.seq, record.content, thread) for record in own]
        requests = [self.sealed(), self.sealed(records=records)]
        self.head = Mark(records[-1].seq, digest(records[-1].content)[:16])
        return requests

    def galleries(self):
        first = list(self.clinic.pictures.items())[:GALLERIES]
        return [self.sealed(pieces=[Piece(1, 0, name, len(one), 0, one) for name, one in first])]


def call_at_once(port, callers, conversations):
    """The seconds that all took, and that each answer took."""
    gate, waits = threading.Barrier(len(callers) + 1), []

    def converse(requests):
        gate.wait()
        answers = []
        with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=120)) as connection:
            for request in requests:
                asked = time.perf_counter()
                connection.request("POST", SYNC_PATH, request)
                answers.append(connection.getresponse().read())
                waits.append(time.perf_counter() - asked)
        return answers

    with ThreadPoolExecutor(len(callers)) as pool:
        answered = pool.map(converse, conversations)
        gate.wait()
        start = time.perf_counter()
        answered = list(answered)
        took = time.perf_counter() - start
    for caller, requests, answers in zip(callers, conversations, answered, strict=True):
        for request, answer in zip(requests, answers, strict=True):
            if unseal(answer, caller.key, Holdings, request)[1].refused:
                raise SystemExit("The lab refused something.")
    return took, waits


def stored_bytes(engine):
    size = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
    if engine.dialect.name == "postgresql":
        size = """SELECT sum(pg_total_relation_size(oid)) FROM pg_class
            WHERE relkind = 'r' AND relnamespace = current_schema()::regnamespace"""
    with engine.connect() as connection:
        return int(connection.scalar(sa.text(size)))


def check_nothing_lost(engine, callers):
    with engine.connect() as connection:
        held = sorted(connection.scalars(sa.select(tables.records.c.hash)))
        counts = [
            connection.scalar(sa.select(sa.func.count()).select_from(table))
            for table in (results, tables.pictures)
        ]
    sent = sorted(record.hash for caller in callers for record in caller.clinic.records)
    expected = [sum(caller.serial for caller in callers), GALLERIES * len(callers)]
    if held != sent or counts != expected:
        raise SystemExit(f"Lost or doubled: {len(held)} of {len(sent)}, {counts} of {expected}.")
    print(f"None lost or doubled: {len(held):,} records, {counts[0]:,} results")


def measure(engine, port, station_count, days):
    desk = Desk(engine)
    callers = [Caller(engine, desk, number) for number in range(station_count)]

    def syncs(count, slides):
        return [[one for _ in range(count) for one in each.sync_of(slides)] for each in callers]

    slides, empty = station_count * days * SLIDES_PER_DAY, stored_bytes(engine)
    took, waits = call_at_once(port, callers, syncs(days, SLIDES_PER_DAY))
    print(f"{station_count} stations at once, each with {days} days of {SLIDES_PER_DAY} slides:")
    print(f"  {slides / took:.0f} slide results a second (target: at least {TARGET_PER_S})")
    print(f"  answers took {statistics.median(waits):.1f} s, at most {max(waits):.1f} s")
    print(f"  {(stored_bytes(engine) - empty) / slides / 1000:.1f} KB of database for each slide")
    took, _ = call_at_once(port, callers, [caller.galleries() for caller in callers])
    print(
        f"Galleries of {GALLERY_BYTES // 1000} KB: {station_count * GALLERIES / took:.0f} a second"
    )
    took, _ = call_at_once(port, callers, syncs(SINGLE_SLIDES, 1))
    print(f"Syncs of one slide each: {station_count * SINGLE_SLIDES / took:.0f} a second")
    check_nothing_lost(engine, callers)


@click.command()
@click.option("--stations", "station_count", default=200)
@click.option("--days", default=3)
@click.option("--workers", default=2, help="On PostgreSQL.")
def main(station_count, days, workers):
    with ExitStack() as stack:
        if server := os.environ.get("TBSCREEN_TEST_POSTGRES"):
            target = stack.enter_context(postgres_schema(server))
        else:
            target = f"{stack.enter_context(tempfile.TemporaryDirectory())}/lab.sqlite"
            workers = 1
        engine = open_database(target, create=True)
        stack.callback(engine.dispose)
        print(f"{engine.dialect.name}, {workers} worker(s), {os.cpu_count()} cores in all")
        measure(engine, stack.enter_context(lab_process(target, workers)), station_count, days)


if __name__ == "__main__":
    main()
