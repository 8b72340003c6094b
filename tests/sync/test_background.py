import itertools
import random

import pytest

from tbscreen.station import background_sync, syncing
from tbscreen.station.background_sync import BackgroundSync, Schedule
from tbscreen_lab import tables
from tbscreen_lab.sync.enrolment import invite
from tests.lab.databases import sqlite_only
from tests.sync.network import Relay
from tests.sync.rig import add_slide, eventually


def test_tries_grow_further_apart_but_never_miss_a_few_minutes_of_link():
    schedule, tries = Schedule(random.Random(1)), []
    for second in range(7200):
        if schedule.is_due(second, news=True):
            tries.append(second)
            schedule.failed(second, "link-down")
    gaps = [later - earlier for earlier, later in itertools.pairwise(tries)]
    assert gaps[0] <= 5
    assert min(gaps[5:]) >= 60
    assert max(gaps) <= 120


@pytest.mark.parametrize(("news", "least", "most"), [(True, 48, 56), (False, 16, 33)])
def test_a_working_day_takes_a_few_dozen_connections_however_busy(news, least, most):
    schedule, syncs = Schedule(random.Random(1)), 0
    for second in range(8 * 3600):
        if schedule.is_due(second, news):
            schedule.succeeded(second, news)
            syncs += 1
    assert least <= syncs <= most


def test_a_revoked_station_does_not_spend_its_airtime_asking():
    schedule = Schedule(random.Random(1))
    schedule.failed(0, "revoked")
    assert not schedule.is_due(800, news=True)


@sqlite_only
def test_results_go_by_themselves_once_the_link_is_back(lab, port, monkeypatch):
    for name in ("LOOK_EVERY_S", "FIRST_GATHER_S", "FIRST_RETRY_S"):
        monkeypatch.setattr(background_sync, name, 0.02)
    monkeypatch.setattr("tbscreen.sync.client._PAUSES_S", ())
    station = lab.new_station()
    background = BackgroundSync(station.home)
    background.start()
    with Relay(port) as relay:
        syncing.enrol(station.home, relay.url, lab.do(invite, "Gulu"))
        eventually(lambda: station.ledger.comparison().at)
        relay.down = True
        add_slide(station.store, 1, b"gallery")
        eventually(station.ledger.failure)
        relay.down = False
        eventually(lambda: lab.rows(tables.pictures))
        background.stop()
    lab.assert_holds_exactly("Gulu", station)
