"""Updating the software. One rename commits an update; until then, any stop undoes it.

The steps that touch the station's folder run as its owner, through `tbscreen update STEP`.
The old software calls the new software's `self-test`, so the steps' names must stay.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import msgspec

from tbscreen.core.durable import durable_file, sync_folder, write_durably
from tbscreen.station import recovery, space
from tbscreen.station.automatic_backup import make_automatic_backup, room_needed
from tbscreen.station.backup import frozen_bytes, scratch_file
from tbscreen.station.entry import Refused
from tbscreen.station.home import Home
from tbscreen.station.installation import Installation, Outcome
from tbscreen.station.kit import EDITION, Kit
from tbscreen.station.unpack import unpack_wheels

_KEPT_PREFIX = "before-update-"
_RELEASE_BYTES = 600 * 2**20


def apply_update(installation: Installation, home: Home) -> None:
    """Run as root, while the kiosk is stopped."""
    _record(installation, Refused("The update was interrupted and undone. Start it again."))
    try:
        _try_and_commit(installation, home, installation.newer_kit())
    except Refused as error:
        _record(installation, error)
        raise
    else:
        _record(installation, None)
    finally:
        _step(installation.release, home, "settle")
        _drop_unused_releases(installation)


def keep_store(home: Home, made: str) -> None:
    """Back up, and copy the store as it is before the edition `made` migrates it."""
    if not home.store_path.exists():
        return
    make_automatic_backup(home)
    needed = _RELEASE_BYTES + room_needed(home)
    space.drop_pictures(home, until_free=needed)
    if space.free_bytes(home) < needed:
        raise Refused("The card is too full for the update. Ask for a larger card.")
    with scratch_file(home) as draft:
        with home.open_store() as store, durable_file(draft) as copy, frozen_bytes(store) as file:
            shutil.copyfileobj(file, copy)
        draft.rename(home.folder / f"{_KEPT_PREFIX}{made}")
    sync_folder(home.folder)


def settle_store(home: Home, running: str) -> None:
    """Put the kept store back, unless the edition that it was kept for is the one `running`."""
    for kept in home.folder.glob(f"{_KEPT_PREFIX}*"):
        if kept.name == f"{_KEPT_PREFIX}{running}":
            kept.unlink()
        else:
            # A journal of the migration would be played back into the old file.
            Path(f"{home.store_path}-journal").unlink(missing_ok=True)
            sync_folder(home.folder)
            # The kept store passed its backup's check, whatever the new software made of it.
            recovery.clear_suspicion(home)
            kept.replace(home.store_path)
        sync_folder(home.folder)


def _try_and_commit(installation: Installation, home: Home, kit: Kit) -> None:
    made = kit.edition.made
    _drop_unused_releases(installation)
    _step(installation.release, home, "settle")
    _step(installation.release, home, "prepare", made)
    release = installation.updates / made
    unpack_wheels(map(kit.read, kit.wheels()), release)
    (release / EDITION).write_bytes(kit.read(EDITION))
    _step(release, home, "self-test")
    link = installation.updates / "next"
    link.symlink_to(made)
    subprocess.run(["sync", "--file-system", release], check=True)
    link.replace(installation.link)
    sync_folder(installation.updates)


def _step(release: Path, home: Home, *arguments: str) -> None:
    owner = home.folder.stat()
    done = subprocess.run(
        [sys.executable, "-P", "-s", "-m", "tbscreen", "update", *arguments],
        env={**os.environ, "PYTHONPATH": str(release), "TBSCREEN_DATA": str(home.folder)},
        user=owner.st_uid,
        group=owner.st_gid,
        extra_groups=[] if os.geteuid() == 0 else None,
        umask=0o077,
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode:
        cause = (done.stderr.strip() or f"status {done.returncode}").splitlines()[-1]
        raise Refused(
            "The update failed and was undone (%(cause)s). Tell whoever sent it.",
            cause=cause.removeprefix("Error: "),
        )


def _drop_unused_releases(installation: Installation) -> None:
    (installation.updates / "next").unlink(missing_ok=True)
    for release in installation.updates.glob("[0-9]*"):
        if release.resolve() != installation.release:
            shutil.rmtree(release)


def _record(installation: Installation, error: Refused | None) -> None:
    outcome = Outcome()
    if error:
        outcome = Outcome(error.message, {name: str(text) for name, text in error.blanks.items()})
    write_durably(installation.outcome_path, msgspec.json.encode(outcome), mode=0o644)
