"""A few crops packed as one attachment, so that a result stays small however many there are."""

from collections.abc import Sequence

import msgspec

GALLERY_SIZE = 24


class GalleryItem(msgspec.Struct, frozen=True, array_like=True):
    candidate: int
    score_milli: int
    jpeg: bytes


def pack_gallery(items: Sequence[GalleryItem]) -> bytes:
    return msgspec.msgpack.encode(items)


def unpack_gallery(content: bytes) -> list[GalleryItem]:
    return msgspec.msgpack.decode(content, type=list[GalleryItem])
