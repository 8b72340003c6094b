"""Telling apart what happened under one name on two copies of a station.

A restored or cloned station reuses sequence numbers, and may give a specimen's name to a second
patient. Its records then form a tree, and each path through the tree is a history of its own.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from tbscreen.core.records import Record

Precedes = Callable[[Record, Record], bool]


def by_sequence(earlier: Record, later: Record) -> bool:
    """Ancestry in a station's own store, which never forks."""
    return earlier.seq < later.seq


@dataclass(slots=True)
class History:
    key: str  # the hash of the first record that no older history has
    records: list[Record]


def histories(records: Iterable[Record], precedes: Precedes) -> list[History]:
    """Split one subject's records. Each record must come after its ancestors."""
    found: list[History] = []
    for record in records:
        for history in found:
            if precedes(history.records[-1], record):
                history.records.append(record)
                break
        else:
            shared = ([old for old in other.records if precedes(old, record)] for other in found)
            found.append(History(record.hash, [*max(shared, key=len, default=[]), record]))
    return found
