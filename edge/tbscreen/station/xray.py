"""A stored chest X-ray: reading it blind, settling a disagreement, and releasing the result."""

from dataclasses import dataclass

from tbscreen.core.xray_records import XrayReading, XrayRelease, XrayResult
from tbscreen.station.anonymity import without_names
from tbscreen.station.entry import Refused, tidy
from tbscreen.station.users import User
from tbscreen.store import films
from tbscreen.store.codec import body_of
from tbscreen.store.database import Store


@dataclass(frozen=True, slots=True)
class FilmCase:
    """Everything that bears on one film's result."""

    result: XrayResult
    filed_at: str
    blind: bool  # while true, neither the score nor a reading may be shown
    readings: list[XrayReading]
    releases: list[XrayRelease]
    released: XrayRelease | None  # none stands once the film is moved or scored again

    @property
    def next_version(self) -> int:
        return len(self.releases) + 1

    @property
    def is_tie(self) -> bool:
        return len({reading.refer for reading in self.readings}) == 2

    @property
    def advice(self) -> bool | None:
        """Whether to refer: as two readers agree, or else as the model says, if it does."""
        if len(self.readings) == 2 and not self.is_tie:
            return self.readings[0].refer
        # One reader against the model is no majority, and a test costs less than a missed case.
        if len(self.readings) == 1 and self.readings[0].refer:
            return True
        return self.result.refer

    def was_read_by(self, user: User) -> bool:
        return any(reading.reader == user.name for reading in self.readings)

    def needs_reason(self, refer: bool) -> bool:
        """A correction does, and so does sending a patient home without advice to."""
        return self.released is not None or (not refer and self.advice is not False)


def film_case(store: Store, film: str) -> FilmCase:
    results = list(store.records(kind=XrayResult.kind, subject=film))
    if not results:
        raise Refused("There is no such X-ray. Choose one from the list.")
    signed = list(store.records(kind=XrayRelease.kind, subject=film))
    releases = [body_of(record, XrayRelease) for record in signed]
    return FilmCase(
        result=body_of(results[-1], XrayResult),
        filed_at=results[0].at,
        blind=films.is_blind(store, film),
        readings=store.bodies(XrayReading, film),
        releases=releases,
        released=releases[-1] if signed and signed[-1].seq > results[-1].seq else None,
    )


def read_blind(store: Store, user: User, film: str, *, refer: bool) -> None:
    reading = XrayReading(film, user.name, refer, blind=True)
    with store.transaction():
        case = film_case(store, film)
        if reading in case.readings:
            return
        if not case.blind:
            raise Refused("This page is out of date. Open it again.")
        if case.was_read_by(user):
            raise Refused("You have read this film. Another person must read it next.")
        store.append(film, reading)
        if case.readings:
            films.end_blindness(store, film)


def stop_waiting_for_readers(store: Store, film: str) -> None:
    """So that a patient is not kept when no second reader is there."""
    with store.transaction():
        films.end_blindness(store, film_case(store, film).result.film)


def release_film(
    store: Store, user: User, film: str, *, refer: bool, version: int, reason: str = ""
) -> XrayRelease:
    """Sign the result as `version`. A repeat changes nothing."""
    with store.transaction():
        case = film_case(store, film)
        reason = without_names(store, tidy(reason), case.result.patient)
        release = XrayRelease(film, version, refer, user.name, reason)
        if release == case.released:
            return release
        if version != case.next_version:
            raise Refused("This result has just been released or corrected. Check it again.")
        if case.blind:
            raise Refused("This film is being read blind. Finish the readings first.")
        if case.needs_reason(refer) and not release.reason:
            raise Refused("A reason is needed. Choose or type one.")
        store.append(film, release)
    return release


def picture_to_show(store: Store, film: str, *, heat: bool) -> bytes | None:
    return (
        None if heat and films.is_blind(store, film) else films.picture_of(store, film, heat=heat)
    )
