"""Who is at the screen. It is kept on the server, so that locking cannot be undone by a cookie."""

import secrets
import time
from dataclasses import dataclass, field


@dataclass(slots=True)
class Sitting:
    user: int
    practice: bool
    token: str = field(default_factory=secrets.token_urlsafe)
    touched: float = field(default_factory=time.monotonic)
    page: str = "/"  # where this user carries on after an idle lock

    def touch(self) -> None:
        self.touched = time.monotonic()

    def idle_s(self) -> float:
        return time.monotonic() - self.touched
