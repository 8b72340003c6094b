"""Showing a failure: on the form that caused it, with what was typed still there."""

import sqlite3
from urllib.parse import urlsplit

from flask import Flask, flash, g, jsonify, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import HTTPException, SecurityError

from tbscreen.core.errors import TbscreenError
from tbscreen.kiosk.access import is_page_request
from tbscreen.kiosk.kiosk import current_kiosk
from tbscreen.kiosk.language import _, error_text
from tbscreen.kiosk.wording import file_name
from tbscreen.station import recovery
from tbscreen.store.errors import StoreDamaged, StoreError, explain


def handle_failures(app: Flask) -> None:
    app.register_error_handler(TbscreenError, _refusal)
    app.register_error_handler(sqlite3.DatabaseError, _store_failure)
    app.register_error_handler(OSError, _file_failure)
    app.register_error_handler(HTTPException, _http_failure)
    app.jinja_env.globals["typed"] = typed


def typed(name: str, default: object = "") -> str:
    """What was in this field when its form was refused, or else `default`."""
    if "typed" not in g:
        g.typed = current_kiosk().typed.pop(request.path, {})
    return str(g.typed.get(name, "" if default is None else default))


def _refusal(error: TbscreenError) -> ResponseReturnValue:
    if isinstance(error, StoreDamaged):
        recovery.suspect(g.workplace.home)
        remedy = _(
            "The records are damaged. Switch the station off and on: it restores its backup."
        )
        return _page(remedy, 503)
    return _show(file_name(error_text(error)), 503 if isinstance(error, StoreError) else 400)


def _store_failure(error: sqlite3.DatabaseError) -> ResponseReturnValue:
    try:
        explain(error, g.workplace.home.store_path)
    except StoreError as explained:
        return _refusal(explained)
    raise error


def _file_failure(error: OSError) -> ResponseReturnValue:
    message = _(
        "A file could not be read or written (%(cause)s). Check the drive and its free space.",
        cause=error.strerror or error,
    )
    return _show(message, 503)


def _http_failure(error: HTTPException) -> ResponseReturnValue:
    if isinstance(error, SecurityError):
        return error
    messages = {
        403: _("This page is out of date. Open it again."),
        404: _("There is no such page. Go back to the home screen."),
        413: _("That is too large to send. Check that it is the right one."),
    }
    general = _("That did not work. What was saved before is safe. Try again.")
    return _page(messages.get(error.code or 500, general), error.code or 500)


def _show(message: str, status: int) -> ResponseReturnValue:
    if request.method != "POST" or not is_page_request() or not request.referrer:
        return _page(message, status)
    form_page = urlsplit(request.referrer)
    if form_page.netloc != request.host or form_page.path.startswith("//"):
        return redirect(url_for("home.index"), 303)
    kept = {name: value for name, value in request.form.items() if "pin" not in name}
    current_kiosk().typed = {form_page.path: kept}
    flash(message[:600], "failed")
    return redirect(request.referrer, 303)


def _page(message: str, status: int) -> ResponseReturnValue:
    if not is_page_request():
        return jsonify(error=message), status
    return render_template("failure.html", message=message), status
