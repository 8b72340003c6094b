import pytest
from playwright.sync_api import expect

from tbscreen.core.grading import Grade
from tests.kiosk import rig


@pytest.fixture
def page(browser, address):
    """The small screen only: the large one is the same layout, scaled, with room to spare."""
    with rig.touchscreen(browser, address) as page:
        rig.sign_in(page)
        yield page


def crowded_pages(desk):
    """The fullest state of each of the register's screens, by name."""
    name = "Patient With An Unusually Long Name " + "W" * 40
    code = desk.patient(name, sex="female", birth_year=1990, clinic_number="C-12345678")
    first, second, third = (
        desk.specimen(code, reason="follow-up", follow_up_month=5, appearance="blood-stained")
        for _ in range(3)
    )
    desk.by_eye(first)
    desk.by_eye(first, Grade.CONFIRM, version=2, reason="Read again")
    desk.by_eye(second, Grade.SCANTY, bacilli=49)
    many, again = desk.scan(third, candidates=40), desk.scan(first, candidates=3)
    desk.review(many, confirmed=range(12), rejected=[12])
    desk.review(again, confirmed=range(3))
    failed = desk.batch(negative=Grade.SCANTY)
    withheld = desk.scan(desk.specimen(code, batch=failed))
    return {
        **{url: url for url in ("/", "/more", "/register", "/report", "/export", "/backup")},
        **{url: url for url in ("/specimens", "/batches", "/batches/new", "/models", "/settings")},
        "date": "/date",
        "search": "/patients?q=Pa",
        "patient": f"/patients/{code}",
        "edit patient": f"/patients/{code}/edit",
        "new specimen": f"/specimens/new/{code}",
        "released": f"/specimens/{first}",
        "scanned": f"/specimens/{third}",
        "amend": f"/specimens/{first}/by-eye",
        "reject": f"/specimens/{third}/reject",
        "slip": f"/specimens/{first}/slip",
        "review": f"/review/{many.name}",
        "release": f"/release/{many.name}",
        "release again": f"/release/{again.name}",
        "withheld": f"/release/{withheld.name}",
        "failed batch": f"/batches/{failed}?change=1",
    }


@pytest.mark.parametrize("language", ["fr", "es"])
def test_long_names_and_longer_languages_still_fit(page, desk, language):
    page.goto("/sign-in")
    with page.expect_navigation():
        page.locator(f"button[value='{language}']").tap()
    for url in crowded_pages(desk).values():
        assert page.goto(url).ok
        rig.check_screen(page)


def test_a_barcode_on_the_home_screen_opens_the_patient_or_the_slide(page, desk):
    specimen = desk.specimen(code := desk.patient(clinic_number="AB/77"))
    for label, place in (("AB/77", f"/specimens/new/{code}"), (specimen, f"/specimens/{specimen}")):
        page.goto("/")
        page.keyboard.type(f"{label}\n")
        page.wait_for_url(f"**{place}")


def test_the_screen_locks_by_itself(page, app):
    page.clock.install()
    page.goto("/register")
    for sitting in app.extensions["kiosk"].sittings.values():
        sitting.touched -= 301
    page.clock.run_for(5000)
    page.wait_for_url("**/sign-in")


def test_the_second_half_of_a_double_tap_does_not_dismiss_the_next_page(page, desk):
    scan = desk.scan(desk.specimen(), candidates=24)
    page.clock.install()
    page.goto(f"/review/{scan.name}")
    dismiss = page.get_by_text("The rest are not bacilli")
    dismiss.tap(trial=True)
    box = dismiss.bounding_box()
    page.clock.pause_at(page.evaluate("Date.now() / 1000 + 60"))
    with page.expect_navigation():
        page.touchscreen.tap(box["x"] + 9, box["y"] + 9)
    expect(page.locator(".rest").first).to_be_enabled()
    page.touchscreen.tap(box["x"] + 9, box["y"] + 9)
    assert page.evaluate("document.body.ariaBusy") != "true"
    assert desk.review(scan).unseen == 12


def test_all_twelve_candidates_are_in_view_and_a_missing_picture_cannot_be_dismissed(page, desk):
    scan = desk.scan(desk.specimen(), candidates=12)
    page.route("**/review/crop/*", lambda route: route.abort(), times=1)
    page.goto(f"/review/{scan.name}")
    expect(page.locator("#messages .failed")).to_be_visible()
    expect(page.locator(".rest").first).to_be_disabled()
    expect(page.locator(".candidate").last).to_be_in_viewport(ratio=1)
