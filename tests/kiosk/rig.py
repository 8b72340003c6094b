"""A kiosk to test: through Flask's client, or served to a real browser."""

import html
import re
import shutil
import threading
from contextlib import contextmanager
from pathlib import Path

from flask.testing import FlaskClient

from tbscreen.kiosk.app import create_app
from tbscreen.kiosk.kiosk import Kiosk
from tbscreen.kiosk.server import listen
from tbscreen.station.home import Home
from tbscreen.station.site import Site, write_site
from tbscreen.station.users import add_user

PINS = {"supervisor": "4071", "technician": "8352"}
NAMES = {"supervisor": "Supervisor", "technician": "Technician"}
SCREENS = [(800, 480), (1280, 720)]


def staffed_home(folder):
    home = Home(folder)
    write_site(home, Site(name="Test clinic"))
    with home.open_store() as store, store.transaction():
        for role, pin in PINS.items():
            add_user(store, NAMES[role], role, pin)
    return home


class Client(FlaskClient):
    def submit(self, url, on="/", **fields):
        """Post as a form on the page `on` would, and follow the redirects."""
        with self.session_transaction() as session:
            csrf = session.setdefault("csrf", "test")
        headers = {"Referer": f"http://localhost{on}"}
        return self.post(url, data={"csrf": csrf, **fields}, headers=headers, follow_redirects=True)

    def sign_in(self, role="supervisor"):
        number = list(PINS).index(role) + 1
        return self.submit(f"/sign-in/{number}", on="/sign-in", pin=PINS[role])

    def words(self, url):
        return words_of(self.get(url, follow_redirects=True))


def words_of(response):
    """A page's text without its tags."""
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", response.text)).split())


@contextmanager
def running_app(home, camera="sim", practice=False):
    with Kiosk(home, camera, practice=practice) as kiosk:
        app = create_app(kiosk)
        app.testing = True
        app.test_client_class = Client
        yield app


@contextmanager
def served(app):
    """Serve on a free loopback port, and give the address."""
    server, address = listen(app, 0)
    thread = threading.Thread(target=server.run, daemon=True)
    thread.start()
    try:
        yield address
    finally:
        server.trigger.pull_trigger(lambda: server.asyncore.close_all(server._map))
        thread.join(5)
        server.task_dispatcher.shutdown()


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        yield browser
        browser.close()


@contextmanager
def touchscreen(browser, address, size=SCREENS[0]):
    """A page that fails the test on a script error or a breach of the content security policy."""
    viewport = {"width": size[0], "height": size[1]}
    with browser.new_context(base_url=address, viewport=viewport, has_touch=True) as context:
        page, faults = context.new_page(), []
        page.on("pageerror", lambda error: faults.append(error.message))
        page.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
        yield page
        assert not faults


def sign_in(page, role="supervisor"):
    page.goto(f"/sign-in?user={list(PINS).index(role) + 1}")
    for digit in PINS[role]:
        page.locator(f"[data-key='{digit}']").tap()
    page.locator(".pin-pad .primary").tap()
    page.wait_for_selector("body[data-signed-in]")


def check_screen(page):
    """Targets are 48 px and named, nothing is too wide, and each state has a shape and words."""
    page.wait_for_load_state()
    assert page.evaluate(Path(__file__).with_name("screen_faults.js").read_text()) == [], page.url
