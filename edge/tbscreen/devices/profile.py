"""Microscope profiles."""

from pathlib import Path
from typing import Annotated

import msgspec

from tbscreen.settings import read_settings

PROFILE_FILE = "microscope.toml"


class Profile(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    um_per_px: Annotated[float, msgspec.Meta(gt=0)]


def find_profile(*folders: Path) -> Profile | None:
    """The profile in the first of `folders` that has one."""
    for folder in folders:
        if (folder / PROFILE_FILE).is_file():
            return read_settings(folder / PROFILE_FILE, Profile)
    return None
