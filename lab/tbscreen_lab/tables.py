"""What the lab holds for its stations. The migrations make these tables; a test compares them."""

from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa

metadata = sa.MetaData()

# SQLite numbers rows by itself only under the name INTEGER, which is 64 bits there.
RowId = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


class Moment(sa.TypeDecorator[datetime]):
    """A time that is read back in UTC from either database."""

    impl = sa.DateTime(timezone=True)
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and value.astimezone(UTC)

    def process_result_value(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        if value is None:
            return None
        return value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC)


def now() -> datetime:
    return datetime.now(UTC)


def station_column(**options: Any) -> sa.Column[int]:
    return sa.Column("station_id", sa.Integer, sa.ForeignKey("stations.id"), **options)


# Keys that every worker must share.
secrets = sa.Table(
    "secrets",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("value", sa.LargeBinary, nullable=False),
)

stations = sa.Table(
    "stations",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("name", sa.Text, nullable=False, unique=True),
    sa.Column("enrolled_at", Moment),  # empty while only invited
    sa.Column("revoked_at", Moment),
    sa.Column("last_heard_at", Moment),
    sa.Column("last_heard_by", sa.Text),  # link or usb
    sa.Column("software", sa.Text),
    sa.Column("clock_ahead_s", sa.BigInteger),  # at the last sync over a link
    # Set when two different records share a number: a restored backup or a cloned card.
    sa.Column("forked_seq", sa.BigInteger),  # the lowest such number
    sa.Column("forked_at", Moment),  # when one last arrived
)

invitations = sa.Table(
    "invitations",
    metadata,
    sa.Column("code_hash", sa.Text, primary_key=True),
    station_column(nullable=False),
    sa.Column("expires_at", Moment, nullable=False),
)

# A station gains one for each code that it uses, such as after its card is replaced.
enrolments = sa.Table(
    "enrolments",
    metadata,
    sa.Column("public_key", sa.Text, primary_key=True),
    station_column(nullable=False, index=True),
    sa.Column("store", sa.Text, nullable=False),
    sa.Column("first_record", sa.Text, nullable=False),
    sa.Column("newest_seq", sa.BigInteger, nullable=False),
    sa.Column("revoked", sa.Boolean, nullable=False),
)

records = sa.Table(
    "records",
    metadata,
    sa.Column("id", RowId, primary_key=True),
    station_column(nullable=False),
    sa.Column("store", sa.Text, nullable=False),
    sa.Column("seq", sa.BigInteger, nullable=False),
    sa.Column("hash", sa.Text, nullable=False),
    # A run is an unbroken, unbranched piece of a chain, named after its first record.
    sa.Column("run", sa.Text, nullable=False),
    sa.Column("run_start", sa.BigInteger, nullable=False),
    # Shared by the records about one subject. Unlike the subject's name, it differs between
    # two specimens that took the same name on either side of a fork.
    sa.Column("thread", sa.Text, nullable=False),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("subject", sa.Text, nullable=False),
    sa.Column("content", sa.LargeBinary, nullable=False),
    sa.Column("received_at", Moment, nullable=False),
    sa.Index("records_by_seq", "station_id", "seq", "hash", unique=True),
    sa.Index("records_by_thread", "station_id", "thread"),
)

pictures = sa.Table(
    "pictures",
    metadata,
    station_column(primary_key=True),
    sa.Column("hash", sa.Text, primary_key=True),
    sa.Column("content", sa.LargeBinary, nullable=False),
)

# What a stored record names and the lab still lacks: a picture, or shared patient details.
wanted = sa.Table(
    "wanted",
    metadata,
    station_column(primary_key=True),
    sa.Column("run", sa.Text, primary_key=True),
    sa.Column("seq", sa.BigInteger, primary_key=True),
    sa.Column("place", sa.Integer, primary_key=True),
    sa.Column("hash", sa.Text, nullable=False),
    sa.Column("received", sa.LargeBinary, nullable=False),
    sa.Index("wanted_by_hash", "station_id", "hash"),
)

# Empty unless a station's supervisor turns sharing on; emptied when it is turned off.
patients = sa.Table(
    "patients",
    metadata,
    station_column(primary_key=True),
    sa.Column("patient", sa.Text, primary_key=True),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("address", sa.Text, nullable=False),
    sa.Column("phone", sa.Text, nullable=False),
)

messages = sa.Table(
    "messages",
    metadata,
    sa.Column("id", RowId, primary_key=True),
    station_column(nullable=False, index=True),
    sa.Column("name", sa.Text, nullable=False),  # random: a restored lab would reuse an id
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("body", sa.LargeBinary, nullable=False),
    sa.Column("queued_at", Moment, nullable=False),
    sa.Column("delivered_at", Moment),
)

bundle_offers = sa.Table(
    "bundle_offers",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    station_column(),  # empty for all stations
    sa.Column("role", sa.Text, nullable=False),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("bundle_sha256", sa.Text, nullable=False),
    sa.Column("file_hash", sa.Text, nullable=False),
    sa.Column("size", sa.Integer, nullable=False),
    sa.Column("published_at", Moment, nullable=False),
)

bundle_pieces = sa.Table(
    "bundle_pieces",
    metadata,
    sa.Column("file_hash", sa.Text, primary_key=True),
    sa.Column("start", sa.Integer, primary_key=True),
    sa.Column("content", sa.LargeBinary, nullable=False),
)
