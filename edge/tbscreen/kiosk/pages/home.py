"""The home screen, its More page and the status page, to which every page module may add."""

from flask import Blueprint, render_template

from tbscreen.kiosk.access import may_open
from tbscreen.kiosk.context import Tile
from tbscreen.kiosk.kiosk import current_kiosk, offered_rows
from tbscreen.kiosk.language import N_

blueprint = Blueprint("home", __name__)

TILES = [
    Tile(N_("More"), "home.more", "more", "home", order=99),
    Tile(N_("Status"), "home.status", "pulse", order=10),
]


@blueprint.get("/")
def index() -> str:
    return render_template("home.html", tiles=_tiles("home"), rows=offered_rows("home_rows"))


@blueprint.get("/more")
def more() -> str:
    return render_template("more.html", tiles=_tiles("more"))


@blueprint.get("/status")
def status() -> str:
    return render_template("status.html", rows=offered_rows("status_rows"))


def _tiles(place: str) -> list[Tile]:
    offered = (tile for tiles in current_kiosk().offered("TILES") for tile in tiles)
    shown = (tile for tile in offered if tile.place == place and may_open(tile.endpoint))
    return sorted(shown, key=lambda tile: tile.order)
