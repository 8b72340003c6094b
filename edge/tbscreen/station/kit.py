"""The kit: one signed folder that installs a new station or updates a working one."""

import hashlib
import sys
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import msgspec
from nacl.exceptions import BadSignatureError
from nacl.signing import SigningKey, VerifyKey

from tbscreen.station.entry import Refused

SUMS = "SHA256SUMS"
SIGNATURE = "SHA256SUMS.sig"
SIGNER = "signer.txt"
EDITION = "edition.json"
PYTHONS = {"bookworm": "3.11", "trixie": "3.13"}
MAX_FILE_BYTES = 2**28

_MAX_LIST_BYTES = 2**20
# The same key signs bundles, so a signature says what it is for.
_PURPOSE = b"tbscreen kit\n"


class Edition(msgspec.Struct, frozen=True):
    version: str
    made: Annotated[str, msgspec.Meta(pattern=r"\A[0-9]{8}-[0-9]{6}\Z")]  # UTC; orders kits

    def __str__(self) -> str:
        return f"{self.version} ({self.made})"


@dataclass(frozen=True, slots=True)
class Kit:
    folder: Path
    sums: dict[str, str]

    @property
    def edition(self) -> Edition:
        return msgspec.json.decode(self.read(EDITION), type=Edition)

    def wheels(self) -> list[str]:
        """Those for the Python that is running."""
        python = "{}.{}".format(*sys.version_info)
        return [name for name in self.sums if name.startswith(f"wheels/{python}/")]

    def read(self, name: str) -> bytes:
        """A file's checked bytes. Use these: a drive may answer differently the second time."""
        content = _read(self.folder / name, MAX_FILE_BYTES)
        if hashlib.sha256(content).hexdigest() != self.sums.get(name):
            raise _damaged(name)
        return content


def sign_kit(folder: Path, key: SigningKey) -> None:
    (folder / SIGNER).write_text(bytes(key.verify_key).hex() + "\n", encoding="ascii")
    files = (path for path in sorted(folder.rglob("*")) if path.is_file())
    sums = "".join(
        f"{hashlib.sha256(path.read_bytes()).hexdigest()}  {path.relative_to(folder)}\n"
        for path in files
        if path.name not in (SUMS, SIGNATURE)
    ).encode()
    (folder / SUMS).write_bytes(sums)
    (folder / SIGNATURE).write_bytes(key.sign(_PURPOSE + sums).signature)


def open_kit(folder: Path, accepted_keys: Collection[str]) -> Kit:
    signer = _read(folder / SIGNER, _MAX_LIST_BYTES).decode(errors="replace").strip()
    if signer not in accepted_keys:
        raise Refused(
            "This update is not signed by whoever installed the station. Ask them for a new one."
        )
    sums, signature = (_read(folder / name, _MAX_LIST_BYTES) for name in (SUMS, SIGNATURE))
    try:
        VerifyKey(bytes.fromhex(signer)).verify(_PURPOSE + sums, signature)
    except (BadSignatureError, ValueError):
        raise _damaged(SUMS) from None
    lines = (line.partition("  ") for line in sums.decode().splitlines())
    return Kit(folder, {name: digest for digest, _, name in lines})


def _read(path: Path, most_bytes: int) -> bytes:
    if not path.is_file():
        raise _damaged(path.name)
    if path.stat().st_size > most_bytes:
        raise Refused(
            "A file of the update is too large (%(file)s). Copy it to the drive again.",
            file=path.name,
        )
    return path.read_bytes()


def _damaged(name: str) -> Refused:
    return Refused("The update is damaged (%(file)s). Copy it to the drive again.", file=name)
