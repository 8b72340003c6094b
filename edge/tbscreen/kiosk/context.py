"""What a page can ask for: where it is working, for whom, and with which store."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

from flask import g

from tbscreen.station.home import Home
from tbscreen.station.site import Site
from tbscreen.station.users import User
from tbscreen.store.database import Store

View = TypeVar("View", bound=Callable[..., Any])
State = Literal["ok", "warning", "failed", "info", "positive", "negative"]


@dataclass(frozen=True, slots=True)
class Workplace:
    """The real station, or a practice one in a temporary folder."""

    home: Home
    practice: bool
    camera: str | None  # as given to --camera; None leaves it to the microscope profile
    services: dict[str, Any] = field(default_factory=dict)  # what each page module keeps running


@dataclass(frozen=True, slots=True)
class Tile:
    """A button that a page module adds to the home screen, or to its More page."""

    label: str  # marked with N_
    endpoint: str
    icon: str  # a symbol in static/icons.svg
    place: Literal["home", "more"] = "more"
    order: int = 50
    count: Callable[[], int] | None = None  # a number to show on it


@dataclass(frozen=True, slots=True)
class StatusRow:
    """One line of the status page or the home screen, already translated."""

    label: str
    state: State
    detail: str
    remedy: str = ""
    url: str = ""


def workplace() -> Workplace:
    place: Workplace = g.workplace
    return place


def current_site() -> Site:
    site: Site = g.site
    return site


def current_store() -> Store:
    """This request's connection. A thread or a streamed response opens its own."""
    if "store" not in g:
        g.store = workplace().home.open_store()
    store: Store = g.store
    return store


def current_user() -> User:
    user: User = g.user
    return user


def keep_awake() -> None:
    """Put off the idle lock, for work such as scanning that needs no touch."""
    g.sitting.touch()


def supervisor_only(view: View) -> View:
    """Put this under the route decorator. Tiles that lead here are hidden from technicians."""
    view.__dict__["supervisor_only"] = True
    return view


def before_sign_in(view: View) -> View:
    """Mark a view that shows nothing of the register, and so needs no user."""
    view.__dict__["before_sign_in"] = True
    return view
