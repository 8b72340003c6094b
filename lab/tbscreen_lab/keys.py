"""Secrets that all workers share. They live in the database, so its backup holds them too."""

from secrets import token_bytes

import sqlalchemy as sa

from tbscreen_lab.database import upsert, writing
from tbscreen_lab.tables import secrets


def shared_secret(engine: sa.Engine, name: str) -> bytes:
    """32 random bytes, made on first use."""
    with writing(engine) as connection:
        new = upsert(connection, secrets).values(name=name, value=token_bytes(32))
        connection.execute(new.on_conflict_do_nothing())
        query = sa.select(secrets.c.value).where(secrets.c.name == name)
        return bytes(connection.execute(query).scalar_one())
