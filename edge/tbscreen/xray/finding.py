"""Finding the films in a folder or on a USB drive."""

import itertools
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from tbscreen.core.errors import BadInput
from tbscreen.core.folders import IMAGE_SUFFIXES, MAX_FILES, natural_order, subfolders

_SUFFIXES = (*IMAGE_SUFFIXES, ".bmp", ".dcm", ".dicom", ".dic", ".ima")
_MAX_DEPTH = 8  # DICOM media nest their files by patient, study and series


def films_among(paths: Iterable[Path]) -> list[Path]:
    """Named files as they are, and named folders replaced by the films anywhere inside them."""
    films = []
    for path in paths:
        if not path.exists():
            raise BadInput(f"{path} does not exist. Check the spelling.")
        found = list(itertools.islice(films_in(path), MAX_FILES + 1)) if path.is_dir() else [path]
        if not found:
            raise BadInput(f"{path} holds no DICOM, PNG or JPEG files. Give the folder that does.")
        if len(found) > MAX_FILES:
            raise BadInput(f"{path} holds over {MAX_FILES:,} films. Give one of its folders.")
        films += found
    return films


def films_in(folder: Path, depth: int = _MAX_DEPTH) -> Iterator[Path]:
    yield from sorted(filter(_is_film, folder.iterdir()), key=natural_order)
    for subfolder in subfolders(folder) if depth else ():
        if not subfolder.is_symlink() and os.access(subfolder, os.R_OK | os.X_OK):
            yield from films_in(subfolder, depth - 1)


def _is_film(path: Path) -> bool:
    if path.name.startswith(".") or path.name.upper() == "DICOMDIR" or not path.is_file():
        return False
    if path.suffix.lower() in _SUFFIXES:
        return True
    # X-ray machines name their files IM000001, or by a dotted number.
    if not re.fullmatch(r"(\.[0-9]+)?", path.suffix) or not os.access(path, os.R_OK):
        return False
    with path.open("rb") as file:
        start = file.read(132)
    return start[128:] == b"DICM" or start[:2] in (b"\x02\x00", b"\x08\x00")
