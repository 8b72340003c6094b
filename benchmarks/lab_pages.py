"""The lab's pages with a million results from 2,000 stations, and with a tenth of each.

Runs on PostgreSQL if TBSCREEN_TEST_POSTGRES holds a URL, and otherwise on SQLite. A few invented
stations go through the real ingest; SQL then copies what was derived for them to all the others.
One station is as busy as a station can be. Times are of the whole application, without a network.
"""

import os
import random
import statistics
import tempfile
import time
from contextlib import ExitStack
from datetime import timedelta

import click
import sqlalchemy as sa

from tbscreen.core.grading import Grade
from tbscreen.reports.periods import Period
from tbscreen.store.gallery import GalleryItem, pack_gallery
from tbscreen_lab import rechecking
from tbscreen_lab.app import create_app
from tbscreen_lab.database import open_database, writing
from tbscreen_lab.exports import STREAMED
from tbscreen_lab.supervision_tables import recheck_slides, rechecks, results, tallies
from tbscreen_lab.tables import now, stations
from tests.lab.databases import postgres_schema
from tests.lab.supervision import PASSWORD, Visitor, add_user, deliver
from tests.reports.clinic import Clinic

TARGET_MS = 300
DAYS = 730
PATTERNS = 4
BUSY_SLIDES = 60 * 100


def invented_clinic(seed, slides, days):
    chance, clinic = random.Random(seed), Clinic(f"{seed:016x}")
    gallery = pack_gallery([GalleryItem(n, 900, chance.randbytes(900)) for n in range(24)])
    for serial in range(slides):
        days_ago = days * (1 - (serial + 1) / slides)
        clinic.now = (now() - timedelta(days=days_ago)).isoformat(timespec="seconds")
        failing = seed == 0 and days_ago < 90
        if serial % 5 == 0:
            clinic.batch(f"B{serial}", positive=Grade.NEGATIVE if failing else Grade.ONE_PLUS)
        grade = chance.choices(["negative", "scanty", "1+", "2+", "3+"], [90, 2, 3, 3, 2])[0]
        clinic.slide(serial, grade, bacilli=chance.randrange(4), gallery=gallery)
    return clinic


def copy_rows(connection, table, source, changes, *conditions):
    names = [column.name for column in table.c if column.name != "id"]
    columns = (changes.get(name, table.c[name]) for name in names)
    rows = sa.select(*columns).select_from(table.join(source, sa.true())).where(*conditions)
    connection.execute(table.insert().from_select(names, rows))


