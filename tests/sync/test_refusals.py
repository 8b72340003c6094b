"""Who may sync, and what the lab does with uploads that are not what they should be."""

import zlib
from dataclasses import replace
from datetime import timedelta

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from nacl.signing import SigningKey

from tbscreen.core.errors import BadInput
from tbscreen.core.records import digest
from tbscreen.sync import client, errors
from tbscreen.sync.backlog import Backlog, Refused
from tbscreen.sync.enrolling import new_code, plain_code
from tbscreen.sync.envelope import MAX_SEALED_BYTES, seal, seal_packed
from tbscreen.sync.wire import (
    MAX_PICTURE_BYTES,
    MAX_RECORD_BYTES,
    NO_RECORD,
    SYNC_PATH,
    Holdings,
    Piece,
    Push,
    SentRecord,
)
from tbscreen_lab import tables
from tbscreen_lab.app import create_app
from tbscreen_lab.sync import ingest
from tbscreen_lab.sync.enrolment import invite, revoke
from tests.sync.rig import DirectLink, add_slide

URL = ""  # these links have no address
ALICE, BOB = SigningKey(bytes(32)), SigningKey(bytes([1]) * 32)


def push(station, **cargo):
    enrolment = station.ledger.enrolment()
    return client.ask(station.link, enrolment, Push(NO_RECORD, **cargo), Holdings)


def sent(record, content=None):
    return SentRecord(record.seq, content or record.content, record.hash[:16])


def test_a_code_works_once_and_may_be_typed_loosely(lab):
    code, first, second = lab.do(invite, "Gulu"), lab.new_station(), lab.new_station()
    loosely = " " + code.lower().replace("-", " ").replace("0", "O").replace("1", "l")
    assert client.enrol(first.ledger, first.link, loosely, URL).name == "Gulu"
    with pytest.raises(errors.BadCode):
        client.enrol(second.ledger, second.link, code, URL)
    assert second.ledger.enrolment() is None


def test_enrolling_can_be_repeated_after_its_answer_is_lost(lab):
    class Deaf(DirectLink):
        def exchange(self, request):
            super().exchange(request)
            raise errors.LinkDown("no answer")

    code, station = lab.do(invite, "Gulu"), lab.new_station()
    with pytest.raises(errors.LinkDown):
        client.enrol(station.ledger, Deaf(lab.desk), code, URL)
    assert client.enrol(station.ledger, station.link, code, URL).name == "Gulu"
    assert len(lab.rows(tables.enrolments)) == 1


def test_a_wrong_replaced_or_expired_code_leaves_the_enrolment_as_it_was(lab, station):
    before, replaced, expired = station.ledger.enrolment(), *(lab.do(invite, "Lira") for _ in "ab")
    past = tables.now() - timedelta(seconds=1)
    for code in (new_code(), replaced, expired):
        if code == expired:
            lab.do(lambda db: db.execute(tables.invitations.update().values(expires_at=past)))
        with pytest.raises(errors.BadCode):
            client.enrol(station.ledger, station.link, code, URL)
    assert station.ledger.enrolment() == before


@pytest.mark.parametrize("name", ["", " ", "a" * 81, "Gulu\0"])
def test_an_unusable_station_name_is_refused(lab, name):
    with pytest.raises(BadInput, match="printable"):
        lab.do(invite, name)


def test_a_revoked_card_stays_out_even_after_its_clinic_enrols_again(lab, station):
    station.note("before")
    station.sync()
    lost_card = lab.new_station(copy_of=station)
    lab.do(revoke, "Gulu")
    station.note("after")
    with pytest.raises(errors.Revoked):
        station.sync()
    assert station.ledger.failure().code == "revoked"
    lab.enrolled("Gulu", station).sync()
    lost_card.note("from the lost card")
    with pytest.raises(errors.Revoked):
        lost_card.sync()
    with pytest.raises(errors.Revoked):
        lab.take_stick(lost_card.export())
    lab.assert_holds_exactly("Gulu", station)


def test_a_restored_lab_readmits_its_stations_unless_it_has_revoked_them(lab):
    lab.do(invite, "Lira")
    backup = lab.back_up()
    gulu, lira = lab.enrolled("Gulu"), lab.enrolled("Lira")
    lab.restore(backup)
    lab.do(revoke, "Lira")
    gulu.note("kept")
    gulu.sync()
    lab.assert_holds_exactly("Gulu", gulu)
    with pytest.raises(errors.Revoked):
        lira.sync()


def test_a_copied_card_cannot_have_its_results_counted_under_a_second_name(lab, station):
    add_slide(station.store, 1)
    station.sync()
    with pytest.raises(errors.AlreadyEnrolled):
        lab.enrolled("Lira", lab.new_station(copy_of=station))


def test_one_station_can_neither_read_nor_write_anothers(lab, station):
    other, picture = lab.enrolled("Lira"), b"a picture"
    delivered = station.note("delivered", [picture])
    push(station, records=[sent(delivered)])
    waiting = station.note("waiting")
    answer = push(
        other,
        marks=[station.ledger.mark(1)],
        records=[sent(waiting)],
        pieces=[Piece(1, 0, digest(picture), len(picture), 0, picture)],
    )
    assert (answer.held, [one.reason for one in answer.refused]) == ([], ["foreign"])
    assert [row.hash for row in lab.rows(tables.records)] == [delivered.hash]
    assert lab.rows(tables.pictures) == []


