"""The station's SQLite file: a chain of records, and the pictures that they name."""

import os
import sqlite3
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from types import TracebackType
from typing import Self

from sqlite_utils import Database

from tbscreen.core.durable import sync_folder
from tbscreen.core.records import Body, Record, digest
from tbscreen.store import schema
from tbscreen.store.codec import SomeBody, body_of, decode_record, plain_body
from tbscreen.store.errors import StoreDamaged, StoreError, explain

_WAIT_FOR_WRITER_S = 30
_PAGE = 1000


class Store:
    """One connection, for one thread at a time. Use it in a `with` block."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            if not path.exists():
                _create(path)
            self.db = _connect(path)
            self._migrate()
        except (sqlite3.Error, UnicodeDecodeError) as error:
            explain(error, path)
            raise StoreDamaged(path, "its tables cannot be read or brought up to date") from error

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self.close()
        explain(error, self.path)

    def close(self) -> None:
        self.db.close()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All or nothing, and on the disk when the outermost block ends."""
        try:
            if self.db.conn.in_transaction:
                with self.db.atomic():
                    yield
                return
            # Taking the write lock first keeps two writers from extending the same head.
            self.db.execute("BEGIN IMMEDIATE")
            try:
                yield
                self.db.commit()
            finally:
                self.db.rollback()
        except sqlite3.Error as error:
            explain(error, self.path)
            raise

    @property
    def station(self) -> str:
        return str(self.db.execute("SELECT id FROM station").fetchone()[0])

    def head(self) -> tuple[int, str]:
        """The newest record's number and hash, or (0, "")."""
        seq, head = self.db.execute("SELECT head_seq, head FROM station").fetchone()
        return seq, head

    def append(
        self,
        subject: str,
        body: Body,
        attachments: Sequence[bytes] = (),
        at: datetime | None = None,
    ) -> Record:
        with self.transaction():
            seq, previous = self.head()
            record = Record(
                station=self.station,
                seq=seq + 1,
                previous=previous,
                at=(at or datetime.now().astimezone()).isoformat(timespec="seconds"),
                kind=body.kind,
                subject=subject,
                body=plain_body(body),
                attachments=tuple(self.put_blobs(attachments)),
            )
            content = record.content
            name = digest(content)
            self.db.execute(
                "INSERT INTO records VALUES (?, ?, ?, ?, ?)",
                (record.seq, name, record.kind, subject, content),
            )
            self.db.execute("UPDATE station SET head_seq = ?, head = ?", (record.seq, name))
        return record

    def record(self, record_hash: str) -> Record | None:
        query = "SELECT content FROM records WHERE hash = ?"
        row = self.db.execute(query, (record_hash,)).fetchone()
        return self.decode(row[0]) if row else None

    def records(
        self, *, kind: str | None = None, subject: str | None = None, after: int = 0
    ) -> Iterator[Record]:
        """Records in order. Read a page at a time, since an open cursor would block writers."""
        filters = {"kind": kind, "subject": subject}
        where = "".join(f" AND {name} = :{name}" for name in filters if filters[name] is not None)
        # Without the hint, SQLite may walk every record of the kind to find one subject's.
        index = "" if subject is None else "INDEXED BY records_by_subject"
        query = f"SELECT seq, content FROM records {index} WHERE seq > :after{where} ORDER BY seq"
        while True:
            rows = self.db.execute(f"{query} LIMIT {_PAGE}", {**filters, "after": after}).fetchall()
            yield from (self.decode(content) for _, content in rows)
            if len(rows) < _PAGE:
                return
            after = rows[-1][0]

    def bodies(self, shape: type[SomeBody], subject: str) -> list[SomeBody]:
        """Every record of one kind about one subject, oldest first."""
        return [body_of(record, shape) for record in self.records(kind=shape.kind, subject=subject)]

    def put_blobs(self, contents: Sequence[bytes]) -> list[str]:
        hashes = [digest(content) for content in contents]
        if hashes:
            with self.transaction():
                rows = zip(hashes, contents, strict=True)
                self.db.conn.executemany("INSERT OR IGNORE INTO blobs VALUES (?, ?)", rows)
        return hashes

    def blob(self, blob_hash: str) -> bytes | None:
        row = self.db.execute("SELECT content FROM blobs WHERE hash = ?", (blob_hash,)).fetchone()
        return row[0] if row else None

    def decode(self, content: bytes) -> Record:
        try:
            return decode_record(content)
        except ValueError as error:
            raise StoreDamaged(self.path, "a record is unreadable") from error

    def _migrate(self) -> None:
        version, newest = schema.version_of(self.db), len(schema.migration_scripts())
        if version == 0:
            raise StoreDamaged(self.path, "it is empty or is not a station's store")
        if version > newest:
            raise StoreError(f"{self.path} comes from a newer tbscreen. Update the software.")
        if version < newest:
            with self.transaction():
                schema.apply_pending(self.db)


def _connect(path: Path) -> Database:
    connection = sqlite3.connect(path, timeout=_WAIT_FOR_WRITER_S, check_same_thread=False)
    db = Database(connection, execute_plugins=False)
    # With a rollback journal, anything less than EXTRA can lose the last commit in a power cut.
    # WAL is avoided: the Pi's SQLite can corrupt it when two connections write and checkpoint.
    db.execute("PRAGMA synchronous = EXTRA")
    db.execute("PRAGMA foreign_keys = ON")
    # An erased name must not linger in free pages.
    db.execute("PRAGMA secure_delete = ON")
    return db


def _create(path: Path) -> None:
    """Build the store aside, so that an empty file under its name can only mean damage."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=path.parent, prefix=f".{path.name}.") as draft:
        with _connect(Path(draft.name)) as db, db.atomic():
            schema.apply_pending(db)
        # A link, unlike a rename, cannot replace a store that another process has just made.
        with suppress(FileExistsError):
            os.link(draft.name, path)
    sync_folder(path.parent)