def fill(engine, result_count, station_count):
    for seed in range(PATTERNS):
        slides = -(-result_count // station_count)
        deliver(engine, f"Pattern {seed}", invented_clinic(seed, slides, DAYS))
    busy_clinic = invented_clinic(PATTERNS, BUSY_SLIDES, 100)
    busy_clinic.batch("Amended", positive=Grade.NEGATIVE, reason="Read again")
    busy = deliver(engine, "Busy", busy_clinic)
    quarter = Period.quarter_of(now().date()).shifted(-1)
    rechecking.draw(engine, 1, quarter, 25, "amina", now())
    with writing(engine) as connection:
        heard = {"enrolled_at": now(), "last_heard_at": now() - timedelta(days=20)}
        others = [{"name": f"Clinic {n}", **heard} for n in range(station_count - PATTERNS)]
        connection.execute(stations.insert(), others)
        for index in results.indexes:
            index.drop(connection)
        copies, moved = stations.c.id > busy, {"station_id": stations.c.id}
        for table in (results, tallies):
            pattern = table.c.station_id == stations.c.id % PATTERNS + 1
            copy_rows(connection, table, stations, moved, copies, pattern)
        for index in results.indexes:
            index.create(connection)
        copy_rows(connection, rechecks, stations, moved, copies, rechecks.c.id == 1)
        drawn = (rechecks.c.id > 1, recheck_slides.c.recheck_id == 1)
        copy_rows(connection, recheck_slides, rechecks, {"recheck_id": rechecks.c.id}, *drawn)
        if engine.dialect.name == "postgresql":
            for table in (results, tallies, stations, rechecks, recheck_slides):
                connection.execute(sa.text(f"ANALYZE {table.name}"))  # as autovacuum would
        smears = sa.select(sa.func.count()).where(results.c.state.startswith("smear"))
        return busy, quarter, connection.scalar(smears)


def times_ms(visitor, path, forms):
    """Five visits; or with `forms`, each of them sent."""
    found, token = [], visitor.token()
    for form in forms or [None] * 5:
        start = time.perf_counter()
        if form:
            page = visitor.client.post(path, data={"csrf": token, **form}, buffered=True)
        else:
            page = visitor.client.get(path)
        found.append(1000 * (time.perf_counter() - start))
        with visitor.client.session_transaction() as session:
            said = dict(session.pop("_flashes", []))
            token = session.setdefault("csrf", token)
        if "problem" in said or page.status_code not in ((200, 303) if form else (200,)):
            raise SystemExit(f"{path} answered {page.status} {said}")
    return found


def measure(engine, result_count, station_count):
    """Milliseconds by request."""
    start = time.perf_counter()
    busy, quarter, smears = fill(engine, result_count, station_count)
    seconds = time.perf_counter() - start
    print(f"{engine.dialect.name}: {smears:,} smear results, loaded in {seconds:.0f} s")
    add_user(engine, "amina")
    add_user(engine, "ben", "reader")
    app = create_app(engine)
    supervisor, reader = Visitor(app).log_in("amina"), Visitor(app).log_in("ben")
    long_ago = now().date() - timedelta(days=DAYS - 30)
    paths = [
        "/login",
        "/",
        "/?search=clinic+1&start=500",
        f"/stations/{busy}",
        "/alerts",
        "/results",
        f"/results?day={long_ago}&before=1",
        f"/results?decision=positive&period={quarter}",
        "/results?status=corrected",
        f"/results?station={busy}&status=rejected",
        f"/results?name={now().year}-7-1",
        f"/results?name={now().year - 2}-7-1",
        "/results/2",
        "/indicators",
        f"/indicators?station={busy}&period={quarter}",
        "/rechecks",
        "/rechecks/1",
        "/transfers",
        "/exports",
    ]
    chosen = [{"station": n, "period": quarter.shifted(-1)} for n in range(1, PATTERNS + 1)]
    visits = [
        *((supervisor, path, "", []) for path in paths),
        (reader, "/readings", "", []),
        (reader, "/readings/1", "", []),
        (reader, "/readings/1", ", saved", [{f"slide-{n}": "negative" for n in range(1, 26)}]),
        (Visitor(app), "/login", ", sent", [{"name": "amina", "password": PASSWORD}] * 3),
        (supervisor, "/stations/invite", "", [{"name": f"New {n}"} for n in range(3)]),
        (supervisor, "/rechecks", ", drawn", [one | {"size": 25} for one in chosen]),
        *(
            (
                supervisor,
                "/exports",
                f", one station's {what}",
                [x | {"what": what} for x in chosen],
            )
            for what in STREAMED
        ),
    ]
    return {path + step: times_ms(who, path, forms) for who, path, step, forms in visits}


@click.command()
@click.option("--results", "result_count", default=1_000_000)
@click.option("--stations", "station_count", default=2000)
def main(result_count, station_count):
    sizes = []
    for part in (10, 1):
        with ExitStack() as stack:
            if server := os.environ.get("TBSCREEN_TEST_POSTGRES"):
                target = stack.enter_context(postgres_schema(server))
            else:
                target = f"{stack.enter_context(tempfile.TemporaryDirectory())}/lab.sqlite"
            engine = open_database(target, create=True)
            stack.callback(engine.dispose)
            sizes.append(measure(engine, result_count // part, station_count // part))
    tenth, whole = sizes
    print(f"{'median ms; the first request is cold':<48}{'a tenth':>8}{'whole':>8}{'slowest':>9}")
    for title, found in whole.items():
        medians = (f"{statistics.median(times):>8.0f}" for times in (tenth[title], found))
        print(f"{title:<48}{''.join(medians)}{max(found):>9.0f}")
    print(f"Slowest: {max(map(max, whole.values())):.0f} ms (target: under {TARGET_MS} ms)")


if __name__ == "__main__":
    main()
