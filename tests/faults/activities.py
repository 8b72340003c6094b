"""What a station may be doing when it stops.

`prepare` fills the station's folder and one that is elsewhere. `work` yields a promise whenever a
user would be told that something is done. After the stop, `carry_on` must be able to finish.
"""

from contextlib import closing, contextmanager
from functools import cache
from unittest import mock

from msgspec.structs import replace
from nacl.signing import SigningKey

from tbscreen import load_detector
from tbscreen.bundle.archive import pack_bundle
from tbscreen.bundle.trust import open_bundle
from tbscreen.simulate.optics import Optics
from tbscreen.simulate.render import render
from tbscreen.simulate.smear import Smear
from tbscreen.station import clock, recovery, update
from tbscreen.station.automatic_backup import make_automatic_backup
from tbscreen.station.bundles import install_bundle
from tbscreen.station.restoring import SERIALS_SKIPPED
from tbscreen.station.screening import Screening
from tbscreen.store import register, scans, schema
from tbscreen.sync.ledger import Ledger
from tbscreen_lab import tables
from tbscreen_lab.database import open_database
from tests.station.desk import Desk
from tests.sync import rig

KEY = SigningKey(bytes(32))


def is_kept(home, kind, *facts):
    if kind == "bundle":
        return facts[0] in home.installed().history()
    with home.open_store() as store:
        if kind == "field":
            return len(scans.fields_of(store, facts[0])) >= facts[1]
        return store.record(facts[0]) is not None


def newest_record(store):
    return "record", store.head()[1]


class Activity:
    def prepare(self, home, elsewhere):
        with home.open_store() as store:
            desk = Desk(store)
            desk.by_eye(desk.specimen())
            yield newest_record(store)

    def start_up(self, home):
        recovery.recover(home)
        assert recovery.notice(home) is None, "the store was found damaged"

    def carry_on(self, home, elsewhere):
        assert all(is_kept(home, *promise) for promise in list(self.work(home, elsewhere)))


class Scanning(Activity):
    def __init__(self):
        smear, optics = Smear(seed=5, bacilli_per_mm2=150), Optics(width=800, height=600)
        self.frames = [render(smear, optics, x_um=400 * step).frame for step in range(5)]
        self.detector = load_detector("auramine", optics.um_per_px)
        analyses = [self.detector.analyse(frame) for frame in self.frames]
        self.bacilli = sum(len(analysis.detections) for analysis in analyses)
        assert self.bacilli > 0

    def work(self, home, elsewhere):
        with home.open_store() as store:
            if not (begun := list(scans.scans(store, "A"))):
                screening = Screening.start(store, self.detector, "A")
            elif not begun[0].finished:
                screening = Screening.resume(store, self.detector, begun[0].name)
            else:
                return
            yield "record", screening.scan
            for frame in self.frames[screening.frames :]:
                yield "field", screening.scan, screening.add_frame(frame, "").number
            assert screening.finish().result.evidence.bacilli == self.bacilli
            yield newest_record(store)


class Release(Activity):
    def work(self, home, elsewhere):
        with home.open_store() as store:
            desk = Desk(store)
            specimen = desk.specimen()
            yield newest_record(store)
            scan = desk.scan(specimen, candidates=12)
            desk.review(scan, confirmed=range(12))
            desk.release(scan)
            yield newest_record(store)
            desk.by_eye(specimen, version=2, reason="Read again")
            yield newest_record(store)


class Migration(Activity):
    def prepare(self, home, elsewhere):
        first = schema.migration_scripts()[:1]
        with (
            mock.patch.object(schema, "migration_scripts", return_value=first),
            home.open_store() as store,
        ):
            Desk(store).scan("A", candidates=30, fields=10)
            yield newest_record(store)

    def work(self, home, elsewhere):
        with home.open_store() as store:
            assert schema.version_of(store.db) == len(schema.migration_scripts()) > 1
            Desk(store).patient()
            yield newest_record(store)


class BundleInstall(Activity):
    def prepare(self, home, elsewhere):
        yield from super().prepare(home, elsewhere)
        home.accepted_keys.accept(bytes(KEY.verify_key).hex())

    def work(self, home, elsewhere):
        for name in ("first", "second"):
            yield "bundle", install_bundle(home, _site_bundle(name), name).sha256

    def carry_on(self, home, elsewhere):
        assert home.open_bundle().name in ("auramine", "first", "second")
        super().carry_on(home, elsewhere)


class Sync(Activity):
    """The lab runs in the same process, so both sides are stopped; only the station loses power."""

    def prepare(self, home, elsewhere):
        with _linked(home, elsewhere) as (lab, station):
            lab.enrolled("Gulu", station)
            desk = Desk(station.store)
            for _ in range(3):
                scan = desk.scan(desk.specimen(), candidates=40)
                desk.review(scan, confirmed=range(40))
                desk.release(scan)
            yield newest_record(station.store)

    def work(self, home, elsewhere):
        with _linked(home, elsewhere) as (_, station):
            assert station.sync().waiting == 0
            station.note("made between two syncs")
            yield newest_record(station.store)
            assert station.sync().waiting == 0

    def carry_on(self, home, elsewhere):
        with _linked(home, elsewhere) as (lab, station):
            assert station.backlog().delivered <= len(lab.rows(tables.records))
            station.sync()
            lab.assert_holds_exactly("Gulu", station)


class Backup(Activity):
    def work(self, home, elsewhere):
        make_automatic_backup(home)
        yield from ()


class Restore(Activity):
    def prepare(self, home, elsewhere):
        yield from super().prepare(home, elsewhere)
        make_automatic_backup(home)
        with home.store_path.open("r+b") as file:
            file.write(bytes(100))

    def work(self, home, elsewhere):
        recovery.recover(home)
        yield from ()

    def start_up(self, home):
        recovery.recover(home)
        assert recovery.notice(home).backup_at
        with home.open_store() as store:
            assert register.next_serial(store, clock.now().year) > SERIALS_SKIPPED
        assert list(home.folder.glob("set-aside-*.sqlite"))


class UndoneUpdate(Activity):
    """The new software has changed the store, and is then given up."""

    def work(self, home, elsewhere):
        with mock.patch.object(update, "_RELEASE_BYTES", 0):
            update.keep_store(home, "20300101-000000")
        with home.open_store() as store:
            store.db.execute("PRAGMA user_version = 1000")
        update.settle_store(home, "20200101-000000")
        yield from ()

    def start_up(self, home):
        update.settle_store(home, "20200101-000000")
        super().start_up(home)


class Careless(Activity):
    """Never flushes. The trials must catch it out."""

    def work(self, home, elsewhere):
        with home.open_store() as store:
            store.db.execute("PRAGMA synchronous = OFF")
            for _ in range(10):
                Desk(store).batch()
                yield newest_record(store)


@cache
def _site_bundle(name):
    built_in = open_bundle("auramine")
    return pack_bundle(replace(built_in.manifest, name=name), built_in.files, KEY)


@contextmanager
def _linked(home, elsewhere):
    engine = open_database(elsewhere / "lab.sqlite", create=True)
    lab = rig.Lab(engine, elsewhere)
    station = rig.Station(home.folder, rig.DirectLink(lab.desk))
    # The rig's own connection does not flush.
    station.store.close()
    with closing(home.open_store()) as station.store:
        station.ledger = Ledger(station.store)
        yield lab, station
    engine.dispose()


DAILY = [Scanning, Release, Migration, BundleInstall, Sync]
UPKEEP = [Backup, Restore, UndoneUpdate]
ACTIVITIES = {activity.__name__: activity for activity in [*DAILY, *UPKEEP, Careless]}
