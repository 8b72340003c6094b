"""CSV that a spreadsheet opens with its accents whole and without running anything."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from itertools import chain

from tbscreen.reports.results import Film, Result, Smear

Cell = str | int | float | date | None

# Where lists are not separated by commas, a spreadsheet misses the quotes and splits at these.
_FORMULA = re.compile(r'(?:^|[;\t\r\n])(?=[\s"]*+[=+\-@＝＋－＠])')  # noqa: RUF001
_CHUNK_CHARACTERS = 2**16

RESULT_HEADINGS = (
    "test",
    "specimen",
    "date received",
    "patient code",
    "reason",
    "status",
    "decision",
    "grade",
    "bacilli",
    "area mm2",
    "scale",
    "X-ray score",
    "machine decision",
    "version",
    "released by",
    "released at",
    "reason for change",
    "warning",
    "result key",
)


def csv_chunks(headings: Sequence[str], rows: Iterable[Sequence[Cell]]) -> Iterator[bytes]:
    """The file in pieces, as UTF-8 with the byte order mark that Excel needs."""
    buffer = io.StringIO()
    buffer.write("\ufeff")
    writer = csv.writer(buffer)
    for row in chain([headings], rows):
        writer.writerow([_as_text(cell) if isinstance(cell, str) else cell for cell in row])
        if buffer.tell() >= _CHUNK_CHARACTERS:
            yield buffer.getvalue().encode(errors="replace")
            buffer.seek(0)
            buffer.truncate()
    yield buffer.getvalue().encode(errors="replace")


def _as_text(cell: str) -> str:
    return _FORMULA.sub(lambda start: f"{start[0]}'", cell)


def csv_bytes(headings: Sequence[str], rows: Iterable[Sequence[Cell]]) -> bytes:
    return b"".join(csv_chunks(headings, rows))


def results_table(results: Iterable[Result]) -> Iterator[list[Cell]]:
    """Cells under RESULT_HEADINGS: a line for each smear or film, released or not."""
    return (result_cells(result) for result in results if isinstance(result, Smear | Film))


def result_cells(result: Smear | Film) -> list[Cell]:
    cells: dict[str, Cell] = {
        "specimen": result.name,
        "date received": result.day,
        "patient code": result.patient,
        "status": result.status,
        "decision": result.decision,
        "warning": result.warning,
        "result key": result.key,
    }
    if isinstance(result, Smear):
        cells["test"] = "smear"
        cells["reason"] = result.specimen.reason if result.specimen else None
        if finding := result.finding:
            cells |= {"grade": finding.grade, "bacilli": finding.bacilli, "scale": finding.scale}
            cells["area mm2"] = result.area_mm2
        if proposal := result.proposal or result.gravest_scan:
            cells["machine decision"] = proposal.decision
    else:
        cells["test"] = "chest X-ray"
        if result.proposal:
            cells["X-ray score"] = result.proposal.score
    if result.released:
        signed = result.versions[-1]
        cells["version"], cells["released at"] = signed.release.version, signed.at
        cells["released by"] = signed.release.released_by
        cells["reason for change"] = signed.release.reason
    return [cells.get(heading) for heading in RESULT_HEADINGS]
