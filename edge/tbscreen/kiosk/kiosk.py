"""One running kiosk: its page modules, its workplaces and the people signed in."""

import importlib
import pkgutil
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path
from types import ModuleType
from typing import Any

from flask import current_app

from tbscreen.core.errors import TbscreenError
from tbscreen.kiosk import pages
from tbscreen.kiosk.context import StatusRow, Workplace
from tbscreen.kiosk.language import _, error_text
from tbscreen.kiosk.sitting import Sitting
from tbscreen.station.home import Home
from tbscreen.station.practice import prepare_practice
from tbscreen.station.users import PinGuard


class Kiosk(ExitStack):
    """Use it in a `with` block: leaving stops every service and deletes the practice folder."""

    def __init__(self, home: Home, camera: str | None = None, *, practice: bool = False) -> None:
        super().__init__()
        self.modules: list[ModuleType] = [
            importlib.import_module(f"{pages.__name__}.{module.name}")
            for module in pkgutil.iter_modules(pages.__path__)
        ]
        self.pins = PinGuard()
        self.sittings: dict[str, Sitting] = {}
        self.typed: dict[str, dict[str, str]] = {}  # refused forms, by page, to fill in again
        self.date_confirmed_at: datetime | None = None  # of the record that a person overruled
        self._home = home
        self._practice: Workplace | None = None
        self._opening = threading.Lock()
        with ExitStack() as undo:
            undo.callback(self.close)
            self.main = self.practice(camera or "sim") if practice else self._real(camera)
            undo.pop_all()

    def practice(self, camera: str = "sim") -> Workplace:
        with self._opening:
            if self._practice is None:
                folder = self.enter_context(
                    tempfile.TemporaryDirectory(prefix="tbscreen-practice-")
                )
                home = Home(Path(folder))
                prepare_practice(home, like=self._home, simulated=camera == "sim")
                self._practice = self._started(Workplace(home, True, camera))
            return self._practice

    def offered(self, name: str) -> Iterator[Any]:
        """What each page module offers under this name."""
        return (getattr(module, name) for module in self.modules if hasattr(module, name))

    def _real(self, camera: str | None) -> Workplace:
        return self._started(Workplace(self._home, False, camera))

    def _started(self, place: Workplace) -> Workplace:
        for running in self.offered("running"):
            self.enter_context(running(place))
        return place


def current_kiosk() -> Kiosk:
    kiosk: Kiosk = current_app.extensions["kiosk"]
    return kiosk


def offered_rows(name: str, *arguments: str) -> list[StatusRow]:
    rows: list[StatusRow] = []
    for make_rows in current_kiosk().offered(name):
        try:
            rows.extend(make_rows(*arguments))
        except TbscreenError as error:
            # One faulty part must not take away the screen that leads to the others.
            rows.append(StatusRow(_("Fault"), "failed", error_text(error)))
    return rows
