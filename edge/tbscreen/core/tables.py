"""The one reader for every table that a user supplies."""

import csv
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import TextIO, TypeVar

from tbscreen.core.errors import BadInput

MAX_ROWS = 2_000_000
MAX_TABLE_BYTES = 256 * 2**20
MAX_LINE_CHARACTERS = 100_000
_SEPARATORS = ",;\t|"
_LINES_ABOVE_HEADER = 50
_PLAIN_NUMBER = re.compile(
    r"[+-]?([0-9]{1,18}([.,][0-9]{0,20})?|[.,][0-9]{1,20})([eE][+-]?[0-9]{1,2})?"
)
_GROUPED_NUMBER = re.compile(r"[1-9][0-9]{0,2}([.,' \u00a0\u202f\u2019])[0-9]{3}(\1[0-9]{3}){0,4}")

Choice = TypeVar("Choice")


class BadTable(BadInput):
    code = "bad-table"


@dataclass(frozen=True, slots=True)
class Row:
    """One row's cells by column name, read with errors that name the file and line."""

    path: Path
    line: int
    cells: Mapping[str, str]
    separator: str = ","

    def has(self, column: str) -> bool:
        return bool(self.cells.get(column))

    def text(self, column: str) -> str:
        if not self.has(column):
            raise self.error(f"'{column}' is empty. Fill it in or delete the row.")
        return self.cells[column]

    def count(self, column: str) -> int:
        """A whole number from zero up. It has no fraction, so 1,376 and 1.376 are both 1376."""
        cell = self.text(column)
        if cell.isascii() and cell.isdigit() and len(cell) < 19:
            return int(cell)
        if grouped := _GROUPED_NUMBER.fullmatch(cell):
            if cell[-4:] in (".000", ",000") and not grouped[2]:
                raise self._ambiguous(column)
            return int(cell.replace(grouped[1], ""))
        value = self._decimal(column)
        if value < 0 or value != value.to_integral_value():
            raise self.error(f"'{column}' is {cell!r}. Write a whole number, zero or more.")
        return int(value)

    def number(self, column: str) -> float:
        """A number with a decimal point or a decimal comma."""
        grouped = _GROUPED_NUMBER.fullmatch(self.text(column))
        # Where lists take semicolons, a point often groups thousands.
        doubtful = ",." if self.separator == ";" else ","
        if grouped and grouped[1] in doubtful and not grouped[2]:
            raise self._ambiguous(column)
        if grouped and (grouped[1] != "." or grouped[2]):
            return float(self.count(column))
        return float(self._decimal(column))

    def choice(self, column: str, choices: Mapping[str, Choice]) -> Choice:
        """The value for this cell's word. The keys of `choices` are in lower case."""
        word = self.text(column).casefold()
        if word not in choices and _PLAIN_NUMBER.fullmatch(word):
            word = f"{float(self._decimal(column)):g}"  # a spreadsheet may write 1 as 1,00
        if word not in choices:
            raise self.error(f"'{column}' is {word!r}. Write one of: {', '.join(choices)}.")
        return choices[word]

    def error(self, cause_and_remedy: str) -> BadTable:
        return BadTable(f"{self.path}, line {self.line}: {cause_and_remedy}")

    def _decimal(self, column: str) -> Decimal:
        cell = self.text(column)
        if not _PLAIN_NUMBER.fullmatch(cell):
            raise self.error(f"'{column}' is {cell[:40]!r}, not a number. Write digits only.")
        return Decimal(cell.replace(",", "."))

    def _ambiguous(self, column: str) -> BadTable:
        return self.error(
            f"'{column}' is {self.cells[column]!r}, which could be thousands or decimals. "
            "Save the numbers without separators."
        )


def read_table(path: Path, columns: Sequence[str], optional: Sequence[str] = ()) -> Iterator[Row]:
    """Yield the rows under the first line that names all of `columns` (given in lower case).

    The separator, letter case, column order, empty rows and a title above the header do not
    matter. A table with no rows is an error.
    """
    _check_size(path)
    with path.open(encoding="utf-8-sig", newline="") as file:
        try:
            yield from _rows(path, _bounded_lines(path, file), columns, optional)
        except UnicodeDecodeError:
            raise BadTable(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None
        except csv.Error as error:
            raise BadTable(f"{path} is not valid CSV ({error}). Check its quotes.") from None


def _check_size(path: Path) -> None:
    """Counting lines is far quicker than reading rows up to the limit. A pipe has no size."""
    size = path.stat().st_size
    if size > MAX_TABLE_BYTES:
        raise _too_large(path)
    if size > MAX_ROWS:
        with path.open("rb") as file:
            if sum(part.count(b"\n") for part in iter(lambda: file.read(2**20), b"")) > MAX_ROWS:
                raise _too_large(path)


def _too_large(path: Path) -> BadTable:
    return BadTable(
        f"{path} has over {MAX_ROWS:,} rows or {MAX_TABLE_BYTES >> 20} MB. Split it into files."
    )


def _bounded_lines(path: Path, file: TextIO) -> Iterator[str]:
    for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_CHARACTERS), ""), 1):
        if len(line) == MAX_LINE_CHARACTERS:
            raise BadTable(f"{path}, line {number} is too long for a table. Check the file.")
        if number > MAX_ROWS:
            raise _too_large(path)
        yield line


def _rows(
    path: Path, lines: Iterator[str], columns: Sequence[str], optional: Sequence[str]
) -> Iterator[Row]:
    header_line, separator, names = _find_header(path, lines, columns)
    wanted = [name for name in (*columns, *optional) if name in names]
    for name in wanted:
        if names.count(name) > 1:
            raise BadTable(f"{path} has two columns named '{name}'. Delete or rename one.")
    places = [(name, names.index(name)) for name in wanted]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    empty = True
    for untrimmed in reader:
        cells = [cell.strip() for cell in untrimmed]
        if not any(cells) or (cells[0].casefold() == names[0] and _names(cells) == names):
            continue
        found = {name: cells[place] for name, place in places if place < len(cells)}
        row = Row(path, header_line + reader.line_num, found, separator)
        if any(cells[len(names) :]):
            raise row.error(f"more cells than the header has. Quote cells that hold {separator!r}.")
        empty = False
        yield row
    if empty:
        raise BadTable(f"{path} has a header but no rows. Add the rows.")


def _find_header(
    path: Path, lines: Iterator[str], columns: Sequence[str]
) -> tuple[int, str, list[str]]:
    for number, line in enumerate(itertools.islice(lines, _LINES_ABOVE_HEADER), 1):
        for separator in _SEPARATORS:
            names = _names(next(csv.reader([line], delimiter=separator, skipinitialspace=True)))
            if set(columns) <= set(names):
                return number, separator, names
    raise BadTable(
        f"{path} has no header with the columns {', '.join(columns)}. Add or rename them."
    )


def _names(cells: Sequence[str]) -> list[str]:
    return [re.sub(r"[\s-]+", "_", cell.strip().casefold()) for cell in cells]
