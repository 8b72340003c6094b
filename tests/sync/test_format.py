"""Properties of the sync format, for any message and any damage."""

import io
import itertools
import zlib
from contextlib import suppress
from dataclasses import replace
from types import SimpleNamespace

import msgspec
import pytest
import sqlalchemy as sa
from hypothesis import given, settings
from hypothesis import strategies as st
from nacl.signing import SigningKey

from tbscreen.core.errors import BadInput
from tbscreen.core.records import digest
from tbscreen.reports.periods import Period
from tbscreen.reports.standing import results_of
from tbscreen.store.codec import decode_record
from tbscreen.sync import errors, usb, wire
from tbscreen.sync.envelope import seal, seal_packed, unseal
from tbscreen_lab import exports, listing, tables, totals
from tbscreen_lab.database import open_database
from tbscreen_lab.sync.enrolment import station_named
from tests.lab.supervision import deliver
from tests.reports.clinic import Clinic
from tests.reports.recount import counts_in
from tests.sync.rig import Lab, add_slide

ALICE, BOB = SigningKey(bytes(32)), SigningKey(bytes([1]) * 32)
ANY_MESSAGE = wire.Upward | wire.Downward
QUARTER = Period.parse("2026Q1")

counts = st.integers(0, 2**31 - 1)
hashes = st.binary(min_size=32, max_size=32).map(bytes.hex)
short_hashes = hashes.map(lambda text: text[:16])
lines = st.text(st.characters(codec="utf-8", min_codepoint=32), max_size=20)
content = st.binary(max_size=40)
marks = st.builds(wire.Mark, counts, short_hashes)


def few(items):
    return st.lists(items, max_size=3)


pushes = st.builds(
    wire.Push,
    marks,
    few(marks),
    few(st.builds(wire.SentRecord, counts, content, short_hashes)),
    few(st.builds(wire.Piece, counts, st.integers(-1, 63), hashes, counts, counts, content)),
    lines,
    few(hashes),
    lines,
    st.none() | st.integers(1 - 2**40, 2**40 - 1),
)
upward = (
    pushes
    | st.builds(wire.Enrol, lines, short_hashes, lines, content)
    | st.builds(wire.Fetch, hashes, counts, st.integers(1, wire.MAX_BUDGET_BYTES))
)
wants = st.builds(wire.Want, counts, st.integers(-1, 63), counts)
holdings = st.builds(
    wire.Holdings,
    marks,
    few(st.builds(wire.Held, counts, marks, few(wants), st.booleans())),
    few(st.builds(wire.Refusal, counts, st.integers(-2, 63), lines)),
    st.booleans(),
    few(st.builds(wire.Message, lines, lines, content)),
    few(st.builds(wire.Offer, lines, hashes, hashes, counts)),
)
messages = (
    upward
    | holdings
    | st.builds(wire.Enrolled, lines, content)
    | st.builds(wire.BundlePiece, hashes, counts, content)
)


@st.composite
def damaged(draw, whole):
    """Cut short, with a byte changed, or with a stretch lost, added or overwritten."""
    at = draw(st.sampled_from(range(len(whole))))
    changed = bytes([whole[at] ^ draw(st.integers(1, 255))]) + whole[at + 1 :]
    spliced = draw(content) + whole[at + draw(st.integers(0, 40)) :]
    rest = draw(st.sampled_from([changed, b"", spliced]))
    return whole[:at] + (changed if rest == whole[at:] else rest)


@given(messages, content)
def test_any_message_comes_back_as_it_was_sent(message, request):
    sealed = seal(message, ALICE, BOB.verify_key, request)
    assert unseal(sealed, BOB, ANY_MESSAGE, request) == (ALICE.verify_key, message)


@given(messages, st.data())
def test_any_damage_to_a_sealed_message_is_refused(message, data):
    with pytest.raises(errors.SyncError):
        unseal(data.draw(damaged(seal(message, ALICE, BOB.verify_key))), BOB, ANY_MESSAGE)


@given(st.binary(), st.sampled_from([0, 4, 12, 44, 108]))
def test_any_bytes_are_refused_however_well_they_begin(rest, kept):
    start = seal(wire.Push(wire.NO_RECORD), ALICE, BOB.verify_key)[:kept]
    with pytest.raises(errors.SyncError):
        unseal(start + rest + bytes(108), BOB, ANY_MESSAGE)


@given(st.binary())
def test_signed_nonsense_is_refused_as_malformed(nonsense):
    for packed in (nonsense, zlib.compress(nonsense)):
        with pytest.raises(errors.Malformed):
            unseal(seal_packed(packed, ALICE, BOB.verify_key), BOB, wire.Upward)


