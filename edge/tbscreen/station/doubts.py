"""Released results that something has since called into question. None of them prints as final."""

from contextlib import suppress
from datetime import datetime

from tbscreen.core.clinic_records import Release, Specimen
from tbscreen.core.errors import BadInput
from tbscreen.core.sequential import Decision
from tbscreen.reports.periods import Period
from tbscreen.station.batches import batch_named, recent_batches
from tbscreen.station.finding import N_
from tbscreen.station.review import has_found_more, readings_of
from tbscreen.station.site import Site
from tbscreen.store import register
from tbscreen.store.database import Store
from tbscreen.sync.ledger import Ledger

_FALSE_RESULTS = ("HFN", "LFN", "HFP", "LFP")
# How far back the list looks. A specimen's own page and slip always check.
_SCANS_LISTED, _SLIDES_OF_A_BATCH = 200, 200


class Doubts:
    """Make one for each page: it reads the lab's feedback once."""

    def __init__(self, store: Store, site: Site) -> None:
        self._store, self._site = store, site
        self._disputed = disputed_by_the_lab(store)

    def about(self, release: Release | None) -> str:
        """Why the result must not be relied on, as text to translate; or nothing."""
        if release is None:
            return ""
        store, definite = self._store, release.decision is not Decision.INCONCLUSIVE
        if definite and release.batch and batch_named(store, release.batch).failed:
            return N_("A control was found to have failed. Do not rely on this result.")
        if release.specimen in self._disputed:
            return N_("The lab's recheck disagrees. Recall the patient, and amend this result.")
        if release.decision is not Decision.POSITIVE and any(
            has_found_more(store, one) for one in readings_of(store, self._site, release.specimen)
        ):
            return N_(
                "Possible bacilli have been found since. Review them, and release a new result."
            )
        return ""

    def specimens(self) -> list[Specimen]:
        store = self._store
        names = register.scanned_since_release(store, _SCANS_LISTED) | self._disputed
        for batch in recent_batches(store):
            if batch.failed:
                slides = register.in_batch(store, batch.batch, _SLIDES_OF_A_BATCH)
                names |= {specimen.specimen for specimen, _ in slides}
        found = filter(None, (register.standing(store, name) for name in sorted(names)))
        return [specimen for specimen, release in found if self.about(release)]


def disputed_by_the_lab(store: Store) -> set[str]:
    """The specimens whose result a recheck found false, and which has not been amended."""
    disputed = set()
    for feedback in Ledger(store).feedback():
        for slide in (one for one in feedback.slides if one.error in _FALSE_RESULTS):
            specimen, release = register.standing(store, slide.specimen) or (None, None)
            stands = release is not None and release.grade is slide.reported
            if specimen and stands and _may_be_from(feedback.period, specimen):
                disputed.add(slide.specimen)
    return {name for name in disputed if not _is_upheld(store.bodies(Release, name))}


def _is_upheld(versions: list[Release]) -> bool:
    """Bacilli can fade before a recheck, so a positive may be signed again. A negative may not."""
    *earlier, last = (release.grade for release in versions)
    return last.is_positive and earlier[-1:] == [last]


def _may_be_from(period: str, specimen: Specimen) -> bool:
    """A station that lost its card may have given the number to another patient since."""
    with suppress(BadInput):
        return datetime.fromisoformat(specimen.received_at).date() in Period.parse(period)
    return True
