"""Backups that leave the station, and the paper copy of the code without which they are useless."""

from datetime import datetime, timedelta
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec.structs import replace

from tbscreen.settings import read_settings, write_settings
from tbscreen.station import clock
from tbscreen.station.backup import back_up, recovery_code
from tbscreen.station.entry import Refused
from tbscreen.station.home import Home
from tbscreen.station.sealed import digits_of
from tbscreen.station.usb import usb_drive

BACKUP_DUE_AFTER = timedelta(days=7)
_NOTES_FILE = "backup.toml"


class BackupNotes(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    code_written_down: bool = False
    last_at: Annotated[datetime, msgspec.Meta(tz=True)] | None = None


def read_backup_notes(home: Home) -> BackupNotes:
    path = home.folder / _NOTES_FILE
    return read_settings(path, BackupNotes) if path.exists() else BackupNotes()


def confirm_code(home: Home, typed: str) -> None:
    """Typing the code back from paper shows that the paper is right."""
    if digits_of(typed) != digits_of(recovery_code(home)):
        raise Refused("That is not the recovery code. Go back and check what you wrote down.")
    notes = replace(read_backup_notes(home), code_written_down=True)
    write_settings(home.folder / _NOTES_FILE, notes)


def back_up_to_usb(home: Home) -> Path:
    notes = read_backup_notes(home)
    if not notes.code_written_down:
        raise Refused("A supervisor must write down the recovery code before the first backup.")
    path = back_up(home, usb_drive())
    write_settings(home.folder / _NOTES_FILE, replace(notes, last_at=clock.now()))
    return path
