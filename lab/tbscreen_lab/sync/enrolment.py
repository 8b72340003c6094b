"""Which stations may sync: invitations, the keys enrolled with them, and revocation."""

import unicodedata
from datetime import timedelta
from typing import Any

import msgspec
import sqlalchemy as sa
from nacl.exceptions import CryptoError
from nacl.signing import SigningKey, VerifyKey

from tbscreen.core.errors import BadInput
from tbscreen.core.records import digest
from tbscreen.sync.enrolling import INVITATION_SUFFIX, Invitation, new_code
from tbscreen.sync.errors import AlreadyEnrolled, BadCode, Revoked, UnknownStation
from tbscreen.sync.wire import Enrol, Enrolled
from tbscreen_lab.database import upsert
from tbscreen_lab.keys import shared_secret
from tbscreen_lab.tables import enrolments, invitations, now, records, stations

CODE_LASTS = timedelta(days=90)  # a stick may take weeks each way
MAX_NAME_CHARACTERS = 80

_ENROLMENT = sa.select(enrolments).where(enrolments.c.public_key == sa.bindparam("key"))


def lab_key(engine: sa.Engine) -> SigningKey:
    return SigningKey(shared_secret(engine, "lab"))


def invite(connection: sa.Connection, name: str) -> str:
    """A one-time code. It cancels the station's unused codes, but not its enrolled keys."""
    name = _plain(name)
    if not (0 < len(name) <= MAX_NAME_CHARACTERS and name.isprintable()):
        raise BadInput(
            f"A station's name needs 1 to {MAX_NAME_CHARACTERS} printable characters. "
            "Use the clinic's name."
        )
    station = _find(connection, name) or _add_station(connection, name)
    code = new_code()
    connection.execute(invitations.delete().where(invitations.c.station_id == station))
    connection.execute(
        invitations.insert().values(
            code_hash=digest(code.encode()), station_id=station, expires_at=now() + CODE_LASTS
        )
    )
    return code


def invitation_file(key: SigningKey, name: str, code: str) -> tuple[str, bytes]:
    """The name and content of the file that enrols a station with no link."""
    invitation = Invitation(_plain(name), bytes(key.verify_key).hex(), code)
    stem = "".join(letter if letter.isalnum() else "-" for letter in invitation.name)
    return stem + INVITATION_SUFFIX, msgspec.json.encode(invitation)


def revoke(connection: sa.Connection, name: str) -> None:
    """Refuse the station's keys and codes from now on. Its records stay."""
    station = station_named(connection, name)
    connection.execute(stations.update().where(stations.c.id == station).values(revoked_at=now()))
    connection.execute(invitations.delete().where(invitations.c.station_id == station))
    keys = enrolments.update().where(enrolments.c.station_id == station)
    connection.execute(keys.values(revoked=True))


def station_named(connection: sa.Connection, name: str) -> int:
    station = _find(connection, name)
    if station is None:
        raise BadInput(f"There is no station named {name!r}. Copy its name from the Stations page.")
    return station


def enrolment_of(connection: sa.Connection, sender: VerifyKey) -> sa.Row[Any]:
    enrolment = connection.execute(_ENROLMENT, {"key": bytes(sender).hex()}).first()
    if enrolment is None:
        raise UnknownStation
    if enrolment.revoked:
        raise Revoked
    return enrolment


def is_enrolled(connection: sa.Connection, key: bytes) -> bool:
    enrolment = connection.execute(_ENROLMENT, {"key": key.hex()}).first()
    return enrolment is not None and not enrolment.revoked


def admit(connection: sa.Connection, key: SigningKey, sender: VerifyKey, ask: Enrol) -> Enrolled:
    """Enrol a key, or confirm one that is enrolled already."""
    try:
        station = enrolment_of(connection, sender).station_id
    except UnknownStation:
        station = _use_code(connection, ask.code) or _readmit(connection, key, sender, ask)
        _refuse_second_name(connection, station, ask.first_record)
        enrolment = upsert(connection, enrolments).values(
            public_key=bytes(sender).hex(),
            station_id=station,
            store=ask.store,
            first_record=ask.first_record,
            newest_seq=0,
            revoked=False,
        )
        connection.execute(enrolment.on_conflict_do_nothing())
        enrolled = stations.update().where(stations.c.id == station)
        connection.execute(enrolled.values(enrolled_at=now(), revoked_at=None))
    name = connection.execute(
        sa.select(stations.c.name).where(stations.c.id == station)
    ).scalar_one()
    return Enrolled(name, bytes(key.sign(_certifying(sender) + name.encode())))


def _plain(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).split())


def _find(connection: sa.Connection, name: str) -> int | None:
    # The two databases disagree on letter case beyond ASCII.
    named = connection.execute(sa.select(stations.c.id, stations.c.name)).all()
    sought = _plain(name).casefold()
    return next((row.id for row in named if row.name.casefold() == sought), None)


def _add_station(connection: sa.Connection, name: str) -> int:
    connection.execute(upsert(connection, stations).values(name=name).on_conflict_do_nothing())
    return station_named(connection, name)


def _use_code(connection: sa.Connection, code: str) -> int | None:
    # Deleting is the claim: of two workers given one code, only one gets the row.
    claim = invitations.delete().where(
        invitations.c.code_hash == digest(code.encode()), invitations.c.expires_at > now()
    )
    station: int | None = connection.scalar(claim.returning(invitations.c.station_id))
    return station


def _certifying(sender: VerifyKey) -> bytes:
    return b"enrolled " + bytes(sender)


def _readmit(connection: sa.Connection, key: SigningKey, sender: VerifyKey, ask: Enrol) -> int:
    """Take back a station that this lab enrolled after the backup that it was restored from."""
    try:
        statement = key.verify_key.verify(ask.certificate)
    except CryptoError:
        raise BadCode from None
    if not statement.startswith(_certifying(sender)):
        raise BadCode
    name = statement.removeprefix(_certifying(sender)).decode()
    station = _find(connection, name) or _add_station(connection, name)
    if connection.scalar(sa.select(stations.c.revoked_at).where(stations.c.id == station)):
        raise Revoked
    return station


def _refuse_second_name(connection: sa.Connection, station: int, first_record: str) -> None:
    """A copied card under a second name would make each of its results count twice."""
    delivered = sa.exists().where(
        records.c.station_id == stations.c.id, records.c.seq == 1, records.c.hash == first_record
    )
    promised = sa.exists().where(
        enrolments.c.station_id == stations.c.id,
        enrolments.c.first_record == first_record,
        ~enrolments.c.revoked,
    )
    others = sa.select(stations.c.id).where(stations.c.id != station, delivered | promised)
    if first_record and connection.scalar(others.limit(1)):
        raise AlreadyEnrolled
