"""Results and their totals, the lab's staff, and rechecking."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "fhir_receipts",
        sa.Column("server", sa.Text(), nullable=False),
        sa.Column("result_id", sa.BigInteger(), nullable=False),
        sa.Column("revision", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("server", "result_id"),
    )
    op.create_table(
        "login_attempts",
        sa.Column("name_hash", sa.Text(), nullable=False),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("next_at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("name_hash"),
    )
    op.create_index("ix_login_attempts_next_at", "login_attempts", ["next_at"])
    op.create_table(
        "transfer_pieces",
        sa.Column("owner", sa.Text(), nullable=False),
        sa.Column("transfer", sa.Text(), nullable=False),
        sa.Column("start", sa.BigInteger(), nullable=False),
        sa.Column("stored_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("content", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("owner", "transfer", "start"),
    )
    op.create_table(
        "users",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("role", sa.Text(), nullable=False),
        sa.Column("password_hash", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "logins",
        sa.Column("token_hash", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("expires_at", sa.DateTime(timezone=True), nullable=False),
        sa.ForeignKeyConstraint(
            ["name"],
            ["users.name"],
        ),
        sa.PrimaryKeyConstraint("token_hash"),
    )
    op.create_table(
        "rechecks",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("station_id", sa.Integer(), nullable=False),
        sa.Column("period", sa.Text(), nullable=False),
        sa.Column("drawn_by", sa.Text(), nullable=False),
        sa.Column("drawn_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("sent_at", sa.DateTime(timezone=True)),
        sa.Column("comment", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["station_id"],
            ["stations.id"],
        ),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("rechecks_by_station", "rechecks", ["station_id", "period"], unique=True)
    op.create_table(
        "results",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("station_id", sa.Integer(), nullable=False),
        sa.Column("thread", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("entry", sa.Text()),
        sa.Column("day", sa.Date(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("reader", sa.Text()),
        sa.Column("read_on", sa.Date()),
        sa.Column("revision", sa.Integer(), nullable=False),
        sa.Column("content", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(
            ["station_id"],
            ["stations.id"],
        ),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index("results_by_entry", "results", ["entry", "station_id"])
    op.create_index("results_by_name", "results", ["name", "station_id"])
    op.create_index("results_by_state", "results", ["state", "day", "id"])
    op.create_index("results_by_station", "results", ["station_id", "day", "id"])
    op.create_table(
        "tallies",
        sa.Column("period", sa.Text(), nullable=False),
        sa.Column("station_id", sa.Integer(), nullable=False),
        sa.Column("diagnosis_patients", sa.Integer(), nullable=False),
        sa.Column("diagnosis_patients_positive", sa.Integer(), nullable=False),
        sa.Column("follow_up_patients", sa.Integer(), nullable=False),
        sa.Column("follow_up_patients_positive", sa.Integer(), nullable=False),
        sa.Column("diagnosis_slides", sa.Integer(), nullable=False),
        sa.Column("diagnosis_slides_positive", sa.Integer(), nullable=False),
        sa.Column("follow_up_slides", sa.Integer(), nullable=False),
        sa.Column("follow_up_slides_positive", sa.Integer(), nullable=False),
        sa.Column("diagnosis_scanty", sa.Integer(), nullable=False),
        sa.Column("diagnosis_1_plus", sa.Integer(), nullable=False),
        sa.Column("diagnosis_2_plus", sa.Integer(), nullable=False),
        sa.Column("diagnosis_3_plus", sa.Integer(), nullable=False),
        sa.Column("specimens", sa.Integer(), nullable=False),
        sa.Column("rejected", sa.Integer(), nullable=False),
        sa.Column("unreleased", sa.Integer(), nullable=False),
        sa.Column("inconclusive", sa.Integer(), nullable=False),
        sa.Column("corrected", sa.Integer(), nullable=False),
        sa.Column("timed", sa.Integer(), nullable=False),
        sa.Column("within_24_hours", sa.Integer(), nullable=False),
        sa.Column("within_48_hours", sa.Integer(), nullable=False),
        sa.Column("batches", sa.Integer(), nullable=False),
        sa.Column("batches_failed", sa.Integer(), nullable=False),
        sa.Column("scanned_negatives", sa.Integer(), nullable=False),
        sa.Column("films", sa.Integer(), nullable=False),
        sa.Column("films_referred", sa.Integer(), nullable=False),
        sa.Column("films_refused", sa.Integer(), nullable=False),
        sa.Column("simulated", sa.Integer(), nullable=False),
        sa.Column("false_alarm_sum", sa.BigInteger(), nullable=False),
        sa.Column("false_alarm_squares", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(
            ["station_id"],
            ["stations.id"],
        ),
        sa.PrimaryKeyConstraint("period", "station_id"),
    )
    op.create_index("ix_tallies_station_id", "tallies", ["station_id"])
    op.create_table(
        "recheck_slides",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("recheck_id", sa.Integer(), nullable=False),
        sa.Column("result_id", sa.BigInteger(), nullable=False),
        sa.Column("specimen", sa.Text(), nullable=False),
        sa.Column("method", sa.Text(), nullable=False),
        sa.Column("reported", sa.Text(), nullable=False),
        sa.Column("second", sa.Text()),
        sa.Column("second_by", sa.Text()),
        sa.Column("third", sa.Text()),
        sa.Column("third_by", sa.Text()),
        sa.Column("finding", sa.Text()),
        sa.ForeignKeyConstraint(
            ["recheck_id"],
            ["rechecks.id"],
        ),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_recheck_slides_recheck_id", "recheck_slides", ["recheck_id"])
    op.create_index("recheck_slides_by_finding", "recheck_slides", ["finding", "recheck_id"])
