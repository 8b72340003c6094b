"""What the lab hands to stations when they call: recheck feedback and bundles."""

import secrets
from collections.abc import Sequence

import msgspec
import sqlalchemy as sa

from tbscreen.bundle.archive import Bundle, unpack_bundle
from tbscreen.core.errors import BadInput
from tbscreen.core.records import digest
from tbscreen.sync.feedback import Feedback
from tbscreen.sync.wire import BundlePiece, Fetch, Message, Offer
from tbscreen_lab.sync.enrolment import station_named
from tbscreen_lab.tables import bundle_offers, bundle_pieces, messages, now, stations

MAX_MESSAGE_BYTES = 2**17
_MESSAGES_AT_ONCE = 8
_PIECE_BYTES = 2**15

_MESSAGES = (
    sa.select(messages.c.id, messages.c.name, messages.c.delivered_at)
    .where(messages.c.station_id == sa.bindparam("station"))
    .order_by(messages.c.id)
)
_NEWEST_OFFERS = (
    sa.select(sa.func.max(bundle_offers.c.id))
    .where(
        bundle_offers.c.station_id.is_(None)
        | (bundle_offers.c.station_id == sa.bindparam("station"))
    )
    .group_by(bundle_offers.c.role)
)
_OFFERS = (
    sa.select(*(bundle_offers.c[name] for name in Offer.__struct_fields__))
    .where(bundle_offers.c.id.in_(_NEWEST_OFFERS))
    .order_by(bundle_offers.c.id)
)


def queue_feedback(connection: sa.Connection, station_id: int, feedback: Feedback) -> None:
    body = msgspec.json.encode(feedback)
    if len(body) > MAX_MESSAGE_BYTES:
        raise BadInput("The feedback is too long to send. Shorten the comment or recheck fewer.")
    # Under the station's lock, messages are committed in the order of their numbers.
    connection.execute(
        sa.select(stations.c.id).where(stations.c.id == station_id).with_for_update()
    )
    connection.execute(
        messages.insert().values(
            station_id=station_id,
            name=secrets.token_hex(8),
            kind=feedback.kind,
            body=body,
            queued_at=now(),
        )
    )


def messages_after(connection: sa.Connection, station_id: int, last: str) -> list[Message]:
    """The station has those up to `last`. If that name is unknown here, it gets them all again."""
    rows = connection.execute(_MESSAGES, {"station": station_id}).all()
    had = next((place for place, row in enumerate(rows, 1) if row.name == last), 0)
    if confirmed := [row.id for row in rows[:had] if row.delivered_at is None]:
        delivered = messages.update().where(messages.c.id.in_(confirmed))
        connection.execute(delivered.values(delivered_at=now()))
    if not (due := [row.id for row in rows[had : had + _MESSAGES_AT_ONCE]]):
        return []
    query = sa.select(messages.c.name, messages.c.kind, messages.c.body)
    query = query.where(messages.c.id.in_(due)).order_by(messages.c.id)
    return [Message(*row) for row in connection.execute(query)]


def publish(
    connection: sa.Connection, content: bytes, source: str, station_names: Sequence[str] = ()
) -> Bundle:
    """Offer a signed bundle to these stations, or to all, in place of the last of its role."""
    bundle, file_hash = unpack_bundle(content, source), digest(content)
    targets: list[int | None] = [station_named(connection, name) for name in station_names]
    if not connection.scalar(sa.select(sa.exists().where(bundle_pieces.c.file_hash == file_hash))):
        pieces = [
            {"file_hash": file_hash, "start": at, "content": content[at : at + _PIECE_BYTES]}
            for at in range(0, len(content), _PIECE_BYTES)
        ]
        connection.execute(bundle_pieces.insert(), pieces)
    offer = {
        "role": "xray" if bundle.manifest.kind == "xray" else "smear",
        "name": bundle.name[:200].replace("\0", " "),
        "bundle_sha256": bundle.sha256,
        "file_hash": file_hash,
        "size": len(content),
        "published_at": now(),
    }
    connection.execute(
        bundle_offers.insert(), [{**offer, "station_id": one} for one in targets or [None]]
    )
    return bundle


def offers_for(connection: sa.Connection, station_id: int) -> list[Offer]:
    return [Offer(*row) for row in connection.execute(_OFFERS, {"station": station_id})]


def bundle_piece(connection: sa.Connection, station_id: int, fetch: Fetch) -> BundlePiece:
    """Empty if the bundle is no longer offered to this station."""
    content = b""
    if any(offer.file_hash == fetch.file_hash for offer in offers_for(connection, station_id)):
        skip = fetch.start % _PIECE_BYTES
        query = sa.select(bundle_pieces.c.content).where(
            bundle_pieces.c.file_hash == fetch.file_hash,
            bundle_pieces.c.start >= fetch.start - skip,
            bundle_pieces.c.start < min(fetch.start + fetch.size, 2**31 - 1),
        )
        rows = connection.scalars(query.order_by(bundle_pieces.c.start))
        content = b"".join(rows)[skip : skip + fetch.size]
    return BundlePiece(fetch.file_hash, fetch.start, content)
