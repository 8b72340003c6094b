"""Serving the kiosk, on the loopback address only."""

from typing import Any

import waitress
from flask import Flask

from tbscreen.kiosk.app import MAX_REQUEST_BYTES

_LOOPBACK = "127.0.0.1"
# A browser opens six connections at once, and the live view holds one.
_THREADS = 8


def listen(app: Flask, port: int) -> tuple[Any, str]:
    """A waitress server, yet to be run, and its address."""
    server: Any = waitress.create_server(
        app,
        host=_LOOPBACK,
        port=port,
        threads=_THREADS,
        max_request_body_size=MAX_REQUEST_BYTES,
    )
    return server, f"http://{_LOOPBACK}:{server.effective_port}/"
