import io
import re
import zipfile
from datetime import timedelta

import msgspec
import pytest
import sqlalchemy as sa

from tbscreen.core.grading import Grade
from tbscreen.store.gallery import GalleryItem, pack_gallery
from tbscreen.sync.feedback import Feedback
from tbscreen_lab.alerts import alerts
from tbscreen_lab.app import create_app
from tbscreen_lab.database import open_database, writing
from tbscreen_lab.tables import messages, now, stations
from tests.lab.supervision import PASSWORD, SETTINGS, Visitor, add_user, deliver, words
from tests.reports.clinic import Clinic

MARKUP = "<script>alert(1)</script>"


@pytest.fixture
def app(engine):
    add_user(engine, "amina")
    return create_app(engine)


@pytest.fixture
def supervisor(app):
    return Visitor(app).log_in("amina")


def reader(app, engine, name):
    add_user(engine, name, "reader")
    return Visitor(app).log_in(name)


def guarded_routes(app):
    for rule in app.url_map.iter_rules():
        if rule.endpoint.startswith("lab.") and not rule.endpoint.startswith("lab.access."):
            yield re.sub("<.*>", "1", rule.rule), "post" if "POST" in rule.methods else "get"


def test_no_page_or_form_works_without_a_login_and_a_reader_gets_only_readings(app, engine):
    clinic = Clinic()
    clinic.slide(1, "3+")
    deliver(engine, "Hill", clinic)
    stranger, blind = Visitor(app), reader(app, engine, "ben")
    routes = list(guarded_routes(app))
    assert len(routes) > 20
    for path, method in routes:
        assert getattr(stranger, method)(path).request.path == "/login"
        reply = getattr(blind, method)(path)
        assert reply.status_code == 403 or reply.request.path.startswith("/readings")


def test_a_form_from_another_site_is_refused(supervisor):
    assert supervisor.client.post("/stations/invite", data={"name": "Hill"}).status_code == 403
    assert "No stations yet" in supervisor.get("/").text


def test_any_worker_honours_a_login_and_none_does_after_logging_out(supervisor, database):
    other_engine = open_database(database)
    elsewhere = Visitor(create_app(other_engine))
    elsewhere.client.set_cookie("tbscreen_lab", supervisor.client.get_cookie("tbscreen_lab").value)
    assert elsewhere.get("/results").request.path == "/results"
    supervisor.post("/logout")
    assert elsewhere.get("/results").request.path == "/login"
    other_engine.dispose()


def test_a_wrong_password_is_told_and_the_cookie_is_secure_under_tls(app):
    assert (
        "name or password is wrong"
        in Visitor(app).post("/login", name="amina", password=PASSWORD + "!").text
    )
    cookie = app.test_client().get("https://localhost/login").headers["Set-Cookie"]
    assert {"Secure", "HttpOnly", "SameSite=Strict"} <= set(cookie.split("; "))


def test_what_stations_write_stays_text_on_every_page(engine, supervisor):
    clinic = Clinic()
    name = clinic.slide(1, "1+", remarks=MARKUP, patient=MARKUP)
    clinic.release(name, "2+", version=2, by=MARKUP, reason=MARKUP)
    clinic.scan(MARKUP, "negative")
    clinic.film(MARKUP + "x", None)
    clinic.batch(MARKUP + "b")
    deliver(engine, MARKUP, clinic)
    paths = ["/", "/stations/1", "/results", "/results/1", "/results/2", "/results/3", "/exports"]
    for path in [*paths, "/indicators?station=1&period=2026Q1", f"/?search={MARKUP}"]:
        page = supervisor.get(path)
        assert MARKUP not in page.text
        assert MARKUP in words(page)


def test_a_bad_address_gets_a_page_that_says_so(supervisor):
    for path, status in [
        ("/results?period=2026Q9", 400),
        (f"/results?station={10**30}", 400),
        ("/?start=-1", 400),
        ("/results?name=%00&decision=%00&day=x&before=3", 200),
        ("/?search=%00%25&start=999", 200),
        ("/indicators?period=1000Q1&station=9", 200),
        ("/results/7", 404),
        (f"/stations/{10**30}", 404),
        ("/rechecks/7", 404),
        ("/transfers/receipts?transfer=x", 404),
    ]:
        page = supervisor.get(path)
        assert (path, page.status_code, "tbscreen lab" in page.text) == (path, status, True)


