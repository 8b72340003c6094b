"""The kiosk's Flask app.

Each module in `pages` offers a `blueprint`, and may offer:

- `TILES`: buttons for the home screen or its More page;
- `status_rows()`: lines for the status page, and `home_rows()`, quick ones for the home screen;
- `patient_rows(code)`: its results for a patient's page;
- `running(workplace)`: a context manager that holds its threads or devices;
- `signed_out(workplace)`: called when the user locks the screen or another one signs in.
"""

import secrets
from collections.abc import Callable

from flask import Flask, g
from jinja2 import StrictUndefined, pass_context

from tbscreen.kiosk import access, wording
from tbscreen.kiosk.failures import handle_failures
from tbscreen.kiosk.kiosk import Kiosk
from tbscreen.kiosk.language import LANGUAGES, current_language, look_up
from tbscreen.kiosk.protection import protect

MAX_REQUEST_BYTES = 2**20


def create_app(kiosk: Kiosk) -> Flask:
    app = Flask(__name__)
    app.extensions["kiosk"] = kiosk
    app.secret_key = secrets.token_bytes()
    app.config.update(
        MAX_CONTENT_LENGTH=MAX_REQUEST_BYTES,
        SEND_FILE_MAX_AGE_DEFAULT=600,
        SESSION_COOKIE_NAME="tbscreen-kiosk",
        # A page from elsewhere could otherwise reach the kiosk by pointing its own name here.
        TRUSTED_HOSTS=["127.0.0.1", "localhost"],
    )
    _set_up_templates(app)
    app.before_request(access.choose_workplace)
    protect(app)
    app.before_request(access.admit)
    handle_failures(app)
    app.teardown_request(_close_store)
    for blueprint in kiosk.offered("blueprint"):
        app.register_blueprint(blueprint)
    return app


def _set_up_templates(app: Flask) -> None:
    templates = app.jinja_env
    templates.undefined = StrictUndefined
    templates.trim_blocks = templates.lstrip_blocks = True
    templates.add_extension("jinja2.ext.i18n")
    templates.install_gettext_callables(look_up, None, newstyle=True)  # type: ignore[attr-defined]
    templates.globals.update(LANGUAGES=LANGUAGES, current_language=current_language)
    templates.globals.update(wording.GLOBALS)
    templates.filters.update({name: _each_time(show) for name, show in wording.FILTERS.items()})


def _each_time(show: Callable[..., str]) -> Callable[..., str]:
    """Otherwise Jinja filters a constant once, in whichever language first opens the page."""
    return pass_context(lambda _context, *arguments, **named: show(*arguments, **named))


def _close_store(_: BaseException | None) -> None:
    if (store := g.pop("store", None)) is not None:
        store.close()
