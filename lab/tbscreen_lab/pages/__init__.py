"""The pages for the lab's staff. Everything but the login form needs a login."""

import base64

import sqlalchemy as sa
from flask import Blueprint, Flask, current_app, flash, g, render_template, request
from flask.sessions import SecureCookieSessionInterface
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import HTTPException, NotFound

from tbscreen.core.errors import TbscreenError
from tbscreen.kiosk.protection import protect
from tbscreen.kiosk.wording import label
from tbscreen.reports.periods import moment
from tbscreen_lab.allowance import Allowance
from tbscreen_lab.database import unavailable
from tbscreen_lab.pages import (
    access,
    common,
    exchange,
    indicators,
    readings,
    rechecks,
    results,
    stations,
)

_lab = Blueprint("lab", __name__)
_lab.before_request(access.admit)
for _module in (access, stations, results, indicators, rechecks, readings, exchange):
    _lab.register_blueprint(_module.pages)


class _Cookies(SecureCookieSessionInterface):
    def get_cookie_secure(self, app: Flask) -> bool:
        return request.is_secure


def install(app: Flask, engine: sa.Engine) -> None:
    """Add the pages. Blueprints already in `app` must check signatures and ignore cookies."""
    app.config.update(CSRF_EXEMPT=set(app.blueprints), SESSION_COOKIE_NAME="tbscreen_lab")
    app.extensions["engine"] = engine
    app.extensions["logins"] = Allowance(access.LOGINS_A_MINUTE)
    app.session_interface = _Cookies()
    protect(app)
    app.jinja_env.trim_blocks = app.jinja_env.lstrip_blocks = True
    app.jinja_env.filters.update(
        ago=common.ago,
        period=common.period_text,
        when=_when,
        inline=_inline,
        thousands=_thousands,
        label=label,
    )
    app.register_blueprint(_lab)
    app.register_error_handler(NotFound, _failed)


@_lab.errorhandler(TbscreenError)
def _refused(error: TbscreenError) -> ResponseReturnValue:
    if "return_to" not in g:
        return render_template("problem.html", title="That cannot be done", text=str(error)), 400
    flash(str(error)[:1000], "problem")
    return g.return_to  # type: ignore[no-any-return]


@_lab.errorhandler(HTTPException)
def _failed(error: HTTPException) -> ResponseReturnValue:
    page = render_template("problem.html", title=error.name.capitalize(), text=error.description)
    return page, error.code or 500


@_lab.errorhandler(sa.exc.DatabaseError)
def _database_away(error: sa.exc.DatabaseError) -> ResponseReturnValue:
    current_app.logger.error("%s", unavailable(common.engine(), error))
    text = "The lab's database does not answer. Try again soon, or tell whoever runs the server."
    return render_template("problem.html", title="Not available", text=text), 503


def _when(text: str) -> str:
    time = moment(text)
    return f"{time:%Y-%m-%d %H:%M}" if time else text


def _inline(content: bytes, media_type: str = "image/jpeg") -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def _thousands(number: int) -> str:
    return f"{number:,}"
