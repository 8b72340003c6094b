"""The station's folder, and what lives in it."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import platformdirs

from tbscreen.bundle.archive import Bundle
from tbscreen.bundle.installed import InstalledBundles, Role
from tbscreen.bundle.trust import AcceptedKeys, open_bundle
from tbscreen.core.errors import BadInput

if TYPE_CHECKING:
    from tbscreen.store.database import Store


@dataclass(frozen=True, slots=True)
class Home:
    folder: Path

    @classmethod
    def at(cls, folder: str | Path | None) -> "Home":
        chosen = folder or os.environ.get("TBSCREEN_DATA")
        return cls(Path(chosen) if chosen else platformdirs.user_data_path("tbscreen"))

    @property
    def store_path(self) -> Path:
        return self.folder / "station.sqlite"

    @property
    def pictures_folder(self) -> Path:
        return self.folder / "pictures"

    @property
    def accepted_keys(self) -> AcceptedKeys:
        return AcceptedKeys(self.folder / "accepted-keys")

    def installed(self, role: Role = "smear") -> InstalledBundles:
        return InstalledBundles(self.folder / "bundles", role)

    def open_store(self) -> "Store":
        """Open the store, making it if this is a new station. Its records carry the site's time."""
        from tbscreen.station.site import keep_site_time
        from tbscreen.store.database import Store

        keep_site_time(self)
        return Store(self.store_path)

    def open_existing_store(self) -> "Store":
        """For work that must not turn a mistyped folder into a new station."""
        if not self.store_path.exists():
            raise BadInput(f"There is no station in {self.folder}. Give its folder with --data.")
        return self.open_store()

    def open_bundle(self, choice: str | Path | None = None, role: Role = "smear") -> Bundle:
        """The named bundle, or else the one in use for `role`."""
        if choice is None:
            return self.installed(role).current()
        return open_bundle(choice, self.accepted_keys.owners())
