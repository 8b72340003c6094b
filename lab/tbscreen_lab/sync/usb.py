"""Taking in a station's USB file, and writing the receipts that go back on the stick."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO

import msgspec
import sqlalchemy as sa
from nacl.signing import VerifyKey

from tbscreen.sync.envelope import seal, unseal
from tbscreen.sync.errors import SyncError, WrongRecipient
from tbscreen.sync.outbox import Progress, unwatched
from tbscreen.sync.usb import (
    RECEIPTS_HEADING,
    RECORDS_HEADING,
    DamagedFile,
    WrongFile,
    read_frames,
    write_frames,
)
from tbscreen.sync.wire import (
    MAX_BUDGET_BYTES,
    MAX_ITEMS,
    Downward,
    Enrol,
    Fetch,
    Holdings,
    Push,
    Refusal,
)
from tbscreen_lab.sync.desk import Desk


@dataclass(slots=True)
class Imported:
    station: str
    records: int = 0  # new ones
    pictures: int = 0
    refused: int = 0
    damaged: bool = False  # part was unreadable; the receipts make the station send it again


def import_file(
    engine: sa.Engine, file: BinaryIO, receipts: BinaryIO, progress: Progress = unwatched
) -> Imported:
    """Importing a file again changes nothing."""
    desk, frames = Desk(engine), _frames(file, progress)
    try:
        sender, ask = unseal(next(frames, b""), desk.key, Enrol)
        signer, opening = unseal(next(frames, b""), desk.key, Push)
    except WrongRecipient:
        raise WrongFile("The file is for another lab. Check --db, or enrol the station.") from None
    except SyncError:
        raise DamagedFile from None
    if signer != sender:
        raise DamagedFile
    enrolled = desk.enrol(sender, ask)
    imported = Imported(enrolled.name)
    holdings = _take_all(desk, sender, opening, frames, imported)

    def answers() -> Iterator[Downward]:
        yield from (enrolled, holdings)
        for offer in holdings.offers:
            if offer.file_hash not in opening.has_bundles:
                for start in range(0, offer.size, MAX_BUDGET_BYTES):
                    yield desk.fetch(sender, Fetch(offer.file_hash, start, MAX_BUDGET_BYTES))

    write_frames(receipts, RECEIPTS_HEADING, (seal(one, desk.key, sender) for one in answers()))
    return imported


def _frames(file: BinaryIO, progress: Progress) -> Iterator[bytes]:
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    for frame in read_frames(file, RECORDS_HEADING):
        yield frame
        progress("Importing", size - file.tell())


def _take_all(
    desk: Desk, sender: VerifyKey, opening: Push, frames: Iterator[bytes], imported: Imported
) -> Holdings:
    taken = desk.take(sender, opening, "usb")
    refused: list[Refusal] = []
    for push in _readable(desk, sender, frames, imported):
        # Do what a station on a link does: ask again about each stretch reported so far.
        taken = desk.take(sender, msgspec.structs.replace(push, marks=taken.marks), "usb")
        imported.records += taken.records
        imported.pictures += taken.pictures
        refused += taken.holdings.refused
    imported.refused = len(refused)
    return msgspec.structs.replace(taken.holdings, refused=refused[:MAX_ITEMS])


def _readable(
    desk: Desk, sender: VerifyKey, frames: Iterator[bytes], imported: Imported
) -> Iterator[Push]:
    try:
        for frame in frames:
            try:
                signer, push = unseal(frame, desk.key, Push)
            except SyncError:
                signer = None
            if signer == sender:
                yield push
            else:
                imported.damaged = True
    except DamagedFile:
        imported.damaged = True
