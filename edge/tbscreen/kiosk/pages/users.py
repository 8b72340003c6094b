"""Adding users, changing what they may do, and changing PINs."""

from flask import Blueprint, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from tbscreen.kiosk import forms
from tbscreen.kiosk.context import Tile, current_store, current_user, supervisor_only
from tbscreen.kiosk.kiosk import current_kiosk
from tbscreen.kiosk.language import N_, _
from tbscreen.station.users import Role, add_user, all_users, set_access, set_pin, user_numbered

blueprint = Blueprint("users", __name__, url_prefix="/users")

TILES = [
    Tile(N_("Users"), "users.index", "people", order=80),
    Tile(N_("My PIN"), "users.own_pin", "lock", order=95),
]


@blueprint.get("")
@supervisor_only
def index() -> str:
    return render_template("users.html", users=all_users(current_store()))


@blueprint.route("/new", methods=["GET", "POST"])
@supervisor_only
def new() -> ResponseReturnValue:
    if request.method != "POST":
        return render_template("user_form.html", user=None)
    user = add_user(
        current_store(), request.form["name"], forms.chosen("role", Role), forms.new_pin()
    )
    flash(_("%(name)s signs in as user %(number)d.", name=user.name, number=user.id), "ok")
    return redirect(url_for(".index"), 303)


@blueprint.route("/<int:number>", methods=["GET", "POST"])
@supervisor_only
def edit(number: int) -> ResponseReturnValue:
    store = current_store()
    user = user_numbered(store, number)
    if request.method != "POST":
        return render_template("user_form.html", user=user)
    with store.transaction():
        set_access(store, user, forms.chosen("role", Role), active=request.form["active"] == "yes")
        if pin := forms.new_pin():
            set_pin(store, user, pin)
    flash(_("Saved."), "ok")
    return redirect(url_for("home.more" if user == current_user() else ".index"), 303)


@blueprint.route("/pin", methods=["GET", "POST"])
def own_pin() -> ResponseReturnValue:
    if request.method != "POST":
        return render_template("own_pin.html")
    current_kiosk().pins.check(current_store(), current_user(), request.form["old_pin"])
    set_pin(current_store(), current_user(), forms.new_pin())
    flash(_("Saved."), "ok")
    return redirect(url_for("home.more"), 303)
