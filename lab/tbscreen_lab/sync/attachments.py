"""What follows a record: its pictures, and patients' details if the station shares them.

The lab takes only what a stored record of the same station has named.
"""

from collections.abc import Sequence

import msgspec
import sqlalchemy as sa

from tbscreen.core.records import Record, digest
from tbscreen.sync.names import Details, NameSharing, PatientsShared
from tbscreen.sync.wire import DETAILS, MAX_PICTURE_BYTES, Piece, Refusal, Want
from tbscreen_lab.tables import patients, pictures, wanted

_HASHES_AT_ONCE = 5000

_HELD = sa.select(pictures.c.hash).where(
    pictures.c.station_id == sa.bindparam("station"),
    pictures.c.hash.in_(sa.bindparam("hashes", expanding=True)),
)
_NAMED = (wanted.c.station_id == sa.bindparam("station")) & wanted.c.hash.in_(
    sa.bindparam("hashes", expanding=True)
)
_RECEIVED = sa.select(wanted.c.hash, wanted.c.place, wanted.c.received).where(_NAMED)
_WANTED_IN_RUN = (
    sa.select(wanted.c.seq, wanted.c.place, sa.func.length(wanted.c.received))
    .where(
        wanted.c.station_id == sa.bindparam("station"),
        wanted.c.run == sa.bindparam("run"),
        wanted.c.seq <= sa.bindparam("last"),
    )
    .order_by(wanted.c.seq, wanted.c.place)
    .limit(sa.bindparam("most"))
)


def expect(
    connection: sa.Connection, station_id: int, fresh: Sequence[tuple[Record, str, str]]
) -> None:
    """Note what new records, each given with its hash and its run, still need."""
    named = list({name for record, _, _ in fresh for name in record.attachments})
    held: set[str] = set()
    for first in range(0, len(named), _HASHES_AT_ONCE):
        some = {"station": station_id, "hashes": named[first : first + _HASHES_AT_ONCE]}
        held.update(connection.scalars(_HELD, some))
    rows = []
    for record, record_hash, run in fresh:
        needs = [(place, name) for place, name in enumerate(record.attachments) if name not in held]
        if record.kind == PatientsShared.kind:
            needs.append((DETAILS, record_hash))
        row = {"station_id": station_id, "run": run, "seq": record.seq, "received": b""}
        rows += [{**row, "place": place, "hash": name} for place, name in needs]
    if rows:
        connection.execute(wanted.insert(), rows)
    for record, _, _ in fresh:
        if record.kind == NameSharing.kind and not record.body.get("on"):
            _erase_names(connection, station_id, record.seq)


def wanted_in(
    connection: sa.Connection, station_id: int, run: str, last: int, most: int
) -> list[Want]:
    limits = {"station": station_id, "run": run, "last": last, "most": most}
    return [Want(*row) for row in connection.execute(_WANTED_IN_RUN, limits)]


def store_pieces(
    connection: sa.Connection, station_id: int, pieces: Sequence[Piece]
) -> tuple[int, list[Refusal]]:
    """How many pictures these pieces complete, and the ones refused."""
    if not pieces:
        return 0, []
    received: dict[str, bytes] = {}
    details = set()
    sought = {"station": station_id, "hashes": [piece.hash for piece in pieces]}
    for name, place, part in connection.execute(_RECEIVED, sought):
        received[name] = max(part, received.get(name, b""), key=len)
        if place == DETAILS:
            details.add(name)
    whole, done, refused = [], [], []
    for piece in pieces:
        part = received.get(piece.hash)
        if part is None or piece.start > len(part):
            continue
        content = part[: piece.start] + piece.content
        if piece.size > MAX_PICTURE_BYTES:
            refused.append(Refusal(piece.seq, piece.place, "too-large"))
        elif len(content) < piece.size:
            if len(content) > len(part):
                received[piece.hash] = content
                _keep_part(connection, station_id, piece.hash, content)
        elif piece.hash in details and _store_details(connection, station_id, content):
            done.append(piece.hash)
            del received[piece.hash]
        elif digest(content) == piece.hash:
            whole.append({"station_id": station_id, "hash": piece.hash, "content": content})
            done.append(piece.hash)
            del received[piece.hash]
        else:
            refused.append(Refusal(piece.seq, piece.place, "damaged"))
            _keep_part(connection, station_id, piece.hash, b"")
    if whole:
        connection.execute(pictures.insert(), whole)
    if done:
        connection.execute(wanted.delete().where(_NAMED), {"station": station_id, "hashes": done})
    return len(whole), refused


def _keep_part(connection: sa.Connection, station_id: int, name: str, content: bytes) -> None:
    rows = wanted.update().where(wanted.c.station_id == station_id, wanted.c.hash == name)
    connection.execute(rows.values(received=content))


def _store_details(connection: sa.Connection, station_id: int, content: bytes) -> bool:
    try:
        details = msgspec.json.decode(content, type=Details)
    except (ValueError, RecursionError):
        return False
    own = patients.c.station_id == station_id
    connection.execute(patients.delete().where(own, patients.c.patient.in_(details)))
    rows = [
        {"station_id": station_id, "patient": code, **msgspec.structs.asdict(person)}
        for code, person in details.items()
        if person
    ]
    if rows:
        connection.execute(patients.insert(), rows)
    return True


def _erase_names(connection: sa.Connection, station_id: int, seq: int) -> None:
    connection.execute(patients.delete().where(patients.c.station_id == station_id))
    # Details still on their way, as on a slow stick, must not bring a name back.
    earlier = (wanted.c.station_id == station_id, wanted.c.place == DETAILS, wanted.c.seq < seq)
    connection.execute(wanted.delete().where(*earlier))
