"""The pictures behind a result. They travel after it, so some may not have arrived."""

from collections.abc import Iterable
from dataclasses import dataclass

import msgspec
import sqlalchemy as sa

from tbscreen.reports.results import Proposal
from tbscreen.store.gallery import unpack_gallery
from tbscreen_lab.tables import pictures


@dataclass(frozen=True, slots=True)
class Crop:
    candidate: int
    score: float
    jpeg: bytes
    label: str  # the reviewer's verdict: bacillus, other, or empty for none


@dataclass(frozen=True, slots=True)
class Gallery:
    crops: list[Crop]  # best first
    whole: bool


def pictures_named(
    connection: sa.Connection, station_id: int, hashes: Iterable[str]
) -> list[bytes]:
    query = sa.select(pictures.c.content).where(
        pictures.c.station_id == station_id, pictures.c.hash.in_(list(hashes))
    )
    return list(connection.scalars(query))


def gallery_of(connection: sa.Connection, station_id: int, scan: Proposal) -> Gallery:
    labels = dict.fromkeys(scan.confirmed, "bacillus") | dict.fromkeys(scan.rejected, "other")
    packs = pictures_named(connection, station_id, scan.galleries)
    whole = len(packs) == len(set(scan.galleries))
    crops = {}
    for pack in packs:
        try:
            items = unpack_gallery(pack)
        except (msgspec.DecodeError, RecursionError):
            items, whole = [], False
        for item in items:
            label = labels.get(item.candidate, "")
            crops[item.candidate] = Crop(item.candidate, item.score_milli / 1000, item.jpeg, label)
    return Gallery(sorted(crops.values(), key=lambda crop: (-crop.score, crop.candidate)), whole)
