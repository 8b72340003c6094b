"""Every `tbscreen-lab` command, `tbscreen enrol` and `tbscreen sync`, at one size and ten times it.

The usual lab has a quarter's results from 10 stations, and the usual station a quarter's slides
waiting. Pushes go to a stand-in server on 127.0.0.1 that accepts everything. Runs on PostgreSQL if
TBSCREEN_TEST_POSTGRES holds a URL, and otherwise on SQLite. Start-up is included.
"""

import json
import os
import random
import resource
import subprocess
import tempfile
import threading
import time
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import click
import sqlalchemy as sa
import tomli_w

from benchmarks.lab_pages import copy_rows
from tbscreen.bundle.trust import BUILTIN_FOLDER
from tbscreen.reports.indicators import MEASURES
from tbscreen.store.gallery import GalleryItem, pack_gallery
from tbscreen_lab.database import open_database, writing
from tbscreen_lab.supervision_tables import results, tallies
from tbscreen_lab.tables import pictures, stations
from tests.lab.databases import postgres_schema
from tests.lab.supervision import PASSWORD, deliver
from tests.reports.clinic import Clinic
from tests.sync.network import PROGRAMS, lab_process
from tests.sync.rig import Station, add_slide

SLIDES = 300  # at each station in the quarter
GROWTH = 10


class Accepting(BaseHTTPRequestHandler):
    protocol_version, wbufsize = "HTTP/1.1", -1

    def do_POST(self):
        entries = self.rfile.read(int(self.headers["Content-Length"])).count(b'"fullUrl"')
        done = [{"response": {"status": "200"}}] * entries
        reply = {"resourceType": "Bundle", "type": "transaction-response", "entry": done}
        content = json.dumps(reply if entries else {"importCount": {}}).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


@contextmanager
def national_settings(path, station_count):
    with ThreadingHTTPServer(("127.0.0.1", 0), Accepting) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        where = {"url": f"http://127.0.0.1:{server.server_port}"}
        totals = {
            "data_set": "DataSet0001",
            "elements": {measure: f"Element{n:04}" for n, measure in enumerate(MEASURES)},
            "facilities": [
                {"station": f"Clinic {n}", "org_unit": f"Unit{n:07}"} for n in range(station_count)
            ],
        }
        path.write_text(tomli_w.dumps({"fhir": where, "dhis2": where, "totals": totals}))
        yield path
        server.shutdown()


def fill(database, station_count):
    """One invented station goes through the real ingest, and SQL copies it to the others."""
    chance, clinic = random.Random(0), Clinic()
    for serial in range(SLIDES):
        clinic.now = f"2026-{serial * 3 // SLIDES + 1:02}-{serial % 28 + 1:02}T09:00:00+03:00"
        if serial % 10:
            clinic.slide(serial, "negative")
            continue
        name = clinic.register(serial)
        gallery = pack_gallery([GalleryItem(n, 900, chance.randbytes(900)) for n in range(8)])
        scan = clinic.scan(name, "scanty", 8, gallery)
        clinic.review(name, scan, (0, 1, 2, 3, 4), (5,))
        clinic.release(name, "scanty", scan=scan)
    engine = open_database(database, create=True)
    first = deliver(engine, "Clinic 0", clinic)
    with writing(engine) as connection:
        others = [{"name": f"Clinic {n}"} for n in range(1, station_count)]
        connection.execute(stations.insert(), others)
        for table in (results, tallies, pictures):
            copies = (stations.c.id > first, table.c.station_id == first)
            copy_rows(connection, table, stations, {"station_id": stations.c.id}, *copies)
        if engine.dialect.name == "postgresql":
            connection.execute(sa.text("ANALYZE results"))  # as autovacuum would
    engine.dispose()


def station_with(folder, slides):
    station, chance = Station(folder), random.Random(folder.name)
    with station.store.transaction():
        for serial in range(slides):
            add_slide(station.store, serial, chance.randbytes(5000), chance=chance)
    station.store.close()
    return "--data", folder


def times_at(scale, folder, database):
    """Wall and processor seconds by command. The latter leave out the server that it calls."""
    times, station_count = {}, 10 * scale
    environment = os.environ | {"TBSCREEN_LAB_DB": database}

    def timed(words, *more, title=""):
        program, *arguments = words.split()
        before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
        command = [PROGRAMS / program, *arguments, *map(str, more)]
        done = subprocess.run(
            command, input=PASSWORD, env=environment, capture_output=True, text=True
        )
        wall, after = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
        if done.returncode:
            raise SystemExit(f"{words}: {done.stderr}")
        times[f"{words}{title}"] = wall, sum(after[:2]) - sum(before[:2])
        return done.stdout.strip()

    fill(database, station_count)
    for action in ("add amina", "password amina", "list", "remove amina"):
        timed(f"tbscreen-lab user {action}")
    timed("tbscreen-lab results")
    timed("tbscreen-lab results --json")
    with national_settings(folder / "national.toml", station_count) as settings:
        options = ("--period", "2026Q1", "--settings", settings)
        for what in ("results", "register", "counts", "fhir", "dhis2", "crops"):
            timed(f"tbscreen-lab export {what}", folder / what, *options)
        timed("tbscreen-lab push fhir", *options)
        timed("tbscreen-lab push fhir", *options, title=", nothing new")
        timed("tbscreen-lab push dhis2", *options)
    timed("tbscreen-lab publish", BUILTIN_FOLDER / "auramine.zip")

    linked = station_with(folder / "linked", SLIDES * scale)
    start = time.perf_counter()
    with lab_process(database) as port:
        times["tbscreen-lab serve, until it listens"] = time.perf_counter() - start, None
        timed("tbscreen enrol", f"127.0.0.1:{port}", timed("tbscreen-lab invite Linked"), *linked)
        timed("tbscreen sync", *linked)
        timed("tbscreen sync", *linked, title=", nothing new")
    remote, stick = station_with(folder / "remote", SLIDES * scale), folder / "stick"
    stick.mkdir()
    timed("tbscreen-lab invite Remote --usb", stick)
    timed("tbscreen enrol --usb", stick, *remote)
    timed("tbscreen sync --usb", stick, *remote)
    timed("tbscreen-lab import", stick)
    timed("tbscreen sync --usb", stick, *remote, title=", with receipts")
    timed("tbscreen-lab revoke Remote")
    return times


@click.command()
def main():
    columns = []
    for scale in (1, GROWTH):
        with ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            server = os.environ.get("TBSCREEN_TEST_POSTGRES")
            database = stack.enter_context(postgres_schema(server)) if server else folder / "lab"
            columns.append(times_at(scale, folder, str(database)))
    print(f"Results at the lab: {10 * SLIDES:,}, then {10 * SLIDES * GROWTH:,}.")
    print(f"Slides waiting at the station: {SLIDES:,}, then {SLIDES * GROWTH:,}.")
    print(f"{'seconds (and of the processor)':<42}{'usual':>14}{'ten times':>14}{'growth':>8}")
    growths = {title: columns[1][title][0] / wall for title, (wall, _) in columns[0].items()}
    for title, growth in growths.items():
        cells = (
            f"{wall:.2f}" + (f" ({cpu:.2f})" if cpu else "")
            for wall, cpu in (column[title] for column in columns)
        )
        print(f"{title:<42}{''.join(f'{cell:>14}' for cell in cells)}{growth:>8.1f}")
    print(f"Most growth: {max(growths.values()):.1f} times (target: at most {GROWTH})")


if __name__ == "__main__":
    main()
