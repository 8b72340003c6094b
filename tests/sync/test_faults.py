"""Thousands of random faults, after which the lab must hold every record exactly once."""

import itertools
import random
import time
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime

import sqlalchemy as sa

from tbscreen.sync.backlog import Backlog
from tbscreen.sync.errors import LinkDown, SyncError
from tbscreen.sync.usb import DamagedFile
from tbscreen_lab.supervision_tables import results
from tests.sync.rig import add_slide

LINK_FAULTS = ("request lost", "answer lost", "duplicate", "late", "garbled", "stale", "lab killed")
OTHER_FAULTS = ("station killed", "lab restored", "clock jump", "card cloned", "stick damaged")


class Killed(BaseException):
    """Stops a side between two statements; its open transaction is rolled back, as by a kill."""


class Storm:
    """Plays the link, and fate."""

    def __init__(self, lab, seed):
        self.lab, self.chance, self.faults = lab, random.Random(seed), Counter()
        self.late, self.last_answer, self.sticks = [], b"", []
        self.lab_fuse = self.station_fuse = 0
        self.now = time.time()
        self.serials = itertools.count(1)
        self.backups = []
        self.copies = {}
        for event in ("before_cursor_execute", "commit"):
            sa.event.listen(lab.engine, event, self.burn_lab_fuse)

    def burn_lab_fuse(self, *_):
        self.lab_fuse -= 1
        if self.lab_fuse == 0:
            raise Killed

    def burn_station_fuse(self, *_):
        self.station_fuse -= 1
        if self.station_fuse == 0:
            raise Killed

    def exchange(self, request):
        fault = self.chance.choice(LINK_FAULTS) if self.chance.random() < 0.55 else None
        if fault == "lab killed":
            return self.answer_unless_killed(request)
        self.faults.update([fault] if fault else [])
        if fault == "late":
            self.late.append(request)
        if fault in ("request lost", "late"):
            raise LinkDown(fault)
        if fault == "garbled":
            request = self.garbled(request)
        if fault == "duplicate":
            self.lab.desk.answer(request)
        before, self.last_answer = self.last_answer, self.lab.desk.answer(request)
        if fault == "answer lost":
            raise LinkDown(fault)
        return before if fault == "stale" else self.last_answer

    def answer_unless_killed(self, request):
        self.lab_fuse = self.chance.randint(1, 14)
        try:
            return self.lab.desk.answer(request)
        except Killed:
            self.faults["lab killed"] += 1
            raise LinkDown("lab killed") from None
        finally:
            self.lab_fuse = 0

    def garbled(self, content):
        at = self.chance.randrange(len(content))
        return content[:at] + bytes([content[at] ^ 0x10]) + content[at + 1 :]

    def step(self):
        name = self.chance.choice(sorted(self.copies))
        station = self.chance.choice(self.copies[name])
        actions = {
            self.work: 30,
            self.sync: 40,
            self.sync_until_killed: 12,
            self.deliver_late: 12,
            self.jump_clock: 6,
            self.write_stick: 2,
            self.carry_stick: 2,
            self.back_up: 2,
            self.restore: 3,
            self.clone: 1,
        }
        (action,) = self.chance.choices(list(actions), list(actions.values()))
        with suppress(SyncError):
            action(name, station)

    def work(self, _, station):
        gallery = self.chance.randbytes(self.chance.choice((0, 500, 4000, 20_000)))
        at = datetime.fromtimestamp(self.now, UTC)
        add_slide(station.store, next(self.serials), gallery, at=at, chance=self.chance)

    def sync(self, _, station):
        station.sync(self)

    def sync_until_killed(self, _, station):
        self.station_fuse = self.chance.randint(1, 80)
        try:
            with station.store.db.tracer(self.burn_station_fuse):
                station.sync(self)
        except Killed:
            self.faults["station killed"] += 1
            station.store.close()
            station.open()

    def deliver_late(self, *_):
        if self.late:
            self.lab.desk.answer(self.late.pop(self.chance.randrange(len(self.late))))

    def jump_clock(self, *_):
        self.faults["clock jump"] += 1
        self.now = self.chance.uniform(0, 4e9)

    def write_stick(self, _, station):
        self.sticks.append((station, station.export()))

    def carry_stick(self, *_):
        if self.sticks:
            station, content = self.chance.choice(self.sticks)
            if self.chance.random() < 0.5:
                self.faults["stick damaged"] += 1
                content = content[:30] + self.garbled(content[30:])
            with suppress(DamagedFile):
                station.read_receipts(self.lab.take_stick(content)[1])

    def back_up(self, *_):
        self.backups = [*self.backups[-2:], self.lab.back_up()]

    def restore(self, *_):
        self.faults["lab restored"] += 1
        self.lab.restore(self.chance.choice(self.backups))

    def clone(self, name, station):
        """Also stands for a restored backup whose original is found again."""
        if len(self.copies[name]) < 3:
            self.faults["card cloned"] += 1
            self.copies[name].append(self.lab.new_station(copy_of=station))


def test_every_record_is_at_the_lab_exactly_once_after_thousands_of_faults(lab, monkeypatch):
    on_sqlite = lab.engine.dialect.name == "sqlite"
    storm = Storm(lab, seed=5 if on_sqlite else 6)
    if on_sqlite:
        lab.engine.dispose()
        sa.event.listen(lab.engine, "connect", lambda db, _: db.execute("PRAGMA synchronous = OFF"))
    monkeypatch.setattr(time, "time", lambda: storm.now)
    storm.back_up()  # from before any station enrolled
    storm.copies = {name: [lab.enrolled(name)] for name in ("Gulu", "Lira", "Arua")}
    while storm.faults.total() < (2000 if on_sqlite else 400):
        storm.step()
    assert not on_sqlite or all(storm.faults[fault] for fault in LINK_FAULTS + OTHER_FAULTS)

    for name, copies in storm.copies.items():
        for station in copies:
            assert station.sync() == Backlog(len(station.hashes()), 0, 0, [])
        lab.assert_holds_exactly(name, *copies)
    slides = next(storm.serials) - 1
    assert len({row.name for row in lab.rows(results)}) == len(lab.rows(results)) == slides
