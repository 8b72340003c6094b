"""Sync by USB stick: the messages of a link, one after another in a file."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

import msgspec

from tbscreen.core.errors import BadInput
from tbscreen.core.folders import subfolders
from tbscreen.sync import names
from tbscreen.sync.downloads import Downloads
from tbscreen.sync.enrolling import enrol_message
from tbscreen.sync.envelope import MAX_SEALED_BYTES, seal, unseal
from tbscreen.sync.errors import SyncError, WrongRecipient
from tbscreen.sync.ledger import Ledger
from tbscreen.sync.outbox import Outbox, Progress, unwatched
from tbscreen.sync.wire import MAX_BUDGET_BYTES, BundlePiece, Downward, Enrolled, Holdings

RECORDS_SUFFIX, RECEIPTS_SUFFIX = ".tbrecords", ".tbreceipts"
RECORDS_HEADING, RECEIPTS_HEADING = b"tbscreen records 1\n", b"tbscreen receipts 1\n"


class WrongFile(BadInput):
    code = "wrong-file"


class DamagedFile(BadInput):
    code = "damaged-file"

    def __init__(self) -> None:
        super().__init__(
            "The file is damaged or cut short. What could be read is kept. Ask for a new copy."
        )


def files_ending(suffix: str, place: Path) -> list[Path]:
    """The file itself, or those in the folder or one down, without macOS's hidden twins."""
    if not place.is_dir():
        return [place]
    found = (path for folder in (place, *subfolders(place)) for path in folder.glob("[!.]*"))
    return sorted(path for path in found if path.suffix.lower() == suffix and path.is_file())


def write_frames(file: BinaryIO, heading: bytes, frames: Iterable[bytes]) -> None:
    file.write(heading)
    for frame in frames:
        file.write(len(frame).to_bytes(4) + frame)
    file.write(bytes(4))


def read_frames(file: BinaryIO, heading: bytes) -> Iterator[bytes]:
    if file.read(len(heading)) != heading:
        suffix = RECORDS_SUFFIX if heading == RECORDS_HEADING else RECEIPTS_SUFFIX
        raise WrongFile(f"That is not the right kind of file. Choose one that ends in {suffix}.")
    while (prefix := file.read(4)) != bytes(4):
        size = int.from_bytes(prefix)
        if not 0 < size <= MAX_SEALED_BYTES or len(frame := file.read(size)) < size:
            raise DamagedFile
        yield frame


def write_records(
    ledger: Ledger, downloads: Downloads, file: BinaryIO, progress: Progress = unwatched
) -> None:
    """Everything that the lab has not confirmed, so a lost stick costs only time."""
    enrolment = ledger.require_enrolment()
    key, lab = enrolment.key, enrolment.lab
    names.record_changes(ledger.store)
    known, outbox = ledger.comparison(), Outbox(ledger, progress, unanswered=True)
    here = [offer.file_hash for offer in known.offers if not downloads.is_due(offer)]

    def messages() -> Iterator[object]:
        yield enrol_message(ledger.store, enrolment)
        yield msgspec.structs.replace(outbox.opening(known), has_bundles=here, clock=None)
        while push := outbox.next_push(known, MAX_BUDGET_BYTES):
            yield push

    write_frames(file, RECORDS_HEADING, (seal(message, key, lab) for message in messages()))


def read_receipts(ledger: Ledger, downloads: Downloads, file: BinaryIO) -> None:
    enrolment = ledger.require_enrolment()
    offers = {}
    for frame in read_frames(file, RECEIPTS_HEADING):
        try:
            sender, message = unseal(frame, enrolment.key, Downward)
            if sender != enrolment.lab:
                raise WrongRecipient
        except WrongRecipient:
            raise WrongFile(
                "These receipts are for another station. Ask the lab for this station's."
            ) from None
        except SyncError:
            raise DamagedFile from None
        if isinstance(message, Enrolled):
            certified = msgspec.structs.replace(enrolment, certificate=message.certificate)
            ledger.write("enrolment", certified)
        elif isinstance(message, Holdings):
            _take(ledger, message)
            offers = {offer.file_hash: offer for offer in ledger.comparison().offers}
            downloads.keep_only(list(offers.values()))
        elif isinstance(message, BundlePiece):
            offer = offers.get(message.file_hash)
            if offer and downloads.is_due(offer) and not downloads.add(offer, message):
                raise DamagedFile


def _take(ledger: Ledger, holdings: Holdings) -> None:
    # Sticks come back in any order, and old receipts stay on them.
    if holdings.head.seq >= ledger.comparison().head.seq:
        with ledger.store.transaction():
            ledger.forget_refusals()
            ledger.take(holdings, "usb")