def test_results_are_filtered_and_paged(engine, supervisor):
    clinic = Clinic()
    for serial in range(1, 61):
        clinic.slide(serial, "2+" if serial % 20 == 0 else "negative")
    deliver(engine, "Hill", clinic)

    def serials(path):
        return [int(n) for n in re.findall(r"2026-(\d+)-1<", supervisor.get(path).text)]

    older = re.search(r'href="([^"]+)">Older', supervisor.get("/results?test=smear").text)[1]
    assert sorted(serials("/results") + serials(older.replace("&amp;", "&"))) == list(range(1, 61))
    assert sorted(serials("/results?decision=positive&status=final&period=202602")) == [20, 40, 60]
    assert serials("/results?name=2026-7-1") == [7]
    assert serials("/results?test=xray") == serials("/results?status=corrected") == []
    assert "patients 5.0% 1.7–13.7% 3 60" in words(supervisor.get("/indicators?period=2026Q1"))

    assert "tech 60 1 60.0 60" in words(supervisor.get("/indicators?period=2026Q1&station=1"))


def test_downloads_are_files_and_a_refusal_returns_to_the_form(engine, supervisor):
    clinic = Clinic()
    scan = clinic.scan("S1", "scanty", 5, pack_gallery([GalleryItem(0, 900, b"crop")]))
    clinic.review("S1", scan, (0,), ())
    deliver(engine, "Hill", clinic)

    def export(what, settings=b""):
        upload = (io.BytesIO(settings), "national.toml" if settings else "")
        return supervisor.post(
            "/exports", what=what, period="2026Q1", stain="auramine", settings=upload
        )

    with export("crops") as reply:
        assert "labels.csv" in zipfile.ZipFile(io.BytesIO(reply.data)).namelist()
    assert export("fhir").json["type"] == "transaction"
    assert (
        export("dhis2", SETTINGS.format(url="http://127.0.0.1").encode()).json["orgUnit"]
        == "OrgUnit0001"
    )
    assert "need your settings file" in export("dhis2").text
    assert "The settings file has no [totals]" in export("dhis2", b"# empty").text
    reply = supervisor.post("/transfers/usb", transfer="never sent", size=10)
    assert "did not arrive whole" in reply.text


def test_drift_silence_a_wrong_clock_and_a_fork_raise_alerts(engine, supervisor):
    today = now()
    steady, fading = Clinic(), Clinic("ff" * 8)
    for clinic in (steady, fading):
        for serial in range(120):
            recent = serial >= 60
            clinic.now = (today - timedelta(days=0 if recent else 200)).isoformat()
            found = serial % 4 == 0 and not (recent and clinic is fading)
            clinic.release(clinic.register(serial), "1+" if found else "negative")
    fading.batch("B1", positive=Grade.NEGATIVE)
    fading.batch("B2", negative=Grade.SCANTY)
    deliver(engine, "Steady", steady)
    deliver(engine, "Fading", fading)
    with writing(engine) as connection:
        trouble = {"last_heard_at": today - timedelta(days=20), "clock_ahead_s": -86400 * 400}
        connection.execute(
            stations.insert().values(name="Far", forked_at=today, forked_seq=9, **trouble)
        )
        connection.execute(stations.insert().values(name="Gone", revoked_at=today, **trouble))
        found = [(alert.station, alert.drift.title) for alert in alerts(connection, today)]
    assert found == [
        ("Fading", "Positivity is low"),
        ("Fading", "Stain controls are failing"),
        ("Far", "Restored from a backup, or cloned"),
        ("Far", "Silent"),
        ("Far", "Clock is wrong"),
    ]
    assert "0 of 60 patients (0.0%) at diagnosis, against 25.0%" in words(supervisor.get("/alerts"))


def slides_due(visitor):
    sheet = visitor.get("/readings/1").text
    pattern = r'aria-label="2026-(\d+)-1">.*?name="(slide-\d+)"'
    return {int(serial): field for serial, field in re.findall(pattern, sheet, re.DOTALL)}


def read(visitor, grades):
    fields = slides_due(visitor)
    return visitor.post("/readings/1", **{fields[serial]: grades[serial] for serial in grades})


