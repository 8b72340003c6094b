"""A scan's fields and results in the store."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tbscreen.core.clinic_records import ScanExtended
from tbscreen.core.errors import BadInput
from tbscreen.core.records import Record, digest
from tbscreen.core.scan_records import (
    Candidate,
    Field,
    ScanResult,
    ScanStarted,
    conclude,
    never_negative,
)
from tbscreen.core.sequential import Evidence
from tbscreen.store.codec import body_of, decode_field, encode_field
from tbscreen.store.database import Store
from tbscreen.store.errors import StoreDamaged
from tbscreen.store.gallery import GALLERY_SIZE, GalleryItem, pack_gallery


@dataclass(frozen=True, slots=True)
class Scan:
    name: str
    started_at: str
    started: ScanStarted
    result: ScanResult  # for an unfinished scan, the evidence so far; never negative
    finished: bool
    finished_at: str = ""
    least_area_um2: int = 0  # that a person has asked for, by extending it

    def is_complete(self, evidence: Evidence) -> bool:
        return evidence.area_um2 >= self.least_area_um2 and self.started.rule.is_complete(evidence)


def add_field(
    store: Store, scan: str, field: Field, crops: Sequence[bytes], fingerprint: bytes
) -> str:
    """Commit a field with its crops, and return its hash."""
    content = encode_field(field)
    with store.transaction():
        store.put_blobs(crops)
        row = (scan, field.number, content, fingerprint)
        store.db.execute("INSERT INTO fields VALUES (?, ?, ?, ?)", row)
    return digest(content)


def fields_of(store: Store, scan: str) -> list[Field]:
    rows = store.db.execute("SELECT content FROM fields WHERE scan = ? ORDER BY number", (scan,))
    try:
        return [decode_field(content) for (content,) in rows.fetchall()]
    except ValueError as error:
        raise StoreDamaged(store.path, "a field is unreadable") from error


def fingerprints_of(store: Store, scan: str) -> list[bytes]:
    query = "SELECT fingerprint FROM fields WHERE scan = ? AND length(fingerprint) ORDER BY number"
    return [fingerprint for (fingerprint,) in store.db.execute(query, (scan,))]


def candidates_of(store: Store, scan: str) -> list[Candidate]:
    """Every candidate of a scan; its place in this list is its number."""
    return [candidate for field in fields_of(store, scan) for candidate in field.candidates]


def gallery_of(store: Store, candidates: Sequence[Candidate], numbers: Sequence[int]) -> bytes:
    items = []
    for number in numbers:
        jpeg = store.blob(candidates[number].crop)
        if jpeg is None:
            raise StoreDamaged(store.path, "a crop is missing")
        items.append(GalleryItem(number, candidates[number].score_milli, jpeg))
    return pack_gallery(items)


def best_first(candidates: Sequence[Candidate]) -> list[int]:
    return sorted(range(len(candidates)), key=lambda number: -candidates[number].score_milli)


def best_gallery(store: Store, candidates: Sequence[Candidate]) -> bytes:
    return gallery_of(store, candidates, best_first(candidates)[:GALLERY_SIZE])


def result_from_fields(scan: str, started: ScanStarted, fields: Sequence[Field]) -> ScanResult:
    if not fields:
        return conclude(scan, started, scan, Evidence(), {})
    refused = Counter(str(field.reason) for field in fields if field.reason)
    return conclude(scan, started, digest(encode_field(fields[-1])), fields[-1].evidence, refused)


def scan_named(store: Store, scan: str) -> Scan:
    record = store.record(scan)
    if record is None or record.kind != ScanStarted.kind:
        raise BadInput("There is no such scan. Choose one from the results.")
    return _scan(store, record)


def scans(store: Store, specimen: str | None = None) -> Iterator[Scan]:
    """Stored scans, oldest first, finished or not."""
    for record in store.records(kind=ScanStarted.kind, subject=specimen):
        yield _scan(store, record)


def records_on(store: Store, kind: str, specimen: str, scan: str) -> list[Record]:
    return [one for one in store.records(kind=kind, subject=specimen) if one.body["scan"] == scan]


def _scan(store: Store, record: Record) -> Scan:
    name, started = record.hash, body_of(record, ScanStarted)
    results = records_on(store, ScanResult.kind, record.subject, name)
    extensions = records_on(store, ScanExtended.kind, record.subject, name)
    least_um2 = body_of(extensions[-1], ScanExtended).least_area_um2 if extensions else 0
    if len(results) > len(extensions):
        result = body_of(results[-1], ScanResult)
        return Scan(name, record.at, started, result, True, results[-1].at, least_um2)
    so_far = never_negative(result_from_fields(name, started, fields_of(store, name)))
    return Scan(name, record.at, started, so_far, False, "", least_um2)
