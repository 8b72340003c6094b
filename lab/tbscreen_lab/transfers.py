"""Large files to and from a browser, in pieces that fit the server's limit on a request."""

from collections.abc import Iterator
from datetime import timedelta

import sqlalchemy as sa

from tbscreen.core.errors import BadInput
from tbscreen_lab.database import upsert, writing
from tbscreen_lab.supervision_tables import transfer_pieces
from tbscreen_lab.tables import now

PIECE_BYTES = 2**20
MOST_BYTES = 2**30
_KEPT = timedelta(days=1)


def put_piece(engine: sa.Engine, owner: str, transfer: str, start: int, content: bytes) -> None:
    if start + len(content) > MOST_BYTES:
        raise BadInput("The file is over 1 GB. Check that it is the right one.")
    with writing(engine) as connection:
        if start == 0:
            stale = transfer_pieces.c.stored_at < now() - _KEPT
            connection.execute(transfer_pieces.delete().where(stale))
        piece = upsert(connection, transfer_pieces).values(
            owner=owner, transfer=transfer, start=start, stored_at=now(), content=content
        )
        connection.execute(piece.on_conflict_do_nothing())


def pieces(engine: sa.Engine, owner: str, transfer: str) -> Iterator[bytes]:
    """The file's pieces in order, up to the first that is missing."""
    start = 0
    while True:
        query = sa.select(transfer_pieces.c.content).where(
            _of(owner, transfer), transfer_pieces.c.start == start
        )
        with engine.connect() as connection:
            content = connection.scalar(query)
        if not content:
            return
        yield content
        start += len(content)


def discard(engine: sa.Engine, owner: str, transfer: str) -> None:
    with writing(engine) as connection:
        connection.execute(transfer_pieces.delete().where(_of(owner, transfer)))


def _of(owner: str, transfer: str) -> sa.ColumnElement[bool]:
    return (transfer_pieces.c.owner == owner) & (transfer_pieces.c.transfer == transfer)
