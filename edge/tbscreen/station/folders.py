"""Screening a slide whose fields are files."""

import os
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from tbscreen.bundle.archive import Bundle
from tbscreen.core.ahead import map_ahead
from tbscreen.core.refusal import Refusal
from tbscreen.devices.profile import find_profile
from tbscreen.station.home import Home
from tbscreen.vision.detector import Frame
from tbscreen.vision.images import (
    SeveralFields,
    UnreadableImage,
    page_sizes,
    read_frame,
    read_pages,
)

if TYPE_CHECKING:
    from tbscreen.station.screening import Screening

# Decoding costs several times the analysis, and releases the interpreter's lock.
_DECODERS = min(3, os.cpu_count() or 1)
_STRAY_SHARE = 0.1  # of a folder's pictures, such as a photograph of the slide's label


class FieldFile(NamedTuple):
    path: Path
    page: int | None  # from 1, in a TIFF stack
    frame: Frame | UnreadableImage

    @property
    def page_note(self) -> str:
        return f", page {self.page}" if self.page else ""


def pixel_size_for(folder: Path, home: Home, given: float | None = None) -> float | None:
    """The size given, else the folder's profile, else the station's; None leaves the bundle's."""
    if given is not None:
        return given
    profile = find_profile(folder, home.folder)
    return profile.um_per_px if profile else None


def field_sizes(paths: Iterable[Path]) -> list[tuple[int, int]]:
    """One for each field that a header tells of."""
    sizes = []
    for path in paths:
        with suppress(UnreadableImage):
            sizes += page_sizes(path)
    return sizes


def is_another_camera(bundle: Bundle, sizes: Sequence[tuple[int, int]]) -> bool:
    """Whether the frames' sizes show that the bundle's own pixel size cannot be assumed."""
    own = bundle.smear.frame_px
    others = sum(sorted(size) != sorted(own) for size in sizes) if own else 0
    return others > _STRAY_SHARE * len(sizes)


def read_fields(paths: Iterable[Path]) -> Generator[FieldFile, None, None]:
    """Every field in the files, in order. Each page of a stack is one."""
    with closing(read_ahead(paths)) as frames:
        for path, frame in frames:
            if isinstance(frame, SeveralFields):
                yield from (FieldFile(path, *page) for page in enumerate(read_pages(path), 1))
            else:
                yield FieldFile(path, None, frame)


def read_ahead(
    paths: Iterable[Path],
) -> Generator[tuple[Path, Frame | UnreadableImage], None, None]:
    """Each file's frame or error, in order, while the next few are decoded."""
    return map_ahead(_read, paths, _DECODERS)


def screen_files(
    screening: "Screening", paths: Iterable[Path], *, every_field: bool = False
) -> Iterator[FieldFile]:
    """Add fields until the slide needs no more, yielding each once it is stored."""
    with closing(read_fields(paths)) as fields:
        for field in fields:
            source = field.path.name + field.page_note
            if isinstance(field.frame, UnreadableImage):
                screening.add_refusal(Refusal.UNREADABLE, source)
            else:
                screening.add_frame(field.frame, source)
            yield field
            if screening.complete and not every_field:
                return


def _read(path: Path) -> tuple[Path, Frame | UnreadableImage]:
    try:
        return path, read_frame(path)
    except UnreadableImage as error:
        return path, error
