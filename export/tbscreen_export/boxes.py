"""Pictures with boxes round their bacilli, from a CSV table or Pascal VOC files."""

import math
import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from numpy.typing import NDArray

from tbscreen.core.errors import BadInput
from tbscreen.core.folders import IMAGE_SUFFIXES, images_in, subfolders
from tbscreen.core.tables import Row, read_table

BOX_TABLE = "boxes.csv"
CORNERS = ("xmin", "ymin", "xmax", "ymax")
GROUP_COLUMNS = ("patient", "slide", "capture_run", "group")
MAX_VOC_BYTES = 4 * 2**20

Corners = tuple[float, ...]


@dataclass(frozen=True, slots=True)
class BoxedField:
    path: Path
    boxes: NDArray[np.float32]  # (n, 4): xmin, ymin, xmax, ymax in the file's pixels
    group: str  # its slide or capture run; a group is never split between training and validation


@dataclass(frozen=True, slots=True)
class BoxedSet:
    fields: list[BoxedField]
    # Pictures that no row or file mentions. Nobody has said that they hold no bacilli.
    unmarked: list[Path]


def read_boxed_set(
    folder: Path, table: Path | None = None, groups: Path | None = None, label: str | None = None
) -> BoxedSet:
    """Read the boxes of the pictures in `folder` and in its subfolders.

    Boxes come from `table`, else from a boxes.csv beside each picture or in `folder`, else from
    each picture's Pascal VOC file. A picture's group comes from `groups`, else from its folder.
    `label` picks one class when the boxes have several.
    """
    pictures = _pictures_under(folder)
    tables = [table] if table else _tables_beside(folder, pictures)
    marks = _read_tables(tables, pictures) if tables else _read_voc_files(folder, pictures)
    wanted = _chosen_label({name for found in marks.values() for name, _ in found}, label)
    named = _read_groups(groups, pictures) if groups else {}
    fields = []
    for path in pictures:
        if path not in marks:
            continue
        if groups and path not in named:
            raise BadInput(f"{groups} has no row for {path}. Add one that names its slide.")
        # A row that was pasted twice is still one bacillus.
        boxes = list(dict.fromkeys(box for name, box in marks[path] if name == wanted))
        group = named.get(path, str(path.parent))
        fields.append(BoxedField(path, np.array(boxes, np.float32).reshape(-1, 4), group))
    if not fields:
        raise BadInput(
            f"No picture in {folder} has boxes. Give a table with --boxes whose 'file' column "
            "names them, or put each picture's Pascal VOC file beside it."
        )
    return BoxedSet(fields, [path for path in pictures if path not in marks])


def holds_pictures(folder: Path) -> bool:
    return any(
        path.suffix.lower() in IMAGE_SUFFIXES and not path.name.startswith(".")
        for path in folder.iterdir()
    )


def _pictures_under(folder: Path) -> list[Path]:
    places = [place for place in (folder, *subfolders(folder)) if holds_pictures(place)]
    return [path for place in places or [folder] for path in images_in(place)]


def _tables_beside(folder: Path, pictures: Sequence[Path]) -> list[Path]:
    places = dict.fromkeys([folder, *(path.parent for path in pictures)])
    return [place / BOX_TABLE for place in places if (place / BOX_TABLE).is_file()]


class _PictureFinder:
    """Finds the picture that a row means: by its path from the table, else by its name."""

    def __init__(self, pictures: Sequence[Path]) -> None:
        self._by_path = {_plain(path): path for path in pictures}
        self._by_name: dict[str, list[Path]] = defaultdict(list)
        for path in pictures:
            self._by_name[path.name.casefold()].append(path)

    def find(self, row: Row) -> Path | None:
        """None for a picture that exists outside the chosen folder, as in a table of all splits."""
        written = Path(row.text("file").replace("\\", "/"))
        from_table = row.path.parent / written
        if (path := self._by_path.get(_plain(from_table))) or from_table.is_file():
            return path
        named = self._by_name.get(written.name.casefold(), [])
        if written.parent.name:
            in_folder = [
                p for p in named if p.parent.name.casefold() == written.parent.name.casefold()
            ]
            named = in_folder or named
        if len(named) > 1:
            raise row.error(f"several pictures are named {written.name!r}. Write its folder too.")
        if not named:
            raise row.error(f"there is no picture {str(written)!r}. Correct or delete the row.")
        return named[0]


