"""Bundles that the lab offers. They wait here, unused, until a supervisor accepts one."""

import hashlib
import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from tbscreen.bundle.archive import MAX_BUNDLE_BYTES
from tbscreen.core.durable import sync_folder
from tbscreen.sync.wire import BundlePiece, Offer


@dataclass(frozen=True, slots=True)
class Downloads:
    folder: Path
    installed: Collection[str] = ()  # bundles' hashes; these need no download

    def path(self, offer: Offer) -> Path:
        return self.folder / f"{offer.file_hash}.zip"

    def received(self, offer: Offer) -> int:
        for path in (self.path(offer), self._partial(offer)):
            if path.exists():
                return path.stat().st_size
        return 0

    def is_due(self, offer: Offer) -> bool:
        here = offer.bundle_sha256 in self.installed or self.path(offer).exists()
        return offer.size <= MAX_BUNDLE_BYTES and not here

    def add(self, offer: Offer, piece: BundlePiece) -> bool:
        """False if the piece is of no use, or completes a file that fails its checksum."""
        if piece.start > self.received(offer):
            return False
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        partial = self._partial(offer)
        partial.touch(0o600)
        with partial.open("r+b") as file:
            file.seek(piece.start)
            file.write(piece.content)
            if file.tell() < offer.size:
                return bool(piece.content)
            file.seek(0)
            whole = hashlib.file_digest(file, "sha256").hexdigest() == offer.file_hash
            os.fsync(file.fileno())
        if whole:
            partial.replace(self.path(offer))
            sync_folder(self.folder)
        else:
            partial.unlink()
        return whole

    def keep_only(self, offers: Sequence[Offer]) -> None:
        for path in self.folder.glob("*"):
            if path.stem not in {offer.file_hash for offer in offers}:
                path.unlink(missing_ok=True)

    def _partial(self, offer: Offer) -> Path:
        return self.path(offer).with_suffix(".part")
