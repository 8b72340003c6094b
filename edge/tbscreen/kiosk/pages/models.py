"""The models in use: installing another from a USB drive, and going back."""

from functools import lru_cache
from pathlib import Path
from typing import get_args

from flask import Blueprint, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from tbscreen.bundle.archive import BundleError, BundleUntrusted, unpack_bundle
from tbscreen.bundle.installed import Role
from tbscreen.bundle.trust import BUILTIN_FOLDER, bundle_bytes, read_bundle
from tbscreen.kiosk import forms
from tbscreen.kiosk.context import Tile, current_store, current_user, supervisor_only, workplace
from tbscreen.kiosk.language import N_, _, error_text
from tbscreen.kiosk.wording import file_name
from tbscreen.station.bundles import can_read_xrays, install_bundle
from tbscreen.station.entry import Refused
from tbscreen.station.home import Home
from tbscreen.station.syncing import downloads_of, offered_bundles
from tbscreen.station.usb import usb_files
from tbscreen.sync.ledger import Ledger

blueprint = Blueprint("models", __name__, url_prefix="/models")

TILES = [Tile(N_("Models"), "models.page", "bundle", order=70)]


@blueprint.get("")
@supervisor_only
def page() -> str:
    home = workplace().home
    in_use: list[tuple[Role, int, str, str | None]] = []
    hashes = set()
    for role in get_args(Role):
        history = tuple(home.installed(role).history())
        if role == "xray" and not can_read_xrays():
            in_use.append((role, 0, _("Needs the xray extra"), None))
            continue
        try:
            name, sha256 = _in_use(home, role, history)
            in_use.append((role, len(history), f"{name} · {sha256[:8]}", None))
            hashes.add(sha256)
        except (BundleError, OSError) as error:
            fault = error_text(error) if isinstance(error, BundleError) else error.strerror
            in_use.append((role, len(history), "", fault))
    files = [(path, _hash_of(path, path.stat().st_mtime_ns) in hashes) for path in _files()]
    offers = [one for one in offered_bundles(home, Ledger(current_store())) if one.path]
    return render_template(
        "models.html", in_use=in_use, offers=offers, files=files, built_in=BUILTIN_FOLDER
    )


@blueprint.post("/install")
@supervisor_only
def install() -> ResponseReturnValue:
    home, path = workplace().home, _chosen_file()
    content, name = bundle_bytes(path), file_name(path.name)
    bundle = unpack_bundle(content, name)
    if "signer" in request.form:
        if request.form["signer"] != bundle.signer:
            raise Refused("This page is out of date. Open it again.")
        home.accepted_keys.accept(bundle.signer, f"accepted by {current_user().name}")
    if bundle.manifest.kind == "xray" and not can_read_xrays():
        raise Refused("This station cannot read X-rays. Install tbscreen with its xray extra.")
    try:
        install_bundle(home, content, name)
    except BundleUntrusted:
        return redirect(url_for(".key", file=file_name(path)), 303)
    flash(_("The model %(name)s passed its self-test and is now in use.", name=bundle.name), "ok")
    return redirect(url_for(".page"), 303)


@blueprint.get("/key")
@supervisor_only
def key() -> str:
    path = _chosen_file()
    return render_template("model_key.html", file=path, bundle=read_bundle(path))


@blueprint.post("/roll-back")
@supervisor_only
def roll_back() -> ResponseReturnValue:
    workplace().home.installed(forms.chosen("role", Role)).roll_back()
    flash(_("The earlier model is in use again."), "ok")
    return redirect(url_for(".page"), 303)


def _files() -> list[Path]:
    return [*usb_files("*.zip"), *sorted(BUILTIN_FOLDER.glob("*.zip"))]


def _chosen_file() -> Path:
    """One of this page's files, or a model that the Sync page has fetched from the lab."""
    return forms.usb_file([*_files(), *downloads_of(workplace().home).folder.glob("*.zip")])


@lru_cache(maxsize=8)
def _in_use(home: Home, role: Role, history: tuple[str, ...]) -> tuple[str, str]:
    """Opening a bundle checks all of it, so its name and hash are kept until `history` changes."""
    bundle = home.installed(role).current()
    return bundle.name, bundle.sha256


@lru_cache(maxsize=64)
def _hash_of(path: Path, changed_ns: int) -> str | None:
    try:
        return read_bundle(path).sha256
    except (BundleError, OSError):
        return None  # Install says what is wrong with it
