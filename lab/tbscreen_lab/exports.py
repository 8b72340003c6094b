"""Files for spreadsheets, national systems and retraining. Each is made piece by piece."""

import tempfile
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import msgspec
import sqlalchemy as sa

from tbscreen.core.errors import BadInput
from tbscreen.core.records import digest
from tbscreen.reports import dhis2, fhir
from tbscreen.reports.indicators import MEASURES, Counts
from tbscreen.reports.periods import Period
from tbscreen.reports.register import REGISTER_HEADINGS, Person, register_rows, register_table
from tbscreen.reports.results import Film, Proposal, Smear
from tbscreen.reports.spreadsheet import RESULT_HEADINGS, Cell, csv_bytes, csv_chunks, result_cells
from tbscreen_lab import listing, totals
from tbscreen_lab.galleries import gallery_of
from tbscreen_lab.listing import Listed, Selection
from tbscreen_lab.supervision_tables import results
from tbscreen_lab.tables import patients


def result_lines(engine: sa.Engine, selection: Selection) -> Iterator[dict[str, Any]]:
    for station, result in _with_stations(listing.every(engine, selection)):
        line: dict[str, Any] = {
            "station": station,
            "specimen": result.name,
            "decision": result.decision,
            "released": result.released,
            "status": result.status,
            "received": result.day.isoformat(),
            "version": result.versions[-1].release.version if result.released else None,
            "same_number": result.twin,
            "simulated": result.simulated,
            "warning": result.warning,
            "key": result.key,
        }
        if isinstance(result, Film):
            line["score"] = result.proposal.score if result.proposal else None
        else:
            finding = result.finding
            line["grade"] = result.grade
            line["bacilli"] = finding.bacilli if finding else None
            line["area_mm2"] = result.area_mm2
        yield line


def results_csv(engine: sa.Engine, selection: Selection) -> Iterator[bytes]:
    found = _with_stations(listing.every(engine, selection))
    rows = ([station, *result_cells(result)] for station, result in found)
    return csv_chunks(("station", *RESULT_HEADINGS), rows)


def register_csv(engine: sa.Engine, selection: Selection) -> Iterator[bytes]:
    return csv_chunks(("station", *REGISTER_HEADINGS), _register(engine, selection))


def _register(engine: sa.Engine, selection: Selection) -> Iterator[list[Cell]]:
    with engine.connect() as connection:
        names = listing.station_names(connection, selection.station_id)
    for station_id in selection.watch(names):
        # A row's later specimens may have come in after the period's end.
        entries = sa.select(results.c.entry).where(
            *replace(selection, station_id=station_id).conditions
        )
        whole_rows = (results.c.station_id == station_id, results.c.entry.in_(entries.correlate()))
        shared = sa.select(patients).where(patients.c.station_id == station_id)
        with engine.connect() as connection:
            found = listing.listed(connection, listing.rows_where(*whole_rows))
            people = {
                row.patient: Person(row.name, row.address) for row in connection.execute(shared)
            }
        rows = register_rows(one.result for one in found)
        if selection.period:
            rows = [row for row in rows if row.day in selection.period]
        yield from ([names[station_id], *cells] for cells in register_table(rows, people))


def counts_csv(engine: sa.Engine, selection: Selection) -> Iterator[bytes]:
    """A line for each station, with the counts behind the indicators."""
    period = period_of(selection)
    found = station_counts(engine, period, selection.station_id)
    rows: Iterator[list[Cell]] = (
        [name, str(period), *(counts[one] for one in MEASURES)] for name, counts in found.items()
    )
    return csv_chunks(("station", "period", *MEASURES), rows)


def period_of(selection: Selection) -> Period:
    if selection.period is None:
        raise BadInput("Totals need a period. Choose one, as in --period 2026Q1 or 202601.")
    return selection.period


def station_counts(engine: sa.Engine, period: Period, station_id: int | None) -> dict[str, Counts]:
    """Counts by station name. A silent station is left out: silence is not zero."""
    with engine.connect() as connection:
        counts = totals.by_station(
            connection, [period], None if station_id is None else [station_id]
        )
        names = listing.station_names(connection, station_id)
    return {name: counts[number] for number, name in names.items() if number in counts}


def fhir_json(engine: sa.Engine, selection: Selection) -> Iterator[bytes]:
    return fhir.fhir_chunks(fhir_entries_of(listing.every(engine, selection)))


def fhir_entries_of(found: Iterable[Listed]) -> Iterator[fhir.Json]:
    return fhir.fhir_entries(_with_stations(found))


