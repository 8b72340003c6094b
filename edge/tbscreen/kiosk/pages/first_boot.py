"""Setting up a new station on its own screen. It is open only until the first user exists."""

from flask import Blueprint, flash, g, redirect, render_template, request, session, url_for
from flask.typing import ResponseReturnValue
from msgspec.structs import replace

from tbscreen.kiosk import access, forms
from tbscreen.kiosk.context import before_sign_in, current_site, current_store, workplace
from tbscreen.kiosk.date_form import apply_date_form, show_date_form
from tbscreen.kiosk.language import _
from tbscreen.station import recovery
from tbscreen.station.entry import Refused, required
from tbscreen.station.site import Language, write_site
from tbscreen.station.users import add_user, all_users

blueprint = Blueprint("first_boot", __name__, url_prefix="/set-up")


@blueprint.before_request
def only_once() -> ResponseReturnValue | None:
    return redirect(url_for("home.index"), 303) if all_users(current_store()) else None


@blueprint.route("", methods=["GET", "POST"])
@before_sign_in
def language() -> ResponseReturnValue:
    if request.method != "POST":
        return render_template("first_language.html", damaged=recovery.notice(workplace().home))
    session["language"] = forms.chosen("language", Language)
    return redirect(url_for(".site"), 303)


@blueprint.route("/site", methods=["GET", "POST"])
@before_sign_in
def site() -> ResponseReturnValue:
    if request.method != "POST":
        return render_template("first_site.html", damaged=recovery.notice(workplace().home))
    name = required(request.form["name"])
    write_site(workplace().home, replace(current_site(), name=name, language=g.language))
    return redirect(url_for(".date"), 303)


@blueprint.route("/date", methods=["GET", "POST"])
@before_sign_in
def date() -> ResponseReturnValue:
    if request.method != "POST":
        return show_date_form(step=3)
    apply_date_form()
    # The cookie is signed with the time, so it is written again by the new clock.
    session.modified = True
    return redirect(url_for(".supervisor"), 303)


@blueprint.route("/supervisor", methods=["GET", "POST"])
@before_sign_in
def supervisor() -> ResponseReturnValue:
    if request.method != "POST":
        return render_template("first_supervisor.html")
    store = current_store()
    with store.transaction():
        if all_users(store):
            raise Refused("This page is out of date. Open it again.")
        user = add_user(store, request.form["name"], "supervisor", forms.new_pin())
    access.sign_in(user)
    flash(_("%(name)s signs in as user %(number)d.", name=user.name, number=user.id), "ok")
    return redirect(url_for("microscope.page", first=1), 303)
