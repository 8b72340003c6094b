"""Finding the USB drive that a person has plugged in."""

import os
from fnmatch import fnmatch
from pathlib import Path

from tbscreen.core.folders import subfolders
from tbscreen.station.entry import Refused

_MOUNT_PATTERNS = ("media/*", "media/*/*", "run/media/*/*")


def usb_drives() -> list[Path]:
    """Drives mounted under /media or /run/media, or else the folder that TBSCREEN_USB names."""
    if chosen := os.environ.get("TBSCREEN_USB"):
        return [Path(chosen)] if Path(chosen).is_dir() else []
    # A folder left behind by an unplugged drive is on the station's own card.
    places = (place for pattern in _MOUNT_PATTERNS for place in Path("/").glob(pattern))
    return sorted(place for place in places if os.path.ismount(place))


def usb_drive() -> Path:
    """The one drive to write to."""
    drives = usb_drives()
    if not drives:
        raise Refused("No USB drive was found. Plug one in and try again.")
    if len(drives) > 1:
        raise Refused("More than one USB drive is plugged in. Leave only the one to use.")
    return drives[0]


def usb_files(pattern: str) -> list[Path]:
    """Files at the top of any drive or one folder down that match in any letter case."""
    folders = (folder for drive in usb_drives() for folder in (drive, *subfolders(drive)))
    found = (path for folder in folders for path in folder.glob("[!.]*"))
    return sorted(
        path for path in found if fnmatch(path.name.lower(), pattern.lower()) and path.is_file()
    )
