"""Telling systemd that the kiosk answers. If it stops answering, systemd restarts it."""

import os
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import httpx

_STARTING_S = 0.5
_RUNNING_S = 10
_ANSWER_S = 40


@contextmanager
def watched() -> Iterator[None]:
    """Does nothing unless the unit gives the page to ask for, in TBSCREEN_WATCH."""
    stopping = threading.Event()
    if (page := os.getenv("TBSCREEN_WATCH")) and (systemd := os.getenv("NOTIFY_SOCKET")):
        threading.Thread(target=_watch, args=(page, systemd, stopping), daemon=True).start()
    try:
        yield
    finally:
        stopping.set()


def _watch(page: str, systemd: str, stopping: threading.Event) -> None:
    pause_s = _STARTING_S
    with (
        httpx.Client(timeout=_ANSWER_S, trust_env=False) as client,
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel,
    ):
        while not stopping.wait(pause_s):
            with suppress(httpx.HTTPError):
                # Even a page that reports a fault is better left on the screen than restarted.
                client.get(page)
                channel.sendto(b"READY=1\nWATCHDOG=1", systemd)
                pause_s = _RUNNING_S