def test_bad_uploads_are_refused_and_later_good_ones_are_stored(lab, station):
    http, own = create_app(lab.engine).test_client(), station.ledger.enrolment()
    good = seal(Push(NO_RECORD), own.key, own.lab)
    uploads = [
        (b"", 400, "malformed"),
        (b'{"records": []}' * 20, 400, "malformed"),
        (good + bytes(MAX_SEALED_BYTES), 413, "too-large"),
        (good[:-1], 401, "bad-signature"),
        (good[:12] + bytes(ALICE.verify_key) + good[44:], 401, "bad-signature"),
        (seal(Push(NO_RECORD), ALICE, own.lab), 401, "unknown-station"),
        (seal(Push(NO_RECORD), own.key, BOB.verify_key), 401, "wrong-recipient"),
        (seal_packed(zlib.compress(bytes(20_000_000)), own.key, own.lab), 413, "too-large"),
        (seal_packed(b"not compressed", own.key, own.lab), 400, "malformed"),
        (seal({"type": "push", "head": 7}, own.key, own.lab), 400, "malformed"),
    ]
    for upload, status, code in uploads:
        response = http.post(SYNC_PATH, data=upload)
        assert (response.status_code, response.json["code"]) == (status, code)
    assert http.post(SYNC_PATH, data=good).status_code == 200


def test_each_bad_record_is_refused_alone(lab, station):
    first, bad, last = (station.note(number) for number in range(3))
    deep = msgspec.json.decode(b"[" * 30 + b"]" * 30)
    variants = {
        b"{": "malformed",
        b"[" * 100_000: "malformed",
        bad.content + b" ": "malformed",
        replace(bad, body={"text": deep}).content: "malformed",
        replace(bad, subject="a\0b").content: "malformed",
        replace(bad, seq=2**70).content: "malformed",
        replace(bad, subject="a" * 5000).content: "too-large",
        replace(bad, body={"text": "a" * MAX_RECORD_BYTES}).content: "too-large",
        replace(bad, format=2).content: "too-new",
    }
    answer = push(station, records=[sent(first), *(sent(bad, one) for one in variants), sent(last)])
    assert [one.reason for one in answer.refused] == list(variants.values())
    assert sorted(row.seq for row in lab.rows(tables.records)) == [1, 3]
    assert station.sync() == Backlog(3, 0, 0, [])
    lab.assert_holds_exactly("Gulu", station)


def test_a_record_that_the_lab_trips_on_is_reported_and_goes_once_the_lab_is_mended(
    lab, station, monkeypatch
):
    records = [station.note(number, subject=f"s{number}") for number in range(5)]

    def trip(_connection, _station, threads):
        if records[2].hash[:16] in threads:
            raise KeyError

    with monkeypatch.context() as patch:
        patch.setattr(ingest, "absorb", trip)
        assert station.sync() == Backlog(4, 0, 0, [Refused("s2", False, "malformed")])
        station.sync(link := DirectLink(lab.desk))
        assert len(link.requests) == 1
    station.ledger.forget_refusals()
    assert station.sync() == Backlog(5, 0, 0, [])
    lab.assert_holds_exactly("Gulu", station)


def test_what_is_damaged_or_too_large_at_the_station_blocks_nothing_else(lab, station):
    station.note("x" * MAX_RECORD_BYTES, subject="long")
    station.note("", [bytes(MAX_PICTURE_BYTES + 1)], subject="huge")
    rotten = station.note("", [b"picture"], subject="rotten picture")
    station.note("", subject="rotten record")
    station.note("", [b"good"], subject="good")
    station.store.db.executescript(
        f"""DROP TRIGGER blobs_never_change; DROP TRIGGER records_never_change;
        UPDATE blobs SET content = x'00' WHERE hash = '{rotten.attachments[0]}';
        UPDATE records SET content = x'00' WHERE seq = 4;"""
    )
    refused = [
        Refused("long", False, "too-large"),
        Refused("huge", True, "too-large"),
        Refused("rotten picture", True, "damaged"),
        Refused("rotten record", False, "damaged"),
    ]
    assert station.sync() == Backlog(3, 0, 0, refused)
    assert [row.content for row in lab.rows(tables.pictures)] == [b"good"]


def test_a_picture_that_does_not_match_its_hash_is_not_stored(lab, station):
    record = station.note("", [b"true"])
    false = Piece(1, 0, record.attachments[0], 4, 0, b"fake")
    assert push(station, records=[sent(record)], pieces=[false]).refused[0].reason == "damaged"
    station.sync()
    lab.assert_holds_exactly("Gulu", station)


def test_an_answer_to_another_request_confirms_nothing(lab, station):
    class Replaying(DirectLink):
        first = b""

        def exchange(self, request):
            self.first = self.first or super().exchange(request)
            return self.first

    station.note("never stored")
    with pytest.raises(errors.LinkDown, match="did not come from the lab"):
        station.sync(Replaying(lab.desk))
    assert station.backlog().delivered == 0


@given(st.text(max_size=24) | st.text("0189abzOIl- ", min_size=16, max_size=20))
def test_typed_text_is_a_code_in_one_spelling_or_is_refused(typed):
    try:
        code = plain_code(typed)
    except errors.BadCode:
        return
    assert len(code) == 19
    assert plain_code(code.lower()) == code
