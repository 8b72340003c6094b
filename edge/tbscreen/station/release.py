"""Signing a result, from a reviewed scan or from the eyepiece, and correcting it."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from tbscreen.core.clinic_records import Release, Specimen, StainBatch
from tbscreen.core.grading import SCALES, Grade, Scale
from tbscreen.core.sequential import Decision
from tbscreen.devices.microscope import is_live
from tbscreen.station import clock
from tbscreen.station.anonymity import without_names
from tbscreen.station.batches import batch_named, has_faded
from tbscreen.station.entry import Refused, tidy
from tbscreen.station.review import (
    Reading,
    decision_for,
    is_from_current_stain,
    readings_of,
    seal_review,
)
from tbscreen.station.site import Site
from tbscreen.station.specimens import known_specimen
from tbscreen.station.users import User
from tbscreen.store.database import Store
from tbscreen.store.scans import Scan

# The time of staining is entered in whole hours.
_STAINING_KNOWN_TO = timedelta(hours=1)
_EYEPIECE_SCALES = {"auramine": ("who-fm-200x", "who-fm-400x"), "zn": ("who-zn-1000x",)}


@dataclass(frozen=True, slots=True)
class Case:
    """Everything that bears on one specimen's result."""

    specimen: Specimen
    released: Release | None  # the version that stands
    batch: StainBatch | None
    readings: list[Reading]  # oldest first
    current: list[Reading]  # those of the slide as it is now stained

    @property
    def next_version(self) -> int:
        return self.released.version + 1 if self.released else 1

    @property
    def is_faded(self) -> bool:
        return self.batch is not None and has_faded(self.batch, clock.now())

    def was_faded_for(self, reading: Reading) -> bool:
        read_at = datetime.fromisoformat(reading.scan.finished_at or reading.scan.started_at)
        return self.batch is not None and has_faded(self.batch, read_at)

    def was_unstained_for(self, reading: Reading) -> bool:
        """Whether the scan is older than the batch that it was afterwards given."""
        latest = datetime.fromisoformat(reading.scan.started_at) + _STAINING_KNOWN_TO
        return self.batch is not None and latest < datetime.fromisoformat(self.batch.stained_at)

    def can_extend(self, reading: Reading) -> bool:
        """Whether more fields would settle the newest scan, which ended too soon for its grade."""
        scan, newest = reading.scan, bool(self.current) and reading is self.current[-1]
        sound = reading.area_is_known and not scan.result.mostly_blurred
        short = scan.finished and reading.area_um2 < reading.least_area_um2
        return newest and sound and short and not (self.specimen.rejected or self.is_faded)

    def agrees_with(self, reading: Reading) -> bool:
        """Whether releasing this scan would only repeat the result that stands."""
        released = self.released
        if released is None or released.provisional or not reading.scan.finished:
            return False
        return (released.grade, released.bacilli or 0) == (reading.grade, reading.bacilli)

    def reading(self, scan: str) -> Reading:
        return next(reading for reading in self.readings if reading.scan.name == scan)

    def unreviewed_besides(self, reading: Reading) -> list[Reading]:
        return [other for other in self.current if other is not reading and other.unseen]

    def obstacle(self, decision: Decision) -> Refused | None:
        """What stands in the way of any result with this decision."""
        if self.specimen.rejected:
            return Refused("This specimen was rejected. Register a new one.")
        # A result can always be withdrawn, even once its controls are found to have failed.
        if decision is Decision.INCONCLUSIVE:
            return None
        if self.batch is None:
            return Refused("This slide has no stain batch. Choose its batch before releasing.")
        if self.batch.failed:
            return Refused(
                "A control of batch %(batch)s failed. Stain a new smear in a new batch.",
                batch=self.batch.batch,
            )
        if not self.batch.passed:
            return Refused(
                "The controls of batch %(batch)s have not been read. Read them before releasing.",
                batch=self.batch.batch,
            )
        return None

    def obstacle_to(self, reading: Reading) -> Refused | None:
        """What stands in the way of releasing this scan."""
        if not any(reading is current for current in self.current):
            return Refused("This scan is of an earlier staining. Scan the new slide.")
        if not reading.scan.finished:
            return Refused("This scan was interrupted. Resume it, or scan the slide again.")
        if not reading.is_sufficient:
            return Refused("Some candidates have not been looked at. Review them first.")
        if self.batch and self.batch.stain != reading.scan.started.stain:
            return Refused("The model is for another stain than this batch. Read the slide by eye.")
        if reading.decision is Decision.NEGATIVE and self.unreviewed_besides(reading):
            return Refused("Another scan of this slide has unseen candidates. Review them first.")
        if reading.decision is Decision.NEGATIVE and self.was_unstained_for(reading):
            return Refused("This scan is older than its stain batch. Scan the slide again.")
        if reading.decision is Decision.NEGATIVE and self.was_faded_for(reading):
            return Refused("Stained over 24 hours before reading. Auramine fades: stain it again.")
        return self.obstacle(reading.decision)

    def overrules(self, reading: Reading) -> bool:
        """Whether releasing this scan sets aside a graded positive or another scan's candidates."""
        if reading.decision is not Decision.NEGATIVE:
            return False
        proposals = (one.scan.result for one in self.readings)
        return any(one.bacilli for one in self.readings) or any(
            made.decision is Decision.POSITIVE and made.grade.is_positive for made in proposals
        )

    def needs_reason(self, reading: Reading | None) -> bool:
        """Whether a release of this scan, or by eye for None, must say why."""
        if self.released:
            return True
        if reading:
            return self.overrules(reading)
        evidence = (one.scan.result.evidence for one in self.readings)
        return any(one.scan.finished for one in self.current) or any(e.bacilli for e in evidence)


