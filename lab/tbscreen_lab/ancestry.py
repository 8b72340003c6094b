"""Whether one record led to another, when a station's chain has forked."""

from typing import Any, NamedTuple

import sqlalchemy as sa

from tbscreen.core.records import Record
from tbscreen.store.codec import decode_record
from tbscreen_lab.tables import records


class _Run(NamedTuple):
    name: str
    start: int


class Ancestry:
    """Answers for the records placed in it. Within one run, it needs no query."""

    def __init__(self, connection: sa.Connection, station_id: int) -> None:
        self._connection = connection
        self._station_id = station_id
        self._runs: dict[int, _Run] = {}
        self._parents: dict[_Run, _Run | None] = {}

    def place(self, record: Record, run: str, run_start: int) -> None:
        # By identity, since hashing each record again would slow every sync.
        self._runs[id(record)] = _Run(run, run_start)

    def precedes(self, earlier: Record, later: Record) -> bool:
        if earlier.seq >= later.seq:
            return False
        run: _Run | None = self._runs[id(later)]
        while run is not None and run.start > earlier.seq:
            if run not in self._parents:
                self._parents[run] = self._parent(run)
            run = self._parents[run]
        # Across a missing record nothing shows a fork, and both belong to one thread.
        return run is None or run == self._runs[id(earlier)]

    def _parent(self, run: _Run) -> _Run | None:
        first = self._record(run.start, records.c.run == run.name)
        if first is None:
            return None
        parent = self._record(
            run.start - 1, records.c.hash == decode_record(first.content).previous
        )
        return None if parent is None else _Run(parent.run, parent.run_start)

    def _record(
        self, seq: int, condition: sa.ColumnElement[bool]
    ) -> sa.Row[*tuple[Any, ...]] | None:
        query = sa.select(records.c.run, records.c.run_start, records.c.content).where(
            records.c.station_id == self._station_id, records.c.seq == seq, condition
        )
        return self._connection.execute(query).first()
