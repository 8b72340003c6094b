import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from tbscreen.core.clinic_records import Specimen
from tbscreen.core.grading import Grade
from tbscreen.station.practice import PRACTICE_PIN
from tbscreen.station.users import add_user, set_access, user_numbered
from tests.kiosk import rig

REQUEST = {
    "reason": "diagnosis",
    "hiv": "unknown",
    "previously_treated": "no",
    "appearance": "saliva",
}


def addresses(app, **known):
    """Each route with each of its methods, filled in with `known` or a stand-in."""
    for rule in app.url_map.iter_rules():
        if rule.endpoint != "static":
            url = re.sub(r"<any\((\w+)[^>]*>", r"\1", rule.rule)
            url = re.sub(r"<(?:[^:>]*:)?(\w+)>", lambda blank: known.get(blank[1], "1"), url)
            for method in rule.methods - {"HEAD", "OPTIONS"}:
                yield rule.endpoint, method, url


def go_idle(app):
    for sitting in app.extensions["kiosk"].sittings.values():
        sitting.touched -= 301


def test_no_page_shows_or_changes_anything_before_sign_in(app, desk):
    code = desk.patient("Zyxwvut")
    scan = desk.scan(specimen := desk.specimen(code), candidates=1)
    known = {"code": code, "patient": code, "specimen": specimen, "scan": scan.name}
    visitor, head = app.test_client(), desk.store.head()
    for endpoint, method, url in addresses(app, **known):
        if method == "GET":
            answer = visitor.get(url, follow_redirects=True)
        elif endpoint.startswith("sign_in."):
            continue
        else:
            answer = visitor.submit(url, name="Someone", pin="5190", pin_again="5190", **REQUEST)
        assert answer.request.path == "/sign-in", endpoint
        assert not re.search(f"Zyxwvut|{specimen}|Technician|Test clinic", answer.text)
    assert desk.store.head() == head


def test_every_form_needs_the_token_and_every_answer_carries_the_policy(app, client):
    for endpoint, method, url in addresses(app):
        if method == "POST":
            answer = client.post(url, data={"csrf": "guess"})
            assert answer.status_code == 403, endpoint
            assert "default-src 'none'" in answer.headers["Content-Security-Policy"]
    assert client.get("/").headers["Cache-Control"] == "no-store"


def test_a_form_from_another_site_or_a_request_for_another_host_is_refused(client):
    form = {"csrf": "test"}
    assert client.post("/awake", data=form).status_code == 204
    assert (
        client.post("/awake", data=form, headers={"Sec-Fetch-Site": "same-site"}).status_code == 403
    )
    assert client.get("/sign-in", headers={"Host": "example.org"}).status_code == 400


def test_made_up_addresses_and_empty_forms_get_a_message_and_no_crash(app, client, desk, usb):
    scan = desk.scan(specimen := desk.specimen(code := desk.patient()), candidates=1)
    real = {"code": code, "patient": code, "specimen": specimen, "scan": scan.name}
    for known in ({}, real):
        for endpoint, method, url in addresses(app, **known):
            if method == "GET":
                junk = dict.fromkeys(["q", "page", "skip", "period", "user", "file"], "9" * 30)
                assert client.get(url, query_string=junk).status_code < 500, endpoint
            elif not endpoint.startswith(("sign_in.", "scan.", "microscope.", "doctor.", "sync.")):
                assert client.submit(url).status_code < 500, endpoint


def test_a_technician_is_kept_out_of_the_supervisors_pages(app):
    technician = app.test_client()
    technician.sign_in("technician")
    assert "Users" not in technician.words("/more")
    for url in ("/users", "/settings", "/models", "/export/register.csv", "/backup/restore"):
        assert "Only a supervisor" in technician.words(url)
    assert "Only a supervisor" in technician.words("/backup/code")
    answer = technician.submit("/users/2", role="supervisor", active="yes", pin="", pin_again="")
    assert "Only a supervisor" in answer.text