def case_of(store: Store, site: Site, name: str) -> Case:
    specimen, released = known_specimen(store, name)
    readings = readings_of(store, site, name)
    return Case(
        specimen=specimen,
        released=released,
        batch=batch_named(store, specimen.batch) if specimen.batch else None,
        readings=readings,
        current=[reading for reading in readings if is_from_current_stain(store, reading.scan)],
    )


def eyepiece_scales(site: Site, batch: StainBatch | None) -> list[Scale]:
    stains = [batch.stain] if batch else list(_EYEPIECE_SCALES)
    return [site.scale_like(name) for stain in stains for name in _EYEPIECE_SCALES[stain]]


def release_scan(
    store: Store,
    site: Site,
    user: User,
    scan: Scan,
    *,
    bacilli: int,
    version: int,
    reason: str = "",
) -> Release:
    """Release a scan as `version`, if its count is the one shown. A repeat changes nothing."""
    started = scan.started
    with store.transaction():
        case = case_of(store, site, started.specimen)
        reading = case.reading(scan.name)
        if reading.bacilli != bacilli:
            raise Refused("This page is out of date. Open it again.")
        release = Release(
            specimen=started.specimen,
            version=version,
            decision=reading.decision,
            grade=reading.grade,
            scale=reading.scale.name,
            stain=started.stain,
            released_by=user.name,
            bacilli=reading.bacilli,
            area_um2=reading.area_um2,
            provisional=reading.provisional,
            scan=reading.scan.name,
            reason=tidy(reason),
            estimated=reading.estimated,
            simulated=not is_live(started.camera),
        )
        return _sign(store, case, release, case.obstacle_to(reading), case.needs_reason(reading))


def release_by_eye(
    store: Store,
    site: Site,
    user: User,
    specimen: str,
    *,
    grade: Grade,
    scale: str,
    version: int,
    bacilli: int | None = None,
    reason: str = "",
) -> Release:
    with store.transaction():
        case = case_of(store, site, specimen)
        if scale not in (allowed.name for allowed in eyepiece_scales(site, case.batch)):
            raise Refused("This page is out of date. Open it again.")
        release = Release(
            specimen=specimen,
            version=version,
            decision=decision_for(grade),
            grade=grade,
            scale=scale,
            stain="zn" if scale in _EYEPIECE_SCALES["zn"] else "auramine",
            released_by=user.name,
            bacilli=_scanty_count(SCALES[scale], bacilli) if grade is Grade.SCANTY else None,
            reason=tidy(reason),
        )
        # The slide may have been read in time and entered late, which only its reader can say.
        needs_reason = case.needs_reason(None) or (grade is Grade.NEGATIVE and case.is_faded)
        return _sign(store, case, release, case.obstacle(release.decision), needs_reason)


def _sign(
    store: Store, case: Case, release: Release, obstacle: Refused | None, needs_reason: bool
) -> Release:
    reason = without_names(store, release.reason, case.specimen.patient)
    release = replace(release, batch=case.specimen.batch, reason=reason)
    if release == case.released:
        return release
    if release.version != case.next_version:
        raise Refused("This result has just been released or corrected. Check it again.")
    if obstacle:
        raise obstacle
    if needs_reason and not release.reason:
        raise Refused("A reason is needed. Choose or type one.")
    for reading in case.readings:
        seal_review(store, release.released_by, reading)
    store.append(release.specimen, release)
    return release


def _scanty_count(scale: Scale, bacilli: int | None) -> int:
    least, most = max(1, scale.scanty_per_length), scale.one_plus_per_length - 1
    if bacilli is None or not least <= bacilli <= most:
        raise Refused(
            "On this scale, scanty is %(least)d to %(most)d bacilli in one length. "
            "Type the count, or choose another grade.",
            least=least,
            most=most,
        )
    return bacilli
