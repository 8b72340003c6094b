"""Choosing a user, typing a PIN, locking, and going in and out of practice."""

from flask import Blueprint, Response, g, redirect, render_template, request, session, url_for
from flask.typing import ResponseReturnValue

from tbscreen.kiosk import access
from tbscreen.kiosk.context import before_sign_in, current_store, workplace
from tbscreen.kiosk.kiosk import current_kiosk
from tbscreen.kiosk.language import LANGUAGES
from tbscreen.station.practice import PRACTICE_PIN
from tbscreen.station.users import all_users, user_numbered

blueprint = Blueprint("sign_in", __name__)


@blueprint.get("/sign-in")
@before_sign_in
def choose() -> ResponseReturnValue:
    users = [user for user in all_users(current_store()) if user.active]
    if not users:
        return redirect(url_for("first_boot.language"))
    g.pop("user", None)
    wanted = request.args.get("user", g.sitting.user if g.sitting else None, type=int)
    chosen = next((user for user in users if user.id == wanted or len(users) == 1), None)
    practising = workplace().practice and chosen is not None and chosen.id == 1
    return render_template(
        "sign_in.html",
        users=users,
        chosen=chosen,
        practice_pin=PRACTICE_PIN if practising else None,
        can_switch=not current_kiosk().main.practice,
    )


@blueprint.post("/sign-in/<int:number>")
@before_sign_in
def enter(number: int) -> ResponseReturnValue:
    user = user_numbered(current_store(), number)
    current_kiosk().pins.check(current_store(), user, request.form["pin"])
    resumed = g.sitting is not None and g.sitting.user == user.id
    access.sign_in(user)
    return redirect(g.sitting.page if resumed else url_for("home.index"), 303)


@blueprint.post("/lock")
@before_sign_in
def lock() -> ResponseReturnValue:
    access.sign_out()
    return redirect(url_for(".choose"), 303)


@blueprint.post("/practice")
@before_sign_in
def switch_practice() -> ResponseReturnValue:
    access.sign_out()
    session["practice"] = not session.get("practice")
    return redirect(url_for(".choose"), 303)


@blueprint.post("/language")
@before_sign_in
def choose_language() -> ResponseReturnValue:
    if request.form["language"] in LANGUAGES:
        session["language"] = request.form["language"]
    return redirect(url_for(".choose"), 303)


@blueprint.route("/awake", methods=["GET", "POST"])
def awake() -> ResponseReturnValue:
    """Pages ask this whether the screen has locked, and post here when they are touched."""
    return "", 204


@blueprint.after_app_request
def remember_page(response: Response) -> Response:
    shown = request.method == "GET" and response.status_code == 200 and access.is_page_request()
    if shown and "user" in g and response.mimetype == "text/html":
        g.sitting.page = request.full_path
    return response
