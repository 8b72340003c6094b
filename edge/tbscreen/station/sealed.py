"""Files encrypted under a recovery code, in pieces, so that their size does not matter."""

import secrets
from collections.abc import Iterator
from typing import IO

from nacl import bindings as sodium
from nacl import pwhash
from nacl.exceptions import CryptoError

from tbscreen.station.entry import Refused

CODE_DIGITS = 24

# The layout: this line, a salt, libsodium's secretstream header, then its messages.
_FIRST_LINE = b"tbscreen backup 1\n"
_PIECE_BYTES = 2**20
_KEY_PASSES, _KEY_MEMORY_BYTES = 2, 19 * 2**20
_LAST = sodium.crypto_secretstream_xchacha20poly1305_TAG_FINAL
_MORE = sodium.crypto_secretstream_xchacha20poly1305_TAG_MESSAGE


def new_code() -> str:
    return f"{secrets.randbelow(10**CODE_DIGITS):0{CODE_DIGITS}}"


def digits_of(code: str) -> str:
    return "".join(filter(str.isdecimal, code))


def seal(source: IO[bytes], code: str) -> Iterator[bytes]:
    salt = secrets.token_bytes(pwhash.argon2id.SALTBYTES)
    state = sodium.crypto_secretstream_xchacha20poly1305_state()
    header = sodium.crypto_secretstream_xchacha20poly1305_init_push(state, _key(code, salt))
    # The first message is empty, so that a wrong code can be told from a damaged file.
    empty = sodium.crypto_secretstream_xchacha20poly1305_push(state, b"", tag=_MORE)
    yield _FIRST_LINE + salt + header + empty
    tag = _MORE
    while tag != _LAST:
        piece = source.read(_PIECE_BYTES)
        tag = _MORE if len(piece) == _PIECE_BYTES else _LAST
        yield sodium.crypto_secretstream_xchacha20poly1305_push(state, piece, tag=tag)


def unseal(source: IO[bytes], code: str) -> Iterator[bytes]:
    if source.read(len(_FIRST_LINE)) != _FIRST_LINE:
        raise Refused("That file is not a backup that this station can read. Choose another.")
    damaged = Refused("The backup is damaged or cut short. Choose an earlier one.")
    overhead = sodium.crypto_secretstream_xchacha20poly1305_ABYTES
    salt = source.read(pwhash.argon2id.SALTBYTES)
    header = source.read(sodium.crypto_secretstream_xchacha20poly1305_HEADERBYTES)
    if len(first := source.read(overhead)) < overhead:
        raise damaged
    state = sodium.crypto_secretstream_xchacha20poly1305_state()
    sodium.crypto_secretstream_xchacha20poly1305_init_pull(state, header, _key(code, salt))
    try:
        _, tag = sodium.crypto_secretstream_xchacha20poly1305_pull(state, first)
    except CryptoError:
        raise Refused(
            "The recovery code does not open this backup. Type the code of its station."
        ) from None
    while tag != _LAST:
        message = source.read(_PIECE_BYTES + overhead)
        try:
            piece, tag = sodium.crypto_secretstream_xchacha20poly1305_pull(state, message)
        except CryptoError:
            raise damaged from None
        yield piece


def _key(code: str, salt: bytes) -> bytes:
    size = sodium.crypto_secretstream_xchacha20poly1305_KEYBYTES
    return pwhash.argon2id.kdf(size, digits_of(code).encode(), salt, _KEY_PASSES, _KEY_MEMORY_BYTES)
