"""A throwaway station to learn on."""

import shutil

from msgspec.structs import replace

from tbscreen.devices.profile import PROFILE_FILE
from tbscreen.station.home import Home
from tbscreen.station.site import read_site, write_site
from tbscreen.station.users import add_user

PRACTICE_USER = "Practice"
PRACTICE_PIN = "2580"


def prepare_practice(home: Home, like: Home, *, simulated: bool) -> None:
    """Fill an empty folder. Only settings are read from the real station `like`."""
    write_site(home, replace(read_site(like), name="Practice"))
    if not simulated and (like.folder / PROFILE_FILE).exists():
        shutil.copy(like.folder / PROFILE_FILE, home.folder)
    with home.open_store() as store, store.transaction():
        add_user(store, PRACTICE_USER, "supervisor", PRACTICE_PIN)