def test_a_recheck_is_blind_and_a_third_reader_settles_disagreements(app, engine, supervisor):
    clinic = Clinic()
    for serial, grade in enumerate(
        ["negative", "negative", "1+", "3+", "confirmation required"], 1
    ):
        clinic.slide(serial, grade)
    clinic.scan(clinic.register(6), "negative")
    deliver(engine, "Hill", clinic)
    ben, chi = reader(app, engine, "ben"), reader(app, engine, "chi")
    sample = {"station": 1, "period": "2026Q1", "size": 25}
    assert (
        "no graded, released slides"
        in supervisor.post("/rechecks", **sample | {"period": "2026Q2"}).text
    )
    assert "4 slides" in supervisor.post("/rechecks", **sample).text
    assert "already drawn" in supervisor.post("/rechecks", **sample).text
    assert supervisor.get("/readings/1").status_code == 403

    rows = re.findall('<th scope="row">.*?</tr>', ben.get("/readings/1").text, re.DOTALL)
    assert len({re.sub(r"(2026|slide)-\d+", "", row) for row in rows}) == 1 < len(rows)
    fields = slides_due(ben)
    assert "not a grade" in read(ben, {1: "4+"}).text
    read(ben, {1: "2+", 2: "scanty", 3: "2+", 4: "incomplete"})
    assert "Readings saved: 0" in ben.post("/readings/1", **{fields[1]: "negative"}).text
    assert "still await" in supervisor.post("/rechecks/1/feedback", comment="").text
    assert list(slides_due(chi)) == [1, 2]
    read(chi, {1: "1+", 2: "negative"})

    assert "2026-1-1 negative 2+ ben 1+ chi High false negative" in words(
        supervisor.get("/rechecks/1")
    )
    assert "Hill 2026 Q1 4 of 4 1 0 Ready" in words(supervisor.get("/rechecks"))
    assert "Major error on rechecking" in supervisor.get("/alerts").text
    supervisor.post("/rechecks/1/feedback", comment="Recall patient 1.")
    assert "already been sent" in supervisor.post("/rechecks/1/feedback", comment="").text
    with engine.connect() as connection:
        (body,) = connection.scalars(sa.select(messages.c.body))
    feedback = msgspec.json.decode(body, type=Feedback)
    assert (feedback.sender, feedback.comment) == ("amina", "Recall patient 1.")
    assert [(one.rechecked, one.error) for one in feedback.slides] == [
        ("1+", "HFN"),
        ("negative", ""),
        ("2+", ""),
    ]


def test_a_missed_positive_stands_though_the_slide_fades_and_the_card_is_revoked(
    app, engine, supervisor
):
    clinic = Clinic()
    clinic.slide(1, "negative")
    deliver(engine, "Hill", clinic)
    supervisor.post("/rechecks", station=1, period="2026Q1", size=1)
    read(reader(app, engine, "ben"), {1: "3+"})
    read(reader(app, engine, "chi"), {1: "incomplete"})
    assert "3+ ben cannot be read chi High false negative" in words(supervisor.get("/rechecks/1"))
    supervisor.post("/stations/1/revoke")
    assert "Major error on rechecking" in supervisor.get("/alerts").text


def test_results_of_a_batch_whose_control_is_amended_to_a_failure_are_flagged_until_withdrawn(
    engine, supervisor
):
    clinic = Clinic(now=now().isoformat())
    for serial in (1, 2):
        clinic.batch(f"B{serial}")
        clinic.release(name := clinic.register(serial), "negative", batch=f"B{serial}")
    clinic.batch("B2", positive=Grade.NEGATIVE, reason="Read again")
    deliver(engine, "Hill", clinic)
    assert f"Still standing: {name}." in words(supervisor.get("/alerts"))
    assert ["failed after" in supervisor.get(f"/results/{n}").text for n in (2, 4)] == [False, True]
    clinic.release(name, "incomplete", version=2, batch="B2")
    deliver(engine, "Hill", clinic)
    assert "Nothing needs attention" in supervisor.get("/alerts").text


def test_a_station_is_found_whatever_the_case_and_accents(supervisor):
    for name in ("Lac Émeraude", "Hill"):
        supervisor.post("/stations/invite", name=name)
    for search in ("émer", "EMERAUDE"):
        page = words(supervisor.get(f"/?search={search}"))
        assert ("Lac Émeraude" in page, "Hill" in page) == (True, False)


def test_a_negative_scanned_again_as_positive_is_flagged_until_it_is_released_again(
    engine, supervisor
):
    clinic = Clinic(now=now().isoformat())
    clinic.scan(name := clinic.slide(1, "negative"), "2+", 200)
    deliver(engine, "Hill", clinic)
    assert "Negative – Final Later scan positive" in words(
        supervisor.get("/results?decision=negative")
    )
    assert f"later scan of: {name}." in words(supervisor.get("/alerts"))
    clinic.release(name, "negative", version=2, reason="Stain deposit")
    deliver(engine, "Hill", clinic)
    assert "Nothing needs attention" in supervisor.get("/alerts").text
