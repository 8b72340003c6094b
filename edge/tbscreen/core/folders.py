"""Finding the pictures in a folder as people leave it."""

import re
from collections.abc import Collection, Iterable
from pathlib import Path

from tbscreen.core.errors import BadInput

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff")
MAX_FILES = 200_000


def natural_order(path: Path) -> tuple[list[str | int], str]:
    """Sort key that puts field10 after field9, whatever the letter case."""
    parts = re.split(r"([0-9]+)", path.name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], path.name


def images_in(folder: Path, suffixes: Collection[str] = IMAGE_SUFFIXES) -> list[Path]:
    """The pictures directly inside `folder`, in natural order, without hidden files or notes."""
    if not folder.is_dir():
        raise BadInput(f"{folder} is not a folder. Give the folder that holds the pictures.")
    images = []
    for path in folder.iterdir():
        if path.suffix.lower() in suffixes and not path.name.startswith(".") and not path.is_dir():
            images.append(path)
        if len(images) > MAX_FILES:
            raise BadInput(f"{folder} holds over {MAX_FILES:,} pictures. Split it into folders.")
    if not images:
        raise BadInput(
            f"{folder} holds no pictures ({', '.join(suffixes)}). "
            "Give the folder that directly holds them."
        )
    return sorted(images, key=natural_order)


def images_among(paths: Iterable[Path], suffixes: Collection[str] = IMAGE_SUFFIXES) -> list[Path]:
    """Named files as they are, and named folders replaced by their pictures."""
    images = []
    for path in paths:
        if not path.exists():
            raise BadInput(f"{path} does not exist. Check the spelling.")
        images += images_in(path, suffixes) if path.is_dir() else [path]
    return images


def subfolders(folder: Path) -> list[Path]:
    """The folders directly inside `folder`, in natural order, without those that systems add."""
    if not folder.is_dir():
        raise BadInput(f"{folder} is not a folder. Check the spelling.")
    litter = (".", "__MACOSX", "$RECYCLE.BIN", "System Volume Information", "lost+found")
    found = (p for p in folder.iterdir() if p.is_dir() and not p.name.startswith(litter))
    return sorted(found, key=natural_order)
