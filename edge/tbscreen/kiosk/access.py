"""The door in front of every page: sign-in, the idle lock and roles."""

from flask import abort, current_app, g, redirect, request, session, url_for
from werkzeug.wrappers import Response

from tbscreen.kiosk.context import current_store
from tbscreen.kiosk.kiosk import current_kiosk
from tbscreen.kiosk.sitting import Sitting
from tbscreen.station.site import read_site
from tbscreen.station.users import User, all_users, require_supervisor


def choose_workplace() -> None:
    if request.endpoint == "static":
        return
    kiosk = current_kiosk()
    g.sitting = kiosk.sittings.get(session.get("sitting", ""))
    g.workplace = kiosk.practice() if session.get("practice") else kiosk.main
    g.site = read_site(g.workplace.home)
    g.language = session.get("language", g.site.language)


def admit() -> Response | None:
    if request.endpoint in ("static", None):
        return None
    view = current_app.view_functions[request.endpoint]
    if user := _signed_in_user():
        g.user = user
    if hasattr(view, "before_sign_in"):
        return None
    if user is None:
        if not is_page_request():
            abort(401)
        return redirect(url_for("sign_in.choose"), 303)
    # Pictures and polls go on with nobody there, so they do not put off the lock.
    if is_page_request() or request.method == "POST":
        g.sitting.touch()
    if hasattr(view, "supervisor_only"):
        require_supervisor(user)
    return None


def is_page_request() -> bool:
    """Whether the browser will show the answer as a page, and not hand it to a script."""
    return request.headers.get("Sec-Fetch-Mode", "navigate") == "navigate"


def may_open(endpoint: str) -> bool:
    view = current_app.view_functions[endpoint]
    return bool(g.user.is_supervisor or not hasattr(view, "supervisor_only"))


def sign_in(user: User) -> None:
    if g.sitting is not None and g.sitting.user == user.id:
        g.sitting.touch()
        return
    sign_out()
    sitting = Sitting(user.id, g.workplace.practice)
    current_kiosk().sittings[sitting.token] = sitting
    session["sitting"] = sitting.token


def sign_out() -> None:
    kiosk = current_kiosk()
    kiosk.typed.clear()
    if kiosk.sittings.pop(session.pop("sitting", ""), None):
        stop_work()


def stop_work() -> None:
    """End whatever the user had running, such as a scan."""
    for signed_out in current_kiosk().offered("signed_out"):
        signed_out(g.workplace)


def _signed_in_user() -> User | None:
    sitting: Sitting | None = g.sitting
    if sitting is None or sitting.practice != g.workplace.practice:
        return None
    if sitting.idle_s() > g.site.lock_after_minutes * 60:
        return None
    users = all_users(current_store())
    return next((user for user in users if user.id == sitting.user and user.active), None)
