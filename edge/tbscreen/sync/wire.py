"""What a station and its lab say to each other, over a link or in a file.

Every message may be repeated or lost without harm. Fields may be added; readers skip unknown ones.
"""

from typing import Annotated, Literal

from msgspec import Meta, Struct

SYNC_PATH = "/sync/v1"
HELLO_PATH = "/sync/v1/hello"

MAX_RECORD_BYTES = 2**18
MAX_PICTURE_BYTES = 2**23
MAX_ATTACHMENTS = 64
MAX_ITEMS = 1000  # records, pieces or marks in one push
MAX_BUDGET_BYTES = 2**18  # of pictures or of a bundle, in one message
SHORT_HASH = 16  # hexadecimal digits: enough to tell one station's records apart

# A place is a picture's position among its record's attachments, or one of these.
DETAILS = -1  # the patient details that a PatientsShared record stands for
RECORD = -2  # the record itself

Hash = Annotated[str, Meta(pattern=r"\A[0-9a-f]{64}\Z")]
ShortHash = Annotated[str, Meta(pattern=r"\A[0-9a-f]{16}\Z")]
Count = Annotated[int, Meta(ge=0, lt=2**31)]
Line = Annotated[str, Meta(max_length=200, pattern=r"\A[^\x00-\x1f]*\Z")]
Reason = Literal["too-large", "damaged", "malformed", "too-new", "foreign"]


class Mark(Struct, frozen=True, array_like=True):
    """Names one record. Since records are chained, it vouches for those before it."""

    seq: Count
    short_hash: ShortHash


NO_RECORD = Mark(0, "0" * SHORT_HASH)


class SentRecord(Struct, frozen=True, array_like=True):
    seq: Count
    content: bytes
    thread: ShortHash  # of the station's first record about the same subject


class Piece(Struct, frozen=True, array_like=True):
    """All or part of a picture, or all of some patients' details."""

    seq: Count
    place: Annotated[int, Meta(ge=DETAILS, lt=MAX_ATTACHMENTS)]
    hash: Hash  # of the picture; for details, of their record
    size: Count
    start: Count
    content: bytes


class Want(Struct, frozen=True, array_like=True, order=True):
    seq: int
    place: int
    start: int = 0  # the lab has this many bytes already


class Held(Struct, frozen=True, array_like=True):
    """The lab holds every record from `first` to `last`."""

    first: int
    last: Mark
    wanted: list[Want]
    wants_more: bool  # the list was cut: take all later pictures as wanted too


class Refusal(Struct, frozen=True, array_like=True):
    seq: int
    place: int
    reason: str  # a Reason, or one from a newer release


class Message(Struct, frozen=True, array_like=True):
    name: str
    kind: str
    body: bytes  # JSON


class Offer(Struct, frozen=True, array_like=True):
    name: str
    bundle_sha256: Hash
    file_hash: Hash
    size: Count


class Enrol(Struct, frozen=True, tag="enrol"):
    code: Line
    store: ShortHash
    first_record: Line
    certificate: bytes = b""  # readmits a station to a lab restored from before it enrolled


class Enrolled(Struct, frozen=True, tag="enrolled"):
    name: str
    certificate: bytes


class Push(Struct, frozen=True, tag="push", omit_defaults=True):
    """Store these, then say which of the marked records you hold."""

    head: Mark
    marks: Annotated[list[Mark], Meta(max_length=MAX_ITEMS)] = []
    records: Annotated[list[SentRecord], Meta(max_length=MAX_ITEMS)] = []
    pieces: Annotated[list[Piece], Meta(max_length=MAX_ITEMS)] = []
    last_message: Line = ""
    has_bundles: Annotated[list[Hash], Meta(max_length=16)] = []
    software: Line = ""
    clock: Annotated[int, Meta(gt=-(2**40), lt=2**40)] | None = None  # Unix time


class Holdings(Struct, frozen=True, tag="holdings", omit_defaults=True):
    head: Mark = NO_RECORD  # from the push that this answers
    held: list[Held] = []
    refused: list[Refusal] = []
    forked: bool = False
    messages: list[Message] = []
    offers: list[Offer] = []


class Fetch(Struct, frozen=True, tag="fetch"):
    file_hash: Hash
    start: Count
    size: Annotated[int, Meta(gt=0, le=MAX_BUDGET_BYTES)]


class BundlePiece(Struct, frozen=True, tag="bundle-piece"):
    file_hash: Hash
    start: Count
    content: bytes


Upward = Enrol | Push | Fetch
Downward = Enrolled | Holdings | BundlePiece
