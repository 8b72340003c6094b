"""Enrolling and syncing a station. The command line and the kiosk both come here."""

import time
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from tbscreen.bundle.archive import BundleError
from tbscreen.bundle.trust import read_bundle
from tbscreen.core.durable import durable_file
from tbscreen.core.errors import BadInput
from tbscreen.station.home import Home
from tbscreen.store.database import Store
from tbscreen.sync import client, usb
from tbscreen.sync.backlog import Backlog, backlog_of
from tbscreen.sync.downloads import Downloads
from tbscreen.sync.enrolling import plain_code
from tbscreen.sync.errors import BadAddress, LinkDown, NotEnrolled, SyncError
from tbscreen.sync.ledger import Enrolment, Ledger
from tbscreen.sync.outbox import Progress, unwatched
from tbscreen.sync.wire import Offer


class NoLink(SyncError):
    code = "no-link"
    words = "This station was enrolled by USB stick and has no address for its lab. Sync by USB."


@dataclass(frozen=True, slots=True)
class Offered:
    offer: Offer
    received: int
    path: Path | None  # once all of it is here

    @property
    def reads(self) -> str:
        """A stain or "xray", once the bundle is here."""
        if self.path:
            with suppress(BundleError):  # accepting it will say what is wrong
                smear = read_bundle(self.path).manifest.smear
                return smear.stain if smear else "xray"
        return ""


def downloads_of(home: Home) -> Downloads:
    installed = {*home.installed("smear").history(), *home.installed("xray").history()}
    return Downloads(home.folder / "offered", installed)


def enrol(home: Home, url: str, code: str, authority: str = "") -> Enrolment:
    from tbscreen.sync.link import HttpLink, checked_url  # httpx would slow the kiosk's start

    url, code = checked_url(url), plain_code(code)
    with closing(HttpLink(url, authority=authority)) as link, home.open_store() as store:
        try:
            return client.enrol(Ledger(store), link, code, url, authority)
        except LinkDown as error:
            raise BadAddress(
                f"Cannot reach {url} ({error.cause}). Check the address and the link, "
                "then try the same code again."
            ) from error


def sync_over_link(
    home: Home,
    *,
    retry_refused: bool = True,
    pause: Callable[[float], object] = time.sleep,
    progress: Progress = unwatched,
) -> Backlog:
    from tbscreen.sync.link import HttpLink

    with _existing_store(home) as store:
        ledger = Ledger(store)
        enrolment = ledger.require_enrolment()
        if not enrolment.url:
            raise NoLink
        if retry_refused:
            ledger.forget_refusals()
        with closing(HttpLink(enrolment.url, enrolment.lab_key, enrolment.authority)) as link:
            return client.Sync(ledger, link, downloads_of(home), pause, progress).run()


def sync_by_usb(home: Home, folder: Path, progress: Progress = unwatched) -> Backlog:
    """Read this station's receipts if the stick has them, then write all that is unconfirmed."""
    with _existing_store(home) as store:
        ledger = Ledger(store)
        # Named by the key, so that stations can share a stick and the name tells a finder nothing.
        stem = f"tbscreen-{bytes(ledger.require_enrolment().key.verify_key).hex()[:12]}"
        downloads, trouble = downloads_of(home), None
        receipts = usb.files_ending(usb.RECEIPTS_SUFFIX, folder)
        # People rename files, so all are tried, and the newest has the last word.
        for path in sorted(receipts, key=lambda path: path.stat().st_mtime):
            try:
                with path.open("rb") as file:
                    usb.read_receipts(ledger, downloads, file)
            except (BadInput, OSError) as error:  # it must not keep results from leaving
                trouble = error if path.name.lower().startswith(stem) else trouble
        with durable_file(folder / f"{stem}{usb.RECORDS_SUFFIX}") as file:
            usb.write_records(ledger, downloads, file, progress)
        if trouble:
            raise trouble
        return backlog_of(ledger)


def _existing_store(home: Home) -> Store:
    if not home.store_path.exists():  # a mistyped folder must not become a new station
        raise NotEnrolled
    return home.open_store()


def offered_bundles(home: Home, ledger: Ledger) -> list[Offered]:
    """What the lab offers and no supervisor has accepted yet."""
    downloads = downloads_of(home)
    return [
        Offered(offer, downloads.received(offer), path if path.exists() else None)
        for offer in ledger.comparison().offers
        if offer.bundle_sha256 not in downloads.installed
        for path in [downloads.path(offer)]
    ]