def _plain(path: Path) -> str:
    return os.path.normpath(path.absolute())


def _read_tables(
    tables: Sequence[Path], pictures: Sequence[Path]
) -> dict[Path, list[tuple[str, Corners]]]:
    finder = _PictureFinder(pictures)
    marks: dict[Path, list[tuple[str, Corners]]] = {}
    for table in tables:
        for row in read_table(table, ("file", *CORNERS), ("label",)):
            if (path := finder.find(row)) is None:
                continue
            found = marks.setdefault(path, [])
            if any(row.has(corner) for corner in CORNERS):
                box = tuple(row.number(corner) for corner in CORNERS)
                if not _has_area(box):
                    raise row.error("the box has no area. Make xmin < xmax and ymin < ymax.")
                found.append((row.cells.get("label", "").casefold(), box))
    return marks


def _read_groups(table: Path, pictures: Sequence[Path]) -> dict[Path, str]:
    finder = _PictureFinder(pictures)
    groups: dict[Path, str] = {}
    for row in read_table(table, ("file",), GROUP_COLUMNS):
        if (path := finder.find(row)) is None:
            continue
        column = next((column for column in GROUP_COLUMNS if column in row.cells), None)
        if column is None:
            raise row.error(f"no group is given. Add one of: {', '.join(GROUP_COLUMNS)}.")
        group = row.text(column).casefold()
        if groups.setdefault(path, group) != group:
            raise row.error(f"{path.name} is already in another {column}. Delete one of the rows.")
    return groups


def _read_voc_files(
    folder: Path, pictures: Sequence[Path]
) -> dict[Path, list[tuple[str, Corners]]]:
    marks = {}
    for path in pictures:
        places = (path.parent, folder / "Annotations", path.parent.parent / "Annotations")
        files = (place / f"{path.stem}{suffix}" for place in places for suffix in (".xml", ".XML"))
        if file := next((file for file in files if file.is_file()), None):
            marks[path] = read_voc(file)
    return marks


def read_voc(path: Path) -> list[tuple[str, Corners]]:
    """Each object's class, in lower case, and box. The class may be in <name> or in <label>."""
    if path.stat().st_size > MAX_VOC_BYTES:
        raise BadInput(f"{path} is over {MAX_VOC_BYTES >> 20} MB. Check that it is a VOC file.")
    try:
        root = ElementTree.parse(path).getroot()
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise BadInput(f"{path} is not valid XML ({error}). Export it again.") from None
    if root.tag != "annotation":
        raise BadInput(f"{path} has no <annotation>. Export it as Pascal VOC.")
    marks = []
    for number, item in enumerate(root.iterfind("object"), 1):
        try:
            box = tuple(float(item.findtext(f"bndbox/{corner}", "")) for corner in CORNERS)
        except ValueError:
            box = (0, 0, 0, 0)
        if not _has_area(box):
            raise BadInput(f"{path}: object {number} has no proper <bndbox>. Draw it again.")
        marks.append(
            ((item.findtext("name") or item.findtext("label", "")).strip().casefold(), box)
        )
    return marks


def _has_area(box: Corners) -> bool:
    return all(map(math.isfinite, box)) and box[0] < box[2] and box[1] < box[3]


def _chosen_label(labels: set[str], label: str | None) -> str:
    listed = ", ".join(repr(name[:40]) for name in sorted(labels)[:10])
    if label is None:
        if len(labels) > 1:
            raise BadInput(f"The boxes have several classes: {listed}. Pick one with --label.")
        return next(iter(labels), "")
    if label.casefold() not in labels:
        raise BadInput(f"No box has the class {label!r}. Pick one of: {listed}.")
    return label.casefold()
