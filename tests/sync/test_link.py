"""Addresses and certificates. Addresses other than 127.0.0.1 are only parsed, never called."""

from contextlib import closing
from datetime import UTC, datetime
from types import SimpleNamespace

import msgspec
import pytest
from flask import Flask, redirect

from tbscreen.cli.main import main as tbscreen
from tbscreen.station import syncing
from tbscreen.sync.errors import BadAddress, BadCertificate, WrongRecipient
from tbscreen.sync.link import HttpLink, checked_url
from tbscreen_lab.sync.enrolment import invite
from tests.kiosk.rig import served
from tests.lab.databases import sqlite_only
from tests.support import json_lines, refusal
from tests.sync.network import Authority, Relay
from tests.sync.rig import add_slide


@pytest.fixture
def authority(tmp_path):
    return Authority(tmp_path / "authority")


def point(station, relay, authority, **changes):
    pem = authority.path.read_text()
    enrolment = station.ledger.enrolment()
    moved = msgspec.structs.replace(enrolment, url=relay.url, authority=pem, **changes)
    station.ledger.write("enrolment", moved)


def set_labs_year(monkeypatch, year):
    """A lab in another year than this computer is, to the station, its own clock being wrong."""
    moment = datetime(year, 6, 1, tzinfo=UTC).timestamp()
    monkeypatch.setattr("tbscreen_lab.sync.desk.time", SimpleNamespace(time=lambda: moment))


@pytest.mark.parametrize(
    ("typed", "url"),
    [
        (" HTTPS://Lab.Example.org/tb/ ", "https://lab.example.org/tb"),
        ("lab.example.org:8443", "https://lab.example.org:8443"),
        ("http://127.0.0.1:8340/", "http://127.0.0.1:8340"),
        ("127.0.0.1:8340", "http://127.0.0.1:8340"),
        ("http://localhost:8340", "http://localhost:8340"),
        ("http://[::1]:8340", "http://[::1]:8340"),
    ],
)
def test_an_address_is_read_as_people_type_it(typed, url):
    assert checked_url(typed) == url


@pytest.mark.parametrize(
    "typed",
    [
        "http://lab.example.org",
        "http://192.0.2.1",
        "http://127.0.0.1.example.org",
        "http://localhost@example.org",
        "ftp://lab.example.org",
        "https://lab.example.org:99999",
        "https://lab..example.org",
        "https://",
        "",
    ],
)
def test_plain_http_off_this_computer_and_broken_addresses_are_refused(typed):
    with pytest.raises(BadAddress):
        checked_url(typed)


@sqlite_only
def test_a_lab_with_its_own_authority_is_refused_until_that_is_given(lab, port, authority):
    station, code = lab.new_station(), lab.do(invite, "Gulu")
    add_slide(station.store, 1)
    data = ("--data", station.home.folder)
    with Relay(port, tls=authority.server()) as relay:
        enrol = (tbscreen, "enrol", relay.url, *code.split("-"), *data)
        assert "cannot be trusted" in refusal(*enrol)
        assert "no certificate" in refusal(*enrol, "--authority", authority.folder / "ca.cnf")
        assert relay.counts["bytes"] == 0
        json_lines(*enrol, "--authority", authority.path)
        assert json_lines(tbscreen, "sync", *data)[0]["delivered"] == 4


@sqlite_only
@pytest.mark.parametrize("true_year", [2001, 2090])
def test_a_station_with_a_wrong_clock_syncs_by_the_labs_signed_time(
    lab, station, port, authority, monkeypatch, true_year
):
    set_labs_year(monkeypatch, true_year)
    add_slide(station.store, 1)
    with Relay(port, tls=authority.server(true_year, true_year)) as relay:
        point(station, relay, authority)
        syncing.sync_over_link(station.home)
        lab.assert_holds_exactly("Gulu", station)
        with pytest.raises(BadCertificate, match="Set the station's clock"):
            syncing.enrol(
                station.home, relay.url, lab.do(invite, "Gulu"), authority.path.read_text()
            )


@sqlite_only
@pytest.mark.parametrize("fault", ["expired", "another name", "another authority", "another key"])
def test_a_wrong_clock_excuses_no_fault_in_the_certificate(
    station, port, authority, tmp_path, monkeypatch, fault
):
    set_labs_year(monkeypatch, 2091 if fault == "expired" else 2090)
    signer = Authority(tmp_path / "other") if fault == "another authority" else authority
    name = "DNS:lab.example.org" if fault == "another name" else "IP:127.0.0.1"
    own_key = bytes(station.ledger.enrolment().key.verify_key).hex()
    with Relay(port, tls=signer.server(2090, 2090, name)) as relay:
        point(station, relay, authority, **{"lab_key": own_key} if fault == "another key" else {})
        with pytest.raises(WrongRecipient if fault == "another key" else BadCertificate):
            syncing.sync_over_link(station.home)
        assert relay.counts["posts"] == 0


@pytest.mark.parametrize("answer", [lambda: "<h1>Top up your airtime</h1>", lambda: redirect("/")])
def test_a_page_that_is_not_a_lab_is_named_as_such(answer):
    portal = Flask(__name__)
    portal.add_url_rule("/<path:_>", "any", lambda _: answer())
    with (
        served(portal) as address,
        closing(HttpLink(address)) as link,
        pytest.raises(BadAddress, match="not a lab"),
    ):
        link.hello()


def test_a_mistyped_folder_does_not_become_a_station(tmp_path):
    assert "not enrolled" in refusal(tbscreen, "sync", "--data", tmp_path / "typo")
    assert not (tmp_path / "typo").exists()
