"""A person's verdicts on a scan's candidates, and the grade that follows from them."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from tbscreen.core.clinic_records import Release, Review, Specimen
from tbscreen.core.grading import Grade, Scale
from tbscreen.core.scan_records import ScanStarted
from tbscreen.core.sequential import Decision
from tbscreen.station.entry import Refused
from tbscreen.station.site import Site
from tbscreen.store import register, scans
from tbscreen.store.database import Store
from tbscreen.store.gallery import GALLERY_SIZE

# With this many confirmed, the slide is positive whatever the other candidates are.
ENOUGH_CONFIRMED = 10


@dataclass(frozen=True)
class Reading:
    """A scan as reviewed so far. Candidates that nobody has looked at are never dropped."""

    scan: scans.Scan
    scale: Scale
    verdicts: Mapping[int, bool]  # by candidate; true for a bacillus

    @cached_property
    def confirmed(self) -> int:
        return sum(self.verdicts.values())

    @property
    def rejected(self) -> int:
        return len(self.verdicts) - self.confirmed

    @property
    def unseen(self) -> int:
        return self.scan.result.evidence.bacilli - len(self.verdicts)

    @property
    def area_um2(self) -> int:
        return self.scan.result.evidence.area_um2

    @property
    def area_is_known(self) -> bool:
        return self.scan.started.rule.area_is_known

    @property
    def is_sufficient(self) -> bool:
        """Whether every candidate has a verdict, or enough are confirmed for a sure positive."""
        if self.unseen == 0:
            return True
        surely = self.scale.grade(self.confirmed, self.area_um2)
        return self.confirmed >= ENOUGH_CONFIRMED and surely.is_positive

    @property
    def estimated(self) -> bool:
        return self.unseen > 0 and self.is_sufficient

    @property
    def bacilli(self) -> int:
        """The unseen all count until the review suffices; then the confirmed share of them does."""
        if self.estimated:
            return self.confirmed - (-self.unseen * self.confirmed // len(self.verdicts))
        return self.confirmed + self.unseen

    @property
    def grade(self) -> Grade:
        grade = self.scale.grade(self.bacilli, self.area_um2)
        whole = self.scan.finished and self.area_is_known and not self.scan.result.mostly_blurred
        return Grade.INCOMPLETE if grade is Grade.NEGATIVE and not whole else grade

    @property
    def least_area_um2(self) -> int:
        return self.scale.least_area_um2(self.grade)

    @property
    def provisional(self) -> bool:
        enough = self.area_is_known and self.area_um2 >= self.least_area_um2
        return self.grade.is_positive and not enough

    @property
    def decision(self) -> Decision:
        return decision_for(self.grade)


def decision_for(grade: Grade) -> Decision:
    if grade.is_positive:
        return Decision.POSITIVE
    return Decision.NEGATIVE if grade is Grade.NEGATIVE else Decision.INCONCLUSIVE


def reading_of(store: Store, site: Site, scan: scans.Scan) -> Reading:
    query = "SELECT candidate, is_bacillus FROM verdicts WHERE scan = ?"
    rows = store.db.execute(query, (scan.name,)).fetchall()
    verdicts = {number: bool(is_bacillus) for number, is_bacillus in rows}
    return Reading(scan, site.scale_like(scan.started.scale), verdicts)


def readings_of(store: Store, site: Site, specimen: str) -> list[Reading]:
    return [reading_of(store, site, scan) for scan in scans.scans(store, specimen)]


def give_verdicts(
    store: Store, scan: scans.Scan, verdicts: Mapping[int, bool], *, overwrite: bool = True
) -> None:
    """Keep verdicts at once, so that a review survives a power cut."""
    if not all(0 <= number < scan.result.evidence.bacilli for number in verdicts):
        raise Refused("This page is out of date. Open it again.")
    query = f"INSERT OR {'REPLACE' if overwrite else 'IGNORE'} INTO verdicts VALUES (?, ?, ?)"
    with store.transaction():
        store.db.conn.executemany(query, [(scan.name, *pair) for pair in verdicts.items()])


def seal_review(store: Store, reviewer: str, reading: Reading) -> None:
    """Record the verdicts, with some of the crops that the machine's own gallery left out."""
    scan, verdicts = reading.scan, reading.verdicts
    review = Review(
        specimen=scan.started.specimen,
        scan=scan.name,
        reviewer=reviewer,
        confirmed=tuple(sorted(number for number in verdicts if verdicts[number])),
        rejected=tuple(sorted(number for number in verdicts if not verdicts[number])),
    )
    sealed = [old for old in store.bodies(Review, review.specimen) if old.scan == scan.name]
    if not verdicts or sealed[-1:] == [review]:
        return
    candidates = scans.candidates_of(store, scan.name)
    ranked = scans.best_first(candidates)[GALLERY_SIZE if scan.finished else 0 :]
    shown = [number for number in ranked if number in verdicts][:GALLERY_SIZE]
    store.append(
        review.specimen, review, [scans.gallery_of(store, candidates, shown)] if shown else []
    )


def has_found_more(store: Store, reading: Reading) -> bool:
    """Whether it holds evidence of bacilli that the last release knew nothing of.

    Only a release overrules a positive scan, since only a release tells the lab of the verdicts.
    """
    scan, known, scanned_since = reading.scan.name, set[int](), False
    for record in register.records_about(store, [reading.scan.started.specimen]):
        if record.kind == Release.kind:
            scanned_since = False
        elif record.kind == Review.kind:
            known = set(record.body["confirmed"]) if record.body["scan"] == scan else known
        elif scan == (record.hash if record.kind == ScanStarted.kind else record.body.get("scan")):
            scanned_since = True
    confirmed = {number for number, is_bacillus in reading.verdicts.items() if is_bacillus}
    is_open = reading.unseen > 0 or reading.scan.result.decision is Decision.POSITIVE
    return bool(confirmed - known) or (scanned_since and is_open)


def is_from_current_stain(store: Store, scan: scans.Scan) -> bool:
    """False if the specimen was registered, or moved to another batch, after the scan began."""
    batch_then: str | None = None
    batches_since: list[str] = []
    begun = False
    for record in register.records_about(store, [scan.started.specimen]):
        if record.kind == ScanStarted.kind and record.hash == scan.name:
            begun = True
        elif record.kind == Specimen.kind and begun:
            batches_since.append(record.body["batch"])
        elif record.kind == Specimen.kind:
            batch_then = record.body["batch"]
    if batch_then is None:
        return not batches_since
    # A slide scanned before its batch was entered belongs to the first batch that it is given.
    named = [batch for batch in (batch_then, *batches_since) if batch]
    return not named or named[0] == named[-1]
