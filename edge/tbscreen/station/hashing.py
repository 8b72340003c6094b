"""Slow, salted hashes of PINs and passwords."""

from nacl import pwhash
from nacl.exceptions import InvalidkeyError

_PASSES = 2
_MEMORY_BYTES = 19 * 2**20


def hash_secret(text: str) -> bytes:
    return pwhash.argon2id.str(text.encode(), opslimit=_PASSES, memlimit=_MEMORY_BYTES)


def secret_matches(hashed: bytes, text: str) -> bool:
    try:
        return pwhash.argon2id.verify(hashed, text.encode())
    except InvalidkeyError:
        return False
