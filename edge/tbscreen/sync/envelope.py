"""A message is compressed, encrypted to its recipient, then signed by its sender.

The signature is outermost, so nothing that was altered on its way is decrypted or unpacked.
"""

import zlib
from typing import Any

import msgspec
from nacl.exceptions import CryptoError
from nacl.public import Box
from nacl.signing import SigningKey, VerifyKey

from tbscreen.core.records import digest
from tbscreen.sync.errors import BadSignature, Malformed, TooLarge, WrongRecipient
from tbscreen.sync.wire import Hash

MAX_SEALED_BYTES = 2**21
MAX_UNPACKED_BYTES = 2**21

_MAGIC = b"TBS1"
_RECIPIENT, _SENDER, _SIGNATURE = slice(4, 12), slice(12, 44), slice(44, 108)


def seal(message: object, sender: SigningKey, recipient: VerifyKey, request: bytes = b"") -> bytes:
    """An answer names the `request` that it is for, so that an old one cannot pass for it."""
    return seal_packed(zlib.compress(msgspec.msgpack.encode(message)), sender, recipient, request)


def seal_packed(
    packed: bytes, sender: SigningKey, recipient: VerifyKey, request: bytes = b""
) -> bytes:
    heading = _MAGIC + bytes(recipient)[:8] + bytes(sender.verify_key)
    box = bytes(_box(sender, recipient).encrypt(packed))
    return heading + sender.sign(_signed_part(heading, box, request)).signature + box


def unseal(
    sealed: bytes, recipient: SigningKey, shape: Any, request: bytes = b""
) -> tuple[VerifyKey, Any]:
    """The sender and the message. Whether to trust that sender is for the caller to decide."""
    if len(sealed) > MAX_SEALED_BYTES:
        raise TooLarge
    if not sealed.startswith(_MAGIC) or len(sealed) <= _SIGNATURE.stop:
        raise Malformed
    if sealed[_RECIPIENT] != bytes(recipient.verify_key)[:8]:
        raise WrongRecipient
    sender, box = VerifyKey(sealed[_SENDER]), sealed[_SIGNATURE.stop :]
    try:
        sender.verify(_signed_part(sealed[: _SENDER.stop], box, request), sealed[_SIGNATURE])
        packed = _box(recipient, sender).decrypt(box)
    except CryptoError:
        raise BadSignature from None
    try:
        return sender, msgspec.msgpack.decode(_unpack(packed), type=shape)
    except (zlib.error, ValueError, RecursionError):
        raise Malformed from None


def claimed_sender(sealed: bytes) -> bytes:
    """The key that a message says that it is from. Nothing is checked."""
    return sealed[_SENDER]


class Hello(msgspec.Struct, frozen=True):
    """The lab's key and time, signed together with a number that the asker chose."""

    key: Hash
    time: int
    signature: bytes

    @classmethod
    def signed(cls, key: SigningKey, time: int, nonce: str) -> "Hello":
        return cls(bytes(key.verify_key).hex(), time, key.sign(_hello(time, nonce)).signature)

    def verify(self, nonce: str) -> None:
        try:
            VerifyKey(bytes.fromhex(self.key)).verify(_hello(self.time, nonce), self.signature)
        except CryptoError:
            raise BadSignature from None


def _hello(time: int, nonce: str) -> bytes:
    return f"hello {time} {nonce}".encode()


def _signed_part(heading: bytes, box: bytes, request: bytes) -> bytes:
    return heading + f"{digest(box)}{digest(request)}".encode()


def _box(own: SigningKey, other: VerifyKey) -> Box:
    return Box(own.to_curve25519_private_key(), other.to_curve25519_public_key())


def _unpack(packed: bytes) -> bytes:
    unpacker = zlib.decompressobj()
    content = unpacker.decompress(packed, MAX_UNPACKED_BYTES + 1)
    if len(content) > MAX_UNPACKED_BYTES:
        raise TooLarge
    if not unpacker.eof:
        raise Malformed
    return content
