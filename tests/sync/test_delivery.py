import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime

import pytest

from tbscreen.core.clinic_records import Release
from tbscreen.core.grading import Grade
from tbscreen.core.sequential import Decision
from tbscreen.sync.backlog import Backlog, waiting_subjects
from tbscreen.sync.envelope import unseal
from tbscreen.sync.errors import LinkDown
from tbscreen.sync.wire import Holdings, Push
from tbscreen_lab import tables
from tbscreen_lab.derive import decode_result
from tbscreen_lab.supervision_tables import results
from tests.sync.rig import SCALE, DirectLink, add_slide


def picture(seed, size=3000):
    return random.Random(seed).randbytes(size)


def pushes(lab, link):
    return [unseal(request, lab.desk.key, Push)[1] for request in link.requests]


def statuses(lab):
    return sorted(decode_result(row.content).status for row in lab.rows(results))


class Breaking(DirectLink):
    """Carries so many bytes of requests, then nothing more."""

    def __init__(self, desk, lasts):
        super().__init__(desk)
        self.lasts = lasts

    def exchange(self, request):
        self.lasts -= len(request)
        if self.lasts < 0:
            raise LinkDown("cut")
        return super().exchange(request)


def test_what_waits_is_delivered_and_a_second_sync_only_compares(lab, station):
    names = [add_slide(station.store, serial, picture(serial)) for serial in (1, 2, 3)]
    assert station.backlog() == Backlog(0, 12, 3, [])
    assert waiting_subjects(station.ledger, 2) == [names[2], names[1]]
    assert station.sync() == Backlog(12, 0, 0, [])
    lab.assert_holds_exactly("Gulu", station)
    station.sync(link := DirectLink(lab.desk))
    assert [(push.records, push.pieces) for push in pushes(lab, link)] == [([], [])]


def test_every_result_goes_before_any_picture(lab, station):
    for serial in range(1, 61):
        add_slide(station.store, serial, picture(serial))
    station.sync(link := DirectLink(lab.desk))
    order = ["records" if one.records else "pictures" for one in pushes(lab, link)[1:]]
    assert order.count("records") > 1
    assert order == sorted(order, reverse=True)
    lab.assert_holds_exactly("Gulu", station)


def test_a_result_arrives_preliminary_then_final_then_corrected(lab, station):
    name = add_slide(station.store, 1, released=False)
    seen = []
    for version in (1, 2, 3):
        station.sync()
        seen += statuses(lab)
        release = Release(name, version, Decision.POSITIVE, Grade.ONE_PLUS, SCALE, "auramine", "G")
        station.store.append(name, release)
    assert seen == ["preliminary", "final", "corrected"]


def test_a_picture_larger_than_any_one_connection_carries_still_arrives(lab, station):
    station.note("film", [picture(1, 60_000)])
    links = [Breaking(lab.desk, lasts=12_000) for _ in range(15)]
    for link in links:
        with suppress(LinkDown):
            station.sync(link)
    assert (
        sum(
            len(piece.content)
            for one in links
            for push in pushes(lab, one)
            for piece in push.pieces
        )
        == 60_000
    )
    lab.assert_holds_exactly("Gulu", station)


def test_pushes_shrink_until_they_fit_a_link_that_drops_large_ones(lab, station):
    class Narrow(DirectLink):
        def exchange(self, request):
            if len(request) > 3000:
                raise LinkDown("too slow")
            return super().exchange(request)

    station.note("film", [picture(1, 30_000)])
    station.sync(Narrow(lab.desk))
    lab.assert_holds_exactly("Gulu", station)


def test_a_lost_answer_does_not_cause_a_resend(lab, station):
    class Deaf(DirectLink):
        def exchange(self, request):
            answer = super().exchange(request)
            if len(self.requests) == 2:
                raise LinkDown("no answer")
            return answer

    for serial in range(1, 101):
        add_slide(station.store, serial)
    station.sync(link := Deaf(lab.desk))
    assert sum(len(push.records) for push in pushes(lab, link)) == 400
    lab.assert_holds_exactly("Gulu", station)


