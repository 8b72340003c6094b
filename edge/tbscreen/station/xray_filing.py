"""Putting a film that has been read into a patient's record. This needs the xray extra."""

import hashlib
import secrets
from dataclasses import replace

from tbscreen.core.xray_records import XrayResult
from tbscreen.station import clock
from tbscreen.station.entry import Refused
from tbscreen.station.patients import known_patient
from tbscreen.station.xray import FilmCase, film_case
from tbscreen.store import films
from tbscreen.store.database import Store
from tbscreen.store.patients import Patient
from tbscreen.xray.heat_map import as_jpeg, heat_picture, lungs_thumbnail, plain_picture
from tbscreen.xray.intake import Film
from tbscreen.xray.reader import XrayReader
from tbscreen.xray.refusal import FilmRefusal


def file_film(
    store: Store,
    reader: XrayReader,
    film: Film,
    patient: Patient,
    *,
    operator: str = "",
    blind: bool = False,
    move: bool = False,
) -> XrayResult:
    """Score a film and store it. The same picture is stored once.

    If it is in another patient's record, `move` must confirm that that was the mistake.
    """
    if not patient.name:
        raise Refused("There is no such patient. Search for the name again.")
    age_years = patient.age_in(clock.now().year)
    triage = reader.assess(film, age_years)
    result = XrayResult(
        film=f"X{clock.now().year}-{secrets.token_hex(4).upper()}",
        patient=patient.code,
        bundle=reader.bundle.name,
        bundle_sha256=reader.bundle.sha256,
        threshold=reader.settings.threshold,
        score=triage.score,
        refer=triage.refer,
        refusal=triage.reason or "",
        age_years=film.age_years if age_years is None else age_years,
        operator=operator,
        sex=patient.sex,
    )
    plain = as_jpeg(plain_picture(film.picture))
    heat = as_jpeg(heat_picture(triage), quality=60) if triage.usable else None
    attachments = [as_jpeg(lungs_thumbnail(triage), quality=70)] if triage.usable else []
    # A child's film is a good one that a person must read. Any other refused film is taken again.
    waiting = blind or triage.reason in (None, FilmRefusal.TOO_YOUNG)
    with store.transaction():
        if earlier := already_filed(store, film):
            is_own = earlier.result.patient == patient.code
            # A corrected birth year can give a film its score, or take it away.
            if is_own and earlier.result.refusal == result.refusal:
                return earlier.result
            if not (is_own or move):
                raise Refused(
                    "This film is in the record of %(name)s. Check whose it is.",
                    name=known_patient(store, earlier.result.patient).name or "?",
                )
            result = replace(result, film=earlier.result.film)
            waiting = waiting or earlier.blind or bool(earlier.releases)
        store.append(result.film, result, attachments)
        films.index_film(
            store, result.film, patient.code, _pixels_sha256(film), blind=blind, waiting=waiting
        )
        films.keep_pictures(store, result.film, plain, heat)
    return result


def already_filed(store: Store, film: Film) -> FilmCase | None:
    name = films.film_with_pixels(store, _pixels_sha256(film))
    return film_case(store, name) if name else None


def _pixels_sha256(film: Film) -> str:
    return hashlib.sha256(film.picture.tobytes()).hexdigest()
