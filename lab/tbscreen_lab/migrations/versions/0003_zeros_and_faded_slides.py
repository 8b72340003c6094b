"""What DHIS2 was sent, and the findings of slides that only the second reader could read."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    key = ("server", "period", "org_unit", "operand")
    op.create_table("dhis2_cells", *(sa.Column(name, sa.Text(), primary_key=True) for name in key))
    op.execute(
        """
        UPDATE recheck_slides SET finding = CASE
            WHEN reported = 'negative' AND second = 'scanty' THEN 'low false negative'
            WHEN reported = 'negative' THEN 'high false negative'
            WHEN reported = 'scanty' AND second = 'negative' THEN 'low false positive'
            WHEN second = 'negative' THEN 'high false positive'
            ELSE 'quantification error'
        END
        WHERE third = 'incomplete'
        """
    )
