"""A quarter's register, results and indicators as CSV files."""

from pathlib import Path

from tbscreen.core.durable import write_durably
from tbscreen.reports.indicators import INDICATOR_HEADINGS, indicators_table
from tbscreen.reports.periods import Period
from tbscreen.reports.register import REGISTER_HEADINGS, Person, register_rows, register_table
from tbscreen.reports.spreadsheet import RESULT_HEADINGS, csv_bytes, results_table
from tbscreen.station.totals import results_between, totals_in
from tbscreen.store.database import Store
from tbscreen.store.patients import patients_coded

TABLES = ("indicators", "results", "register")  # only the register names patients


def csv_of(store: Store, period: Period, table: str) -> bytes:
    counts = totals_in(store, period).counts
    if table == "indicators":
        return csv_bytes(INDICATOR_HEADINGS, indicators_table(counts))
    results = results_between(store, period.first_day, period.last_day)
    if table == "results":
        return csv_bytes(RESULT_HEADINGS, results_table(r for r in results if r.day in period))
    rows = [row for row in register_rows(results) if row.day in period]
    patients = patients_coded(store, {row.request.patient for row in rows})
    people = {code: Person(p.name, p.address, p.tb_number) for code, p in patients.items()}
    return csv_bytes(REGISTER_HEADINGS, register_table(rows, people))


def csv_name(store: Store, period: Period, table: str) -> str:
    return f"tbscreen-{store.station[:8]}-{period}-{table}.csv"


def export_csv(store: Store, period: Period, table: str, folder: Path) -> Path:
    path = folder / csv_name(store, period, table)
    write_durably(path, csv_of(store, period, table))
    return path
