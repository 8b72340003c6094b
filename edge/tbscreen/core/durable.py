"""File writes that survive a power cut."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO


@contextmanager
def durable_file(path: Path, *, mode: int = 0o600) -> Iterator[BinaryIO]:
    """Replace `path` so that a stop at any moment leaves the old content or the new."""
    temporary = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
    # The mode is given at creation, since a FAT stick refuses chmod.
    try:
        with open(temporary, "xb", opener=partial(os.open, mode=mode)) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    except OSError as error:
        if error.filename in (temporary, str(temporary)):
            error.filename = str(path)  # the name that the user knows
        raise
    finally:
        with suppress(OSError):
            temporary.unlink()
    sync_folder(path.parent)


def write_durably(path: Path, content: bytes, *, mode: int = 0o600) -> None:
    with durable_file(path, mode=mode) as file:
        file.write(content)


def sync_folder(folder: Path) -> None:
    """Make a rename or deletion inside `folder` permanent."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
