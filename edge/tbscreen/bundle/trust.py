"""Which bundles a site may run: the built-in ones, and those signed by a key it has accepted."""

import re
from collections.abc import Collection
from pathlib import Path

from tbscreen.bundle.archive import (
    MAX_BUNDLE_BYTES,
    Bundle,
    BundleError,
    BundleUntrusted,
    too_large,
    unpack_bundle,
)
from tbscreen.core.durable import sync_folder, write_durably
from tbscreen.core.errors import BadInput

BUILTIN_FOLDER = Path(__file__).parent / "builtin"


def builtin_names() -> list[str]:
    return sorted(path.stem for path in BUILTIN_FOLDER.glob("*.zip"))


def open_bundle(name_or_path: str | Path, accepted_keys: Collection[str] = ()) -> Bundle:
    """Open a built-in bundle by name, or a bundle file signed by one of `accepted_keys`."""
    path = bundle_path(name_or_path)
    bundle = read_bundle(path)
    if path.parent != BUILTIN_FOLDER:
        require_trusted(bundle, accepted_keys)
    return bundle


def bundle_path(name_or_path: str | Path) -> Path:
    if (name := str(name_or_path).lower()) in builtin_names():
        return BUILTIN_FOLDER / f"{name}.zip"
    if not Path(name_or_path).is_file():
        names = ", ".join(builtin_names())
        raise BundleError(
            f"There is no bundle {name_or_path}. Give a bundle file or one of: {names}."
        )
    return Path(name_or_path)


def read_bundle(path: Path) -> Bundle:
    """Read a bundle file and check that it is whole, whoever signed it."""
    return unpack_bundle(bundle_bytes(path), str(path))


def bundle_bytes(path: Path) -> bytes:
    if not path.is_file():
        raise BundleError(f"There is no bundle file {path}. Check the spelling.")
    if path.stat().st_size > MAX_BUNDLE_BYTES:
        raise too_large(str(path))
    return path.read_bytes()


def is_trusted(bundle: Bundle, accepted_keys: Collection[str]) -> bool:
    return bundle.signer in accepted_keys or (
        bundle.name in builtin_names() and open_bundle(bundle.name).sha256 == bundle.sha256
    )


def require_trusted(bundle: Bundle, accepted_keys: Collection[str]) -> None:
    if not is_trusted(bundle, accepted_keys):
        raise BundleUntrusted(
            f"The bundle {bundle.name!r} is signed by a key that this station has not accepted. "
            f"If its maker confirms the key, run: tbscreen trust {bundle.signer}"
        )


class AcceptedKeys:
    """The public keys that a site has accepted: one file each, holding the owner's name."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def owners(self) -> dict[str, str]:
        paths = sorted(self._folder.glob("[0-9a-f]*.key"))
        return {path.stem: path.read_text(encoding="utf-8") for path in paths}

    def accept(self, public_key: str, owner: str = "") -> None:
        path = self._path(public_key)
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_durably(path, owner.encode())

    def withdraw(self, public_key: str) -> None:
        path = self._path(public_key)
        if not path.exists():
            raise BadInput("That key is not accepted here. List the keys with: tbscreen trust")
        path.unlink()
        sync_folder(self._folder)

    def _path(self, public_key: str) -> Path:
        key = public_key.strip().lower()
        if not re.fullmatch("[0-9a-f]{64}", key):
            raise BadInput("A key is 64 hexadecimal digits. Copy it from: tbscreen-export key")
        return self._folder / f"{key}.key"
