"""Living with a card that fills. Only whole-field pictures and spare backups are ever dropped."""

import shutil
from contextlib import suppress
from pathlib import Path

from tbscreen.core.scan_records import ScanStarted
from tbscreen.station.entry import Refused
from tbscreen.station.home import Home
from tbscreen.store.errors import StoreDamaged

# Kept from scanning, so that what was scanned can still be reviewed, released and sent.
_RESERVE_BYTES = 256 * 2**20


def free_bytes(home: Home) -> int:
    return shutil.disk_usage(home.folder).free


def reserve_bytes(home: Home) -> int:
    return min(_RESERVE_BYTES, shutil.disk_usage(home.folder).total // 8)


def require_room(home: Home) -> None:
    """Call before a scan and before each field. It costs microseconds while there is room."""
    reserve = reserve_bytes(home)
    drop_pictures(home, until_free=2 * reserve)
    if free_bytes(home) < reserve:
        for spare in automatic_backups(home)[1:]:
            spare.unlink(missing_ok=True)
    if free_bytes(home) < reserve:
        raise Refused(
            "The card is full, so scanning has stopped. Every result is safe. "
            "Back up to a USB drive, and ask for a larger card."
        )


def drop_pictures(home: Home, until_free: int) -> None:
    """Oldest scan first, in the order of the records, since the clock may have been wrong."""
    if free_bytes(home) >= until_free or not (folders := list(home.pictures_folder.glob("*"))):
        return
    order = _order_of_scans(home)
    for folder in sorted(folders, key=lambda folder: order.get(folder.name, 0)):
        shutil.rmtree(folder, ignore_errors=True)
        if free_bytes(home) >= until_free:
            return


def automatic_backups(home: Home) -> list[Path]:
    """Newest first."""
    return sorted(home.folder.glob("backups/[0-9]*.backup"), reverse=True)


def _order_of_scans(home: Home) -> dict[str, int]:
    # Room is also needed to restore a store that is damaged or gone.
    if home.store_path.exists():
        with suppress(StoreDamaged), home.open_store() as store:
            query = "SELECT hash, seq FROM records WHERE kind = ?"
            return dict(store.db.execute(query, (ScanStarted.kind,)).fetchall())
    return {}