def dhis2_json(engine: sa.Engine, selection: Selection, ids: dhis2.Dhis2Ids) -> Iterator[bytes]:
    period = period_of(selection)
    by_unit, unplaced = facility_counts(engine, selection, ids)
    if unplaced:
        raise BadInput(unplaced_message(unplaced))
    return iter([msgspec.json.encode(dhis2.data_value_set(ids, period, by_unit))])


def facility_counts(
    engine: sa.Engine, selection: Selection, ids: dhis2.Dhis2Ids
) -> tuple[dict[str, Counts], list[str]]:
    """As dhis2.by_org_unit. One station stands for its whole facility, whose total it replaces."""
    period = period_of(selection)
    everything = dhis2.by_org_unit(ids, station_counts(engine, period, None))
    if selection.station_id is None:
        return everything
    own, unplaced = dhis2.by_org_unit(ids, station_counts(engine, period, selection.station_id))
    return {unit: everything[0][unit] for unit in own}, unplaced


def unplaced_message(stations: list[str]) -> str:
    more = f" and {len(stations) - 5} more" if stations[5:] else ""
    return (
        f"No DHIS2 organisation unit is given for {', '.join(stations[:5])}{more}. "
        "Add [[totals.facilities]] entries to the settings."
    )


def reviewed_crops(
    engine: sa.Engine, selection: Selection, stain: str, *, simulated: bool = False
) -> Iterator[tuple[str, bytes]]:
    """Named files: each crop with a verdict, then labels.csv. Real and simulated never mix."""
    labels: dict[str, str] = {}
    left_out = 0
    for one in listing.every(engine, replace(selection, tests=("smear",))):
        if not isinstance(one.result, Smear):
            continue
        for scan in one.result.scans:
            if scan.stain != stain or not (scan.confirmed or scan.rejected):
                continue
            if is_simulated(one.result, scan) != simulated:
                left_out += 1
                continue
            with engine.connect() as connection:
                crops = gallery_of(connection, one.station_id, scan).crops
            for crop in crops:
                # Hashed, so that nothing that a station wrote becomes part of a path.
                name = f"{digest(scan.scan.encode())[:16]}-{crop.candidate}.jpg"
                if crop.label and name not in labels:
                    labels[name] = crop.label
                    yield name, crop.jpeg
    if left_out and not (labels or simulated):
        raise BadInput(
            f"Every reviewed {stain} scan in that selection is simulated or replayed "
            f"({left_out} in all), and those are left out. Review real slides first or, for a "
            "trial, run: tbscreen-lab export crops OUT --simulated"
        )
    if not labels:
        raise BadInput(
            f"No reviewed {'simulated ' * simulated}{stain} candidates have arrived for that "
            "selection. Choose another stain, station or period."
        )
    yield "labels.csv", csv_bytes(("file", "label"), labels.items())


def is_simulated(smear: Smear, scan: Proposal) -> bool:
    """A release says so of its own scan; for any other, the camera does."""
    for signed in smear.versions:
        if signed.release.scan == scan.scan:
            return signed.release.simulated
    from tbscreen.devices.microscope import is_live  # which loads OpenCV

    return not is_live(scan.camera)


def write_zip(files: Iterable[tuple[str, bytes]], target: Path | IO[bytes]) -> int:
    with zipfile.ZipFile(target, "w") as archive:
        for name, content in files:
            archive.writestr(name, content)
        return len(archive.filelist)


def write_folder(files: Iterable[tuple[str, bytes]], folder: Path) -> int:
    return len([(folder / name).write_bytes(content) for name, content in files])


@contextmanager
def drafting(out: Path, *, as_folder: bool) -> Iterator[Path]:
    """A place to write, which becomes `out` once whole and is for its owner's eyes only."""
    if out.exists() and not (as_folder and out.is_dir() and not any(out.iterdir())):
        raise BadInput(f"{out} already exists. Give a new name, or remove it first.")
    if not out.parent.is_dir():
        raise BadInput(f"There is no folder {out.parent}. Make it first.")
    with tempfile.TemporaryDirectory(dir=out.parent, prefix=".draft-") as folder:
        draft = Path(folder) / "draft"
        if as_folder:
            draft.mkdir(0o700)
        else:
            draft.touch(0o600)
        yield draft
        draft.replace(out)


def _with_stations(found: Iterable[Listed]) -> Iterator[tuple[str, Smear | Film]]:
    return ((one.station, one.result) for one in found if isinstance(one.result, Smear | Film))


STREAMED = {
    "results": (results_csv, "csv"),
    "register": (register_csv, "csv"),
    "counts": (counts_csv, "csv"),
    "fhir": (fhir_json, "json"),
}
