"""From records to the results that stand."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from tbscreen.core.clinic_records import Release, Review, Specimen, StainBatch
from tbscreen.core.records import Record
from tbscreen.core.scan_records import ScanResult, ScanStarted
from tbscreen.core.sequential import Decision
from tbscreen.core.xray_records import XrayReading, XrayRelease, XrayResult
from tbscreen.reports.histories import History, Precedes, by_sequence, histories
from tbscreen.reports.periods import day_of
from tbscreen.reports.results import (
    Controls,
    Film,
    Proposal,
    Result,
    Signed,
    SignedFilm,
    Smear,
    Status,
)
from tbscreen.store.codec import body_of


def results_of(records: Iterable[Record], precedes: Precedes = by_sequence) -> list[Result]:
    """Every result in one station's records, which must hold all there is on each subject.

    Give them oldest first. Kinds that bear on no result are passed over.
    """
    subjects: defaultdict[tuple[_Reader, str], list[Record]] = defaultdict(list)
    for record in records:
        if record.kind in _KINDS:
            subjects[_KINDS[record.kind][1], record.subject].append(record)
    found: list[Result] = []
    for (read, _), about in subjects.items():
        lines = _distinct(histories(about, precedes))
        results = [result for history in lines for result in read(history)]
        found += [replace(result, twin=True) for result in results] if lines[1:] else results
    return found


def smears_of(records: Iterable[Record]) -> list[Smear]:
    return [result for result in results_of(records) if isinstance(result, Smear)]


def _distinct(lines: list[History]) -> list[History]:
    """Leave out a history that only edits the request of a patient whom another one covers."""
    if len(lines) == 1:
        return lines
    kept: list[History] = []
    for line in lines:
        for older in kept:
            if _covers(older, line):
                break
            if _covers(line, older):
                # The older key stays, since other systems may already hold a result under it.
                older.records = line.records
                break
        else:
            kept.append(line)
    return kept


def _findings(history: History) -> set[str]:
    """The records that say more than who asked for the test."""
    return {
        record.hash
        for record in history.records
        if record.kind != Specimen.kind or record.body.get("rejected")
    }


def _covers(whole: History, part: History) -> bool:
    def patient(history: History) -> object:
        named = [old.body.get("patient") for old in history.records if old.kind == Specimen.kind]
        return named[-1:]

    same = whole.records[0] == part.records[0] and patient(whole) == patient(part)
    return same and _findings(part) <= _findings(whole)


def _bodies(records: Sequence[Record]) -> Iterator[tuple[Record, object]]:
    """Each record with its typed body, or with None if that cannot be read."""
    for record in records:
        try:
            yield record, body_of(record, _KINDS[record.kind][0])
        except msgspec.ValidationError:
            yield record, None


def _signed_status(versions: Sequence[Signed | SignedFilm]) -> Status:
    return Status.CORRECTED if versions[-1].release.version > 1 else Status.FINAL


def _smears(history: History) -> list[Result]:
    kinds = {record.kind for record in history.records}
    if Specimen.kind in kinds or Release.kind in kinds:
        return [_smear(history.key, history.records)]
    # With no register entry, nothing says that two scans under one name are of one patient.
    by_scan: defaultdict[str, list[Record]] = defaultdict(list)
    for record in history.records:
        started = record.kind == ScanStarted.kind
        by_scan[record.hash if started else str(record.body.get("scan"))].append(record)
    own = [record.hash for record in history.records]
    own = own[own.index(history.key) :]
    keys = (next((r.hash for r in records if r.hash in own), "") for records in by_scan.values())
    return [
        _smear(key, records) for key, records in zip(keys, by_scan.values(), strict=True) if key
    ]


def _smear(key: str, records: Sequence[Record]) -> Smear:
    specimen, unreadable, positive_since_release = None, False, False
    scans: dict[str, Proposal] = {}
    versions: list[Signed] = []
    for record, body in _bodies(records):
        if isinstance(body, Specimen):
            specimen = body
        elif isinstance(body, Release):
            versions.append(Signed(record.at, body))
            positive_since_release = False
        elif isinstance(body, ScanStarted):
            scan = _started(record, body)
            scans[scan.scan] = scan
        elif isinstance(body, ScanResult):
            unnamed = Proposal(
                scan=body.scan,
                at=record.at,
                bundle="",
                bundle_sha256="",
                stain="",
                scale=body.scale,
            )
            scans[body.scan] = _finished(scans.get(body.scan, unnamed), body, record.attachments)
            positive_since_release |= body.decision is Decision.POSITIVE
        elif isinstance(body, Review):
            if body.scan in scans:
                scans[body.scan] = _reviewed(scans[body.scan], body, record.attachments)
        else:
            unreadable = True
    # Should two releases claim one version, a negative never hides the other.
    versions.sort(key=lambda one: (one.release.version, one.release.decision != Decision.NEGATIVE))
    if unreadable:
        status = Status.PRELIMINARY
    elif specimen and specimen.rejected:
        status = Status.REJECTED
    elif versions:
        status = _signed_status(versions)
    else:
        status = Status.PRELIMINARY if scans else Status.WAITING
    smear = Smear(
        key=key,
        station=records[-1].station,
        name=records[0].subject,
        day=day_of(specimen.received_at if specimen else "", records[0].at),
        changed_at=records[-1].at,
        status=status,
        unreadable=unreadable,
        specimen=specimen,
        scans=tuple(scans.values()),
        versions=tuple(versions),
    )
    doubted = positive_since_release and smear.released and smear.decision is Decision.NEGATIVE
    return replace(smear, doubted=True) if doubted else smear


def _started(record: Record, started: ScanStarted) -> Proposal:
    return Proposal(
        scan=record.hash,
        at=record.at,
        bundle=started.bundle,
        bundle_sha256=started.bundle_sha256,
        stain=started.stain,
        scale=started.scale,
        camera=started.camera,
    )


def _finished(scan: Proposal, result: ScanResult, galleries: tuple[str, ...]) -> Proposal:
    return replace(
        scan,
        decision=result.decision,
        grade=result.grade,
        provisional=result.provisional,
        bacilli=result.evidence.bacilli,
        area_um2=result.evidence.area_um2,
        galleries=scan.galleries + galleries,
    )


def _reviewed(scan: Proposal, review: Review, galleries: tuple[str, ...]) -> Proposal:
    return replace(
        scan,
        confirmed=review.confirmed,
        rejected=review.rejected,
        galleries=scan.galleries + galleries,
    )


def _films(history: History) -> list[Result]:
    proposal, picture, unreadable, lapsed = None, "", False, False
    readings: list[XrayReading] = []
    versions: list[SignedFilm] = []
    for record, body in _bodies(history.records):
        if isinstance(body, XrayResult):
            proposal, picture = body, next(iter(record.attachments), "")
            lapsed = bool(versions)  # the release was signed for another patient, or another score
        elif isinstance(body, XrayReading):
            readings.append(body)
        elif isinstance(body, XrayRelease):
            versions.append(SignedFilm(record.at, body))
            lapsed = False
        else:
            unreadable = True
    versions.sort(key=lambda one: (one.release.version, one.release.refer))
    if versions and not (unreadable or lapsed):
        status = _signed_status(versions)
    elif proposal and proposal.refer is None and not unreadable:
        status = Status.REJECTED
    else:
        status = Status.PRELIMINARY
    first, last = history.records[0], history.records[-1]
    film = Film(
        key=history.key,
        station=last.station,
        name=first.subject,
        day=day_of(first.at),
        changed_at=last.at,
        status=status,
        unreadable=unreadable,
        proposal=proposal,
        picture=picture,
        readings=tuple(readings),
        versions=tuple(versions),
    )
    return [film]


def _controls(history: History) -> list[Result]:
    ((record, batch),) = _bodies(history.records[-1:])
    if not isinstance(batch, StainBatch):
        return []
    controls = Controls(
        key=history.key,
        station=record.station,
        name=record.subject,
        day=day_of(batch.stained_at, record.at),
        changed_at=record.at,
        status=Status.FINAL if batch.passed or batch.failed else Status.WAITING,
        batch=batch,
    )
    return [controls]


_Reader = Callable[[History], list[Result]]
_FAMILIES: dict[_Reader, tuple[Any, ...]] = {
    _smears: (Specimen, ScanStarted, ScanResult, Review, Release),
    _films: (XrayResult, XrayReading, XrayRelease),
    _controls: (StainBatch,),
}
_KINDS = {shape.kind: (shape, read) for read, shapes in _FAMILIES.items() for shape in shapes}
