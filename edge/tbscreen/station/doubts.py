"""Released results that something has since called into question. None of them prints as final."""

from tbscreen.core.clinic_records import Release, Specimen
from tbscreen.core.grading import Grade
from tbscreen.core.sequential import Decision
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


def doubt_about(store: Store, site: Site, release: Release | None) -> str:
    """Why the result must not be relied on, as text to translate; or nothing."""
    return _doubt(store, site, release, _disputed(store)) if release else ""


def specimens_in_doubt(store: Store, site: Site) -> list[Specimen]:
    disputed = _disputed(store)
    names = register.scanned_since_release(store, _SCANS_LISTED) | {name for name, _ in disputed}
    for batch in recent_batches(store):
        if batch.failed:
            slides = register.in_batch(store, batch.batch, _SLIDES_OF_A_BATCH)
            names |= {specimen.specimen for specimen, _ in slides}
    found = filter(None, (register.standing(store, name) for name in sorted(names)))
    return [one for one, release in found if release and _doubt(store, site, release, disputed)]


def _doubt(store: Store, site: Site, release: Release, disputed: set[tuple[str, Grade]]) -> str:
    definite = release.decision is not Decision.INCONCLUSIVE
    if definite and release.batch and batch_named(store, release.batch).failed:
        return N_("A control was found to have failed. Do not rely on this result.")
    if (release.specimen, release.grade) in disputed:
        return N_("The lab's recheck disagrees. Recall the patient, and amend this result.")
    if release.decision is not Decision.POSITIVE and any(
        has_found_more(store, reading) for reading in readings_of(store, site, release.specimen)
    ):
        return N_("Possible bacilli have been found since. Review them, and release a new result.")
    return ""


def _disputed(store: Store) -> set[tuple[str, Grade]]:
    slides = (slide for feedback in Ledger(store).feedback() for slide in feedback.slides)
    return {(slide.specimen, slide.reported) for slide in slides if slide.error in _FALSE_RESULTS}
