"""Filling a lab without a link, and using its pages without a browser."""

import html
import re

import sqlalchemy as sa

from tbscreen.sync.wire import SentRecord
from tbscreen_lab import accounts
from tbscreen_lab.database import upsert, writing
from tbscreen_lab.sync.ingest import store_records
from tbscreen_lab.tables import now, pictures, stations

PASSWORD = "three unrelated words"
SETTINGS = """
[fhir]
url = "{url}/fhir/"
token = "fhir-secret"
[dhis2]
url = "{url}"
token = "d2pat_secret"
[totals]
data_set = "DataSet0001"
elements = {{ diagnosis_patients = "Element0001", diagnosis_patients_positive = "Element0002" }}
facilities = [
  {{ station = "Hill", org_unit = "OrgUnit0001" }},
  {{ station = "Hill annex", org_unit = "OrgUnit0001" }},
]
"""


def deliver(engine, name, clinic, records=None):
    """Store a clinic's records and pictures as a sync would. Returns the station's id."""
    threads = {}
    for record in clinic.records:
        if record.subject not in threads:
            threads[record.subject] = record.hash[:16]
    sent = [
        SentRecord(record.seq, record.content, threads[record.subject])
        for record in (clinic.records if records is None else records)
    ]
    with writing(engine) as connection:
        station = upsert(connection, stations).values(
            name=name, enrolled_at=now(), last_heard_at=now()
        )
        connection.execute(station.on_conflict_do_nothing())
        station_id = connection.scalar(sa.select(stations.c.id).where(stations.c.name == name))
        store_records(connection, station_id, clinic.station, sent)
        rows = [
            {"station_id": station_id, "hash": picture, "content": content}
            for picture, content in clinic.pictures.items()
        ]
        if rows:
            connection.execute(upsert(connection, pictures).on_conflict_do_nothing(), rows)
    return station_id


def add_user(engine, name, role="supervisor"):
    with writing(engine) as connection:
        accounts.add_user(connection, name, role, PASSWORD)


class Visitor:
    def __init__(self, app):
        self.client = app.test_client()

    def get(self, path):
        return self.client.get(path, follow_redirects=True)

    def token(self):
        return re.search(r'name="csrf" value="([^"]+)"', self.get("/login").text)[1]

    def post(self, path, **form):
        return self.client.post(path, data={"csrf": self.token(), **form}, follow_redirects=True)

    def log_in(self, name):
        assert "Log out" in self.post("/login", name=name, password=PASSWORD).text
        return self


def words(response):
    """A page's text, with single spaces."""
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", response.text)).split())