@given(st.lists(st.binary(min_size=1, max_size=9), max_size=4))
def test_a_file_gives_back_its_frames_and_any_shorter_one_is_refused(frames):
    usb.write_frames(file := io.BytesIO(), usb.RECORDS_HEADING, frames)
    whole = file.getvalue()
    assert list(usb.read_frames(io.BytesIO(whole), usb.RECORDS_HEADING)) == frames
    for length in range(len(whole)):
        with pytest.raises((usb.DamagedFile, usb.WrongFile)):
            list(usb.read_frames(io.BytesIO(whole[:length]), usb.RECORDS_HEADING))


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    lab = Lab(open_database(folder / "lab.sqlite", create=True), folder)
    lab.engine.dispose()
    sa.event.listen(lab.engine, "connect", lambda db, _: db.execute("PRAGMA synchronous = OFF"))
    station = lab.enrolled("Gulu")
    for serial in range(3):
        add_slide(station.store, serial, bytes([serial]) * 300)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(usb, "MAX_BUDGET_BYTES", 400)
        stick = station.export()
    yield SimpleNamespace(
        lab=lab, station=station, stick=stick, empty=lab.back_up(), names=itertools.count()
    )
    lab.close()
    lab.engine.dispose()


def assert_results_follow_from_the_records(lab, name):
    station_id = lab.do(station_named, name)
    records = [decode_record(row.content) for row in lab.rows(tables.records, name)]
    expected = results_of(sorted(records, key=lambda record: record.seq))
    everything = listing.Selection(station_id, tests=tuple(listing.DECISIONS))
    found = [one.result for one in listing.every(lab.engine, everything)]
    assert sorted(found, key=repr) == sorted(expected, key=repr)
    counted = lab.do(totals.by_period, [QUARTER], station_id)[QUARTER]
    assert counted == counts_in(QUARTER, expected)


@settings(max_examples=40)
@given(data=st.data())
def test_a_damaged_stick_is_reported_stores_only_whole_records_and_confirms_no_more(site, data):
    lab, station = site.lab, site.station
    lab.restore(site.empty)
    station.ledger.write("comparison", None)
    try:
        imported, receipts = lab.take_stick(data.draw(damaged(site.stick)))
    except BadInput:
        assert lab.rows(tables.records) == []
        return
    held = {digest(row.content) for row in lab.rows(tables.records)}
    pictures = {digest(row.content) for row in lab.rows(tables.pictures)}
    assert held <= set(station.hashes())
    assert pictures <= station.pictures()
    assert imported.damaged or (len(held), len(pictures)) == (12, 3)
    assert_results_follow_from_the_records(lab, "Gulu")
    with suppress(BadInput):
        station.read_receipts(data.draw(damaged(receipts)))
    assert station.backlog().delivered <= len(held)
    station.read_receipts(receipts)
    lab.take_stick(station.export())
    lab.assert_holds_exactly("Gulu", station)


@given(message=upward, data=st.data())
def test_whatever_a_station_signs_is_answered_or_refused_and_stores_no_record(site, message, data):
    own, before = site.station.ledger.enrolment(), site.lab.rows(tables.records)
    encoded = msgspec.msgpack.encode(message)
    packed = zlib.compress(data.draw(st.just(encoded) | damaged(encoded)))
    request = seal_packed(packed, own.key, own.lab)
    with suppress(errors.Malformed):
        assert unseal(site.lab.desk.answer(request), own.key, wire.Downward, request)
    assert site.lab.rows(tables.records) == before


odd_values = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**63 - 1) | st.text(max_size=8), few
) | st.sampled_from(["0001-01-01T00:00+14:00", "9999-12-31T23:59-12:00", "negative", "3+"])


@settings(max_examples=60)
@given(data=st.data(), value=odd_values)
def test_a_record_with_any_value_in_any_field_is_kept_and_can_be_exported(site, data, value):
    clinic, name = Clinic(), f"Clinic {next(site.names)}"
    clinic.slide(1, "negative")
    clinic.film("X1", 80, release=True)
    clinic.batch("B1")
    at = data.draw(st.sampled_from(range(len(clinic.records))))
    body = clinic.records[at].body
    odd = body | {data.draw(st.sampled_from(sorted(body))): value}
    clinic.records[at] = replace(clinic.records[at], body=odd)
    station_id = deliver(site.lab.engine, name, clinic)
    assert len(site.lab.rows(tables.records, name)) == len(clinic.records)
    assert_results_follow_from_the_records(site.lab, name)
    for export, _ in exports.STREAMED.values():
        assert b"".join(export(site.lab.engine, listing.Selection(station_id, QUARTER)))