def test_equal_pictures_are_sent_once_and_serve_both_records(lab, station):
    station.note("one", [picture(1, 9000), picture(1, 9000)])
    station.note("two", [picture(1, 9000), b""])
    station.sync(link := DirectLink(lab.desk))
    assert link.bytes < 12_000
    lab.assert_holds_exactly("Gulu", station)


def test_more_pictures_than_the_lab_lists_at_once_all_arrive(lab, station):
    with station.store.transaction():
        for number in range(130):
            station.note(number, [picture(number, 200), picture(-number - 1000, 300)])
    assert station.sync() == Backlog(130, 0, 0, [])
    lab.assert_holds_exactly("Gulu", station)


def test_a_record_made_during_a_sync_goes_with_it(lab, station):
    class Busy(DirectLink):
        def exchange(self, request):
            if len(self.requests) == 2:
                station.note("a correction")
            return super().exchange(request)

    station.note("film", [picture(1, 100_000)])
    station.sync(Busy(lab.desk))
    assert len(station.hashes()) == 2
    lab.assert_holds_exactly("Gulu", station)


def test_a_lab_restored_from_backup_is_sent_only_what_it_lost(lab, station):
    for serial in range(1, 21):
        add_slide(station.store, serial, picture(serial))
    station.sync()
    backup = lab.back_up()
    for serial in range(21, 24):
        add_slide(station.store, serial, picture(serial))
    station.sync()
    lab.restore(backup)
    station.sync(link := DirectLink(lab.desk))
    sent = pushes(lab, link)
    assert (sum(len(one.records) for one in sent), sum(len(one.pieces) for one in sent)) == (12, 3)
    lab.assert_holds_exactly("Gulu", station)


def test_a_restored_station_is_noticed_and_both_branches_are_kept(lab, station):
    add_slide(station.store, 1, picture(1))
    station.sync()
    restored = lab.new_station(copy_of=station)
    add_slide(station.store, 2, picture(2))
    station.sync()
    assert not station.ledger.comparison().diverged

    assert restored.sync() == Backlog(4, 0, 0, [])
    assert restored.ledger.comparison().diverged
    for serial in (2, 3):
        add_slide(restored.store, serial, picture(10 + serial), at=datetime(1970, 1, 1, tzinfo=UTC))
    assert restored.sync() == Backlog(12, 0, 0, [])
    lab.assert_holds_exactly("Gulu", station, restored)
    assert [row.forked_seq for row in lab.rows(tables.stations)] == [5]
    assert sorted(row.name for row in lab.rows(results)).count("2026-2-1") == 2
    for copy in (station, restored):
        copy.sync(link := DirectLink(lab.desk))
        assert len(link.requests) == 1
        assert copy.ledger.comparison().diverged


def test_a_replaced_card_adds_to_the_same_station_without_a_fork(lab, station):
    add_slide(station.store, 1)
    station.sync()
    card = lab.enrolled("gulu ")
    add_slide(card.store, 1)
    card.sync()
    lab.assert_holds_exactly("Gulu", station, card)
    assert [row.forked_seq for row in lab.rows(tables.stations)] == [None]
    assert not card.ledger.comparison().diverged


def test_the_lab_learns_how_wrong_a_stations_clock_is(lab, station, monkeypatch):
    class Clock:
        time = staticmethod(lambda: datetime.now(UTC).timestamp() - 86_400)

    monkeypatch.setattr("tbscreen.sync.outbox.time", Clock)
    station.sync()
    assert lab.rows(tables.stations)[0].clock_ahead_s == pytest.approx(-86_400, abs=60)


def test_the_same_push_reaching_several_workers_at_once_is_stored_once(lab, station):
    backup = lab.back_up()
    add_slide(station.store, 1, picture(1))
    station.sync(link := DirectLink(lab.desk))
    lab.restore(backup)
    with ThreadPoolExecutor(4) as workers:
        for request in link.requests:
            answers = workers.map(lab.desk.answer, [request] * 4)
            key = station.ledger.enrolment().key
            assert not any(unseal(one, key, Holdings, request)[1].refused for one in answers)
    lab.assert_holds_exactly("Gulu", station)
