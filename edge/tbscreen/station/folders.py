"""Screening a slide whose fields are files."""

import os
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import islice
from pathlib import Path

from tbscreen.bundle.archive import Bundle
from tbscreen.core.refusal import Refusal
from tbscreen.core.scan_records import Field
from tbscreen.devices.profile import find_profile
from tbscreen.station.home import Home
from tbscreen.station.screening import Screening
from tbscreen.vision.detector import Frame
from tbscreen.vision.images import UnreadableImage, read_frame

# Decoding costs several times the analysis, and releases the interpreter's lock.
_DECODERS = min(3, os.cpu_count() or 1)


def pixel_size_for(folder: Path, home: Home, given: float | None = None) -> float | None:
    """The size given, else the folder's profile, else the station's; None leaves the bundle's."""
    if given is not None:
        return given
    profile = find_profile(folder, home.folder)
    return profile.um_per_px if profile else None


def is_another_camera(bundle: Bundle, paths: Iterable[Path]) -> bool:
    """Whether the first readable frame shows that the bundle's own pixel size cannot be assumed."""
    own = bundle.smear.frame_px
    frames = (frame for _, frame in map(_read, paths) if not isinstance(frame, UnreadableImage))
    first = next(frames, None) if own else None
    return own is not None and first is not None and sorted(first.shape[:2]) != sorted(own)


def read_ahead(
    paths: Iterable[Path],
) -> Generator[tuple[Path, Frame | UnreadableImage], None, None]:
    """Each file's frame or error, in order, while the next few are decoded."""
    waiting = iter(paths)
    with ThreadPoolExecutor(_DECODERS) as pool:
        decoding = deque(pool.submit(_read, path) for path in islice(waiting, _DECODERS))
        while decoding:
            ready = decoding.popleft().result()
            decoding.extend(pool.submit(_read, path) for path in islice(waiting, 1))
            yield ready


def screen_files(
    screening: Screening, paths: Iterable[Path], *, every_field: bool = False
) -> Iterator[tuple[Field, UnreadableImage | None]]:
    """Add files until the slide needs no more, yielding each field once it is stored."""
    with closing(read_ahead(paths)) as frames:
        for path, frame in frames:
            if isinstance(frame, UnreadableImage):
                yield screening.add_refusal(Refusal.UNREADABLE, path.name), frame
            else:
                yield screening.add_frame(frame, path.name), None
            if screening.complete and not every_field:
                return


def _read(path: Path) -> tuple[Path, Frame | UnreadableImage]:
    try:
        return path, read_frame(path)
    except UnreadableImage as error:
        return path, error
