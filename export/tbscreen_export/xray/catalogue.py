"""Lists of films with what is known about them, from a user's folders and tables."""

import re
import unicodedata
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from tbscreen.core.errors import BadInput
from tbscreen.core.folders import subfolders
from tbscreen.core.tables import Row, read_table
from tbscreen.xray.finding import films_among

_LABELS = {
    **dict.fromkeys(("1", "tb", "positive", "yes", "true"), True),
    **dict.fromkeys(("0", "normal", "negative", "no", "false"), False),
}
NO_FINDING = "no finding"


@dataclass(frozen=True, slots=True)
class Entry:
    path: Path
    patient: str  # the file's own path when no table names one
    tb: bool | None = None
    findings: frozenset[str] | None = None  # in lower case; empty for "No Finding"
    age_years: float | None = None


def labelled_films(source: Path, sites: Collection[str] = ()) -> list[Entry]:
    """From a table with the columns file and tb, or a folder that holds tb/ and normal/."""
    if source.is_dir():
        if sites:
            raise BadInput("--site picks rows of a table. Leave it out for a folder.")
        return [
            Entry(path, str(path), _LABELS[folder.name.casefold()])
            for folder in _class_folders(source)
            for path in films_among([folder])
        ]
    rows = list(
        read_table(source, ("file", "tb", *(["site"] if sites else [])), ("patient_id", "age"))
    )
    for site in sites:
        if not any(_key(row.text("site")) == _key(site) for row in rows):
            raise BadInput(f"{source} has no film from the site {site!r}. Check the spelling.")
    wanted = set(map(_key, sites))
    rows = [row for row in rows if not sites or _key(row.text("site")) in wanted]
    return list(_entries(rows, source.parent, labelled=True))


def pool_films(folder: Path, table: Path | None) -> list[Entry]:
    """Films without a label. `table` names them within `folder`, and may say more."""
    if table is None:
        return [Entry(path, str(path)) for path in films_among([folder])]
    rows = list(read_table(table, ("file",), ("patient_id", "findings", "age")))
    return list(_entries(rows, folder, labelled=False))


def _key(name: str) -> str:
    """The same for a site or patient, however it was typed or saved: 7.0 is 7."""
    plain = unicodedata.normalize("NFKC", name).casefold()
    return " ".join(re.findall(r"\w+", re.sub(r"^([0-9]+)[.,]0+$", r"\1", plain)))


def _class_folders(source: Path) -> list[Path]:
    folders = subfolders(source)
    if {_LABELS.get(folder.name.casefold()) for folder in folders} != {True, False}:
        raise BadInput(
            f"{source} must hold the folders tb and normal, and no others. Sort the films into "
            "them, or give a table."
        )
    return folders


def _entries(rows: list[Row], folder: Path, *, labelled: bool) -> Iterator[Entry]:
    seen = set()
    for row in rows:
        name = row.text("file").replace("\\", "/")
        # macOS stores a letter and its accent apart, and a spreadsheet together.
        spellings = (name, *(unicodedata.normalize(form, name) for form in ("NFC", "NFD")))
        path = next(filter(Path.is_file, (folder / spelling for spelling in spellings)), None)
        if path is None:
            raise row.error(
                f"there is no file {folder / name}. Correct the name or delete the row."
            )
        if path in seen:
            raise row.error(f"{path.name} is listed twice. Delete one row.")
        seen.add(path)
        names = row.cells.get("findings", "").casefold().replace("_", " ").split("|")
        yield Entry(
            path,
            _key(row.cells.get("patient_id", "")) or str(path),
            row.choice("tb", _LABELS) if labelled else None,
            frozenset(map(str.strip, names)) - {NO_FINDING} if row.has("findings") else None,
            row.number("age") if row.has("age") else None,
        )
