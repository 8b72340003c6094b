"""What the lab works out from records, and what its own staff enter."""

import sqlalchemy as sa

from tbscreen.reports.indicators import FALSE_ALARM_SUMS, MEASURES, SIMULATED
from tbscreen_lab.tables import Moment, RowId, metadata, station_column

COUNTED = (*MEASURES, SIMULATED, *FALSE_ALARM_SUMS)

# What stands for each smear, film and stain batch. `content` is a reports.results.Result.
results = sa.Table(
    "results",
    metadata,
    sa.Column("id", RowId, primary_key=True),
    station_column(nullable=False),
    sa.Column("thread", sa.Text, nullable=False),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("entry", sa.Text),  # year and serial number, which a patient's specimens share
    sa.Column("day", sa.Date, nullable=False),
    sa.Column("state", sa.Text, nullable=False),  # see derive.state_of
    sa.Column("reader", sa.Text),  # who first released a smear
    sa.Column("read_on", sa.Date),
    sa.Column("revision", sa.Integer, nullable=False),
    sa.Column("content", sa.LargeBinary, nullable=False),
    sa.Index("results_by_name", "name", "station_id"),
    sa.Index("results_by_entry", "entry", "station_id"),
    sa.Index("results_by_station", "station_id", "day", "id"),
    sa.Index("results_by_state", "state", "day", "id"),
    # A link or a receipt for a deleted row must never come to mean another patient.
    sqlite_autoincrement=True,
)

# Running totals for each month and quarter, so that no page has to count results.
tallies = sa.Table(
    "tallies",
    metadata,
    sa.Column("period", sa.Text, primary_key=True),
    station_column(primary_key=True, index=True),
    *(sa.Column(measure, sa.Integer, nullable=False) for measure in (*MEASURES, SIMULATED)),
    *(sa.Column(measure, sa.BigInteger, nullable=False) for measure in FALSE_ALARM_SUMS),
)

# The revision of each result that a FHIR server has acknowledged.
fhir_receipts = sa.Table(
    "fhir_receipts",
    metadata,
    sa.Column("server", sa.Text, primary_key=True),
    sa.Column("result_id", sa.BigInteger, primary_key=True),
    sa.Column("revision", sa.Integer, nullable=False),
)

# The cells to which a DHIS2 server was sent a number above zero, and so may hold one.
dhis2_cells = sa.Table(
    "dhis2_cells",
    metadata,
    sa.Column("server", sa.Text, primary_key=True),
    sa.Column("period", sa.Text, primary_key=True),
    sa.Column("org_unit", sa.Text, primary_key=True),
    sa.Column("operand", sa.Text, primary_key=True),
)

users = sa.Table(
    "users",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("role", sa.Text, nullable=False),
    sa.Column("password_hash", sa.Text, nullable=False),
)

logins = sa.Table(
    "logins",
    metadata,
    sa.Column("token_hash", sa.Text, primary_key=True),
    sa.Column("name", sa.Text, sa.ForeignKey("users.name"), nullable=False),
    sa.Column("expires_at", Moment, nullable=False),
)

# Kept for unknown names too, so that a wait does not tell which names exist.
login_attempts = sa.Table(
    "login_attempts",
    metadata,
    sa.Column("name_hash", sa.Text, primary_key=True),
    sa.Column("attempts", sa.Integer, nullable=False),
    sa.Column("next_at", Moment, nullable=False, index=True),
)

rechecks = sa.Table(
    "rechecks",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    station_column(nullable=False),
    sa.Column("period", sa.Text, nullable=False),
    sa.Column("drawn_by", sa.Text, nullable=False),
    sa.Column("drawn_at", Moment, nullable=False),
    sa.Column("sent_at", Moment),  # when the feedback was queued
    sa.Column("comment", sa.Text, nullable=False),
    sa.Index("rechecks_by_station", "station_id", "period", unique=True),
)

recheck_slides = sa.Table(
    "recheck_slides",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("recheck_id", sa.Integer, sa.ForeignKey("rechecks.id"), nullable=False, index=True),
    sa.Column("result_id", sa.BigInteger, nullable=False),
    sa.Column("specimen", sa.Text, nullable=False),
    sa.Column("method", sa.Text, nullable=False),
    sa.Column("reported", sa.Text, nullable=False),  # as it stood when drawn
    sa.Column("second", sa.Text),
    sa.Column("second_by", sa.Text),
    sa.Column("third", sa.Text),
    sa.Column("third_by", sa.Text),
    sa.Column("finding", sa.Text),  # empty while a reading is due
    sa.Index("recheck_slides_by_finding", "finding", "recheck_id"),
)

# Files on their way between a browser and whichever worker answers next.
transfer_pieces = sa.Table(
    "transfer_pieces",
    metadata,
    sa.Column("owner", sa.Text, primary_key=True),
    sa.Column("transfer", sa.Text, primary_key=True),
    sa.Column("start", sa.BigInteger, primary_key=True),
    sa.Column("stored_at", Moment, nullable=False),
    sa.Column("content", sa.LargeBinary, nullable=False),
)
