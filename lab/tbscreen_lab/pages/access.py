"""Logging in and out, and who may see what."""

from flask import Blueprint, abort, current_app, g, render_template, request, session
from flask.typing import ResponseReturnValue

from tbscreen_lab import accounts
from tbscreen_lab.database import writing
from tbscreen_lab.pages.common import engine, go, on_refusal_return_to
from tbscreen_lab.tables import now

pages = Blueprint("access", __name__)

LOGINS_A_MINUTE = 120  # from one address


def admit() -> ResponseReturnValue | None:
    if request.blueprint == "lab.access":
        return None
    with engine().connect() as connection:
        g.user = accounts.logged_in(connection, session.get("login", ""), now())
    if g.user is None:
        return go("access.login")
    # Whoever can look a result up cannot reread it blind, so the two roles share no page.
    for_readers = request.blueprint == "lab.readings"
    if g.user.role == "reader" and request.endpoint == "lab.stations.index":
        return go("readings.index")
    if for_readers != (g.user.role == "reader"):
        abort(403, f"This page is for {'readers' if for_readers else 'supervisors'}.")
    return None


@pages.get("/login")
def login() -> ResponseReturnValue:
    with engine().connect() as connection:
        return render_template("login.html", no_users=not accounts.all_users(connection))


@pages.post("/login")
def log_in() -> ResponseReturnValue:
    # Checking a password is slow on purpose, and the stations wait for the same threads.
    if not current_app.extensions["logins"].admits(request.remote_addr):
        abort(429, "Too many logins have been tried from here. Wait a minute.")
    on_refusal_return_to("access.login")
    token = accounts.log_in(engine(), request.form["name"], request.form["password"], now())
    session.clear()
    session["login"] = token
    return go("stations.index")


@pages.post("/logout")
def log_out() -> ResponseReturnValue:
    with writing(engine()) as connection:
        accounts.log_out(connection, session.get("login", ""))
    session.clear()
    return go("access.login")