def test_an_idle_screen_locks_though_it_polls_and_the_same_user_carries_on(app, client):
    polling = {"Sec-Fetch-Mode": "cors"}
    client.get("/register")
    (sitting,) = app.extensions["kiosk"].sittings.values()
    touched = sitting.touched
    assert client.get("/awake", headers=polling).status_code == 204
    assert sitting.touched == touched
    go_idle(app)
    assert client.get("/awake", headers=polling).status_code == 401
    assert client.get("/register").location == "/sign-in"
    assert client.sign_in().request.path == "/register"
    go_idle(app)
    assert client.sign_in("technician").request.path == "/"


def test_locking_cannot_be_undone_with_the_old_cookie(client):
    cookie = client.get_cookie("tbscreen-kiosk").value
    client.submit("/lock")
    client.set_cookie("tbscreen-kiosk", cookie)
    assert client.get("/").location == "/sign-in"


def test_a_user_who_is_barred_is_signed_out_at_once(client, desk):
    add_user(desk.store, "Second supervisor", "supervisor", "5190")
    set_access(desk.store, user_numbered(desk.store, 1), "supervisor", active=False)
    assert client.get("/").location == "/sign-in"
    assert "Wrong PIN" in client.sign_in().text


def test_a_double_tap_makes_one_record(app, client, desk):
    url = f"/specimens/new/{desk.patient()}"
    once = re.search(r'id="form".*?name="once" value="(.*?)"', client.get(url).text, re.S)[1]

    def tap(_):
        finger = app.test_client()
        finger.set_cookie("tbscreen-kiosk", client.get_cookie("tbscreen-kiosk").value)
        return finger.post(url, data={"csrf": "test", "once": once, **REQUEST}).location

    with ThreadPoolExecutor(4) as fingers:
        assert len(set(fingers.map(tap, range(4)))) == 1
    assert len(list(desk.store.records(kind=Specimen.kind))) == 1


@pytest.mark.parametrize("language", ["en", "fr"])
def test_markup_in_anything_typed_stays_text(client, desk, language):
    markup = '"><x-mark>%s{{7*7}}'
    client.submit("/language", language=language)
    code = desk.patient(markup, address=markup, clinic_number=markup, tb_number=markup)
    specimen = desk.specimen(code, remarks=markup, xpert=markup, treatment_unit=markup)
    desk.by_eye(specimen)
    desk.by_eye(specimen, Grade.ONE_PLUS, version=2, reason=markup)
    own = [f"/specimens/{specimen}{part}" for part in ("", "/edit", "/slip", "/by-eye")]
    pages = [client.get(url) for url in [*own, "/patients", f"/patients/{code}", "/register"]]
    twin = {"name": markup, "sex": "male", "clinic_number": markup}
    pages.append(client.submit("/patients/new", on="/patients/new", **twin))
    for answer in pages:
        assert markup in rig.words_of(answer)
        assert "<x-mark>" not in answer.text


def test_practice_never_touches_the_register_and_its_pin_opens_nothing_else(home, tmp_path):
    def files():
        return {path: path.read_bytes() for path in home.folder.rglob("*") if path.is_file()}

    with rig.running_app(home) as app:
        client = app.test_client()
        assert "Wrong PIN" in client.submit("/sign-in/1", on="/sign-in", pin=PRACTICE_PIN).text
        client.sign_in()
        before = files()[home.store_path]
        assert PRACTICE_PIN in client.submit("/practice").text
        client.submit("/sign-in/1", pin=PRACTICE_PIN)
        assert "Learner" in client.submit("/patients/new", name="Learner", sex="male").text
        assert "Practice: not a result" in client.words("/register")
        assert "Leave practice" in client.submit("/date", on="/date").text
        assert client.submit("/practice").request.path == "/sign-in"
        assert files()[home.store_path] == before
        practice_folder = app.extensions["kiosk"].practice().home.folder
    assert not practice_folder.exists()
