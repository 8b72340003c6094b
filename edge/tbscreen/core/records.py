"""Immutable records, each named by the hash of its bytes and chained to the one before."""

import hashlib
import json
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

RECORD_FORMAT = 1


class Body(Protocol):
    """A frozen dataclass of text, integers, booleans and None. Floats have no one spelling."""

    kind: ClassVar[str]


@dataclass(frozen=True, slots=True)
class Record:
    station: str  # chosen at random when the store is made
    seq: int  # from 1; this, never the clock, gives the order
    previous: str  # the hash of record seq - 1, or "" for the first
    at: str  # ISO 8601 with offset, by the station's clock, which may be wrong
    kind: str
    subject: str  # what it is about, usually a specimen
    body: dict[str, Any]  # untyped here, so that kinds from a newer release pass through whole
    attachments: tuple[str, ...] = ()  # hashes of the pictures that travel with it
    format: int = RECORD_FORMAT

    @property
    def content(self) -> bytes:
        return canonical({name: getattr(self, name) for name in self.__slots__})

    @property
    def hash(self) -> str:
        return digest(self.content)


def canonical(value: Any) -> bytes:
    """JSON with sorted keys, no spaces and ASCII only."""
    return json.dumps(value, sort_keys=True, separators=(",", ":"), allow_nan=False).encode()


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
