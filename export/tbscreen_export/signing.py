"""The workstation's signing key, and the bundles that it writes and opens."""

import os
from collections.abc import Mapping
from pathlib import Path

import platformdirs
from nacl.signing import SigningKey

from tbscreen.bundle.archive import Bundle, pack_bundle, unpack_bundle
from tbscreen.bundle.manifest import Manifest
from tbscreen.bundle.trust import open_bundle
from tbscreen.core.durable import write_durably
from tbscreen.core.errors import BadInput
from tbscreen.station.home import Home


def signing_key_path() -> Path:
    default = platformdirs.user_config_path("tbscreen") / "signing-key"
    return Path(os.environ.get("TBSCREEN_SIGNING_KEY") or default)


def signing_key() -> SigningKey:
    """This user's key, made on first use."""
    path = signing_key_path()
    if not path.exists():
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_durably(path, bytes(SigningKey.generate()).hex().encode())
    try:
        return SigningKey(bytes.fromhex(path.read_text(encoding="ascii")))
    except ValueError:
        raise BadInput(f"{path} is not a signing key. Restore it from your backup.") from None


def public_key() -> str:
    return bytes(signing_key().verify_key).hex()


def sign_in_memory(manifest: Manifest, files: Mapping[str, bytes]) -> Bundle:
    """A bundle to try out before deciding to write it."""
    return unpack_bundle(pack_bundle(manifest, files, signing_key()), manifest.name)


def write_bundle(path: Path, manifest: Manifest, files: Mapping[str, bytes]) -> Bundle:
    content = pack_bundle(manifest, files, signing_key())
    bundle = unpack_bundle(content, str(path))
    path.parent.mkdir(parents=True, exist_ok=True)
    write_durably(path, content, mode=0o644)
    return bundle


def open_own_bundle(name_or_path: str | Path) -> Bundle:
    """Open a bundle that is built in, signed here, or signed by a key accepted here."""
    own = [public_key()] if signing_key_path().exists() else []
    return open_bundle(name_or_path, [*own, *Home.at(None).accepted_keys.owners()])
