"""The bundle file: a zip of models, settings and a model card under one signature."""

import hashlib
import io
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TypeVar

import msgspec
from nacl.exceptions import BadSignatureError
from nacl.signing import SigningKey, VerifyKey

from tbscreen.bundle.manifest import (
    FORMAT,
    MANIFEST,
    MODEL_CARD,
    SIGNATURE,
    Manifest,
    Signature,
    SmearSettings,
)
from tbscreen.core.errors import TbscreenError

MAX_BUNDLE_BYTES = 128 * 2**20
MAX_BUNDLE_FILES = 64
_INDEX_ENTRY = b"PK\x01\x02"

Settings = TypeVar("Settings")


class BundleError(TbscreenError):
    code = "bundle-unusable"


class BundleDamaged(BundleError):
    code = "bundle-damaged"

    def __init__(self, source: str, cause: str) -> None:
        super().__init__(f"The bundle {source} is damaged: {cause}. Install a fresh copy.")


class BundleUntrusted(BundleError):
    code = "bundle-untrusted"


@dataclass(frozen=True, slots=True)
class Bundle:
    """A bundle whose files match its signed manifest. Trusting the signer is a separate step."""

    manifest: Manifest
    files: Mapping[str, bytes] = field(repr=False)
    sha256: str  # of the manifest, which names every file's hash
    signer: str

    @property
    def name(self) -> str:
        return self.manifest.name

    @property
    def smear(self) -> SmearSettings:
        if self.manifest.smear is None:
            raise BundleError(f"The bundle {self.name} does not read smears. Choose one that does.")
        return self.manifest.smear

    def file(self, name: str) -> bytes:
        if name not in self.files:
            raise BundleDamaged(self.name, f"{name} is missing")
        return self.files[name]

    def model_settings(self, shape: type[Settings]) -> Settings:
        try:
            return msgspec.convert(self.manifest.model, shape)
        except msgspec.ValidationError as error:
            raise BundleDamaged(self.name, f"its settings are wrong ({error})") from None


class _Versioned(msgspec.Struct):
    format: int


def pack_bundle(manifest: Manifest, files: Mapping[str, bytes], key: SigningKey) -> bytes:
    """Sign and zip. The same inputs give the same bytes."""
    if MODEL_CARD not in files:
        raise ValueError("a bundle needs a model card")
    hashes = {name: hashlib.sha256(files[name]).hexdigest() for name in sorted(files)}
    signed = msgspec.json.format(
        msgspec.json.encode(msgspec.structs.replace(manifest, files=hashes))
    )
    signature = Signature(bytes(key.verify_key).hex(), key.sign(signed).signature.hex())
    members = {**files, MANIFEST: signed, SIGNATURE: msgspec.json.encode(signature)}
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name in sorted(members):
            archive.writestr(zipfile.ZipInfo(name), members[name], zipfile.ZIP_DEFLATED)
    return packed.getvalue()


def unpack_bundle(content: bytes, source: str) -> Bundle:
    """Check the signature and every file's hash. `source` names the bundle in errors."""
    files = _unzip(content, source)
    if MANIFEST not in files:
        raise BundleDamaged(source, "it has no manifest")
    if SIGNATURE not in files:
        raise BundleUntrusted(f"The bundle {source} is not signed. Ask its maker for a signed one.")
    signed = files.pop(MANIFEST)
    try:
        signature = msgspec.json.decode(files.pop(SIGNATURE), type=Signature)
        signer = VerifyKey(bytes.fromhex(signature.public_key))
        signer.verify(signed, bytes.fromhex(signature.signature))
        if msgspec.json.decode(signed, type=_Versioned).format > FORMAT:
            raise BundleError(f"The bundle {source} needs a newer tbscreen. Update the software.")
        manifest = msgspec.json.decode(signed, type=Manifest)
    except BadSignatureError:
        raise BundleDamaged(source, "its signature does not match") from None
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise BundleDamaged(source, f"its manifest or signature is unreadable ({error})") from None
    for name in sorted(files.keys() | manifest.files.keys()):
        if name not in files or hashlib.sha256(files[name]).hexdigest() != manifest.files.get(name):
            raise BundleDamaged(source, f"{name!r} does not match its checksum")
    return Bundle(manifest, files, hashlib.sha256(signed).hexdigest(), signature.public_key)


def _unzip(content: bytes, source: str) -> dict[str, bytes]:
    if not b"PK".startswith(content[:2]) and _INDEX_ENTRY not in content:
        raise BundleError(f"{source} is not a bundle. Give a .zip file from tbscreen-export.")
    # zipfile builds its whole index first. The margin is for zips within this one.
    if content.count(_INDEX_ENTRY) > 100 * MAX_BUNDLE_FILES:
        raise too_large(source)
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            members = archive.infolist()
            size = max(len(content), sum(member.file_size for member in members))
            if len(members) > MAX_BUNDLE_FILES or size > MAX_BUNDLE_BYTES:
                raise too_large(source)
            return {member.filename: _read_member(archive, member) for member in members}
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, OSError):
        raise BundleDamaged(source, "it is not a whole zip file") from None


def _read_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    # zipfile bounds its output only for these methods, and only when read() is given a size.
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise zipfile.BadZipFile
    with archive.open(member) as file:
        return file.read(member.file_size)


def too_large(source: str) -> BundleError:
    return BundleError(
        f"The bundle {source} is over the limit of {MAX_BUNDLE_BYTES >> 20} MB or "
        f"{MAX_BUNDLE_FILES} files. Check that it is the right file."
    )
