"""The home screen, its More page and the status page, to which every page module may add."""

from flask import Blueprint, render_template

from tbscreen.core.errors import TbscreenError
from tbscreen.kiosk.access import may_open
from tbscreen.kiosk.context import StatusRow, Tile
from tbscreen.kiosk.kiosk import current_kiosk
from tbscreen.kiosk.language import N_, _, error_text

blueprint = Blueprint("home", __name__)

TILES = [
    Tile(N_("More"), "home.more", "more", "home", order=99),
    Tile(N_("Status"), "home.status", "pulse", order=10),
]


@blueprint.get("/")
def index() -> str:
    return render_template("home.html", tiles=_tiles("home"), rows=_rows("home_rows"))


@blueprint.get("/more")
def more() -> str:
    return render_template("more.html", tiles=_tiles("more"))


@blueprint.get("/status")
def status() -> str:
    return render_template("status.html", rows=_rows("status_rows"))


def _tiles(place: str) -> list[Tile]:
    offered = (tile for tiles in current_kiosk().offered("TILES") for tile in tiles)
    shown = (tile for tile in offered if tile.place == place and may_open(tile.endpoint))
    return sorted(shown, key=lambda tile: tile.order)


def _rows(name: str) -> list[StatusRow]:
    rows: list[StatusRow] = []
    for make_rows in current_kiosk().offered(name):
        try:
            rows.extend(make_rows())
        except TbscreenError as error:
            # One faulty part must not take away the screen that leads to the others.
            rows.append(StatusRow(_("Fault"), "failed", error_text(error)))
    return rows
