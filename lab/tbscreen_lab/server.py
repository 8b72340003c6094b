"""Serving the lab: one listening socket, shared by one or more worker processes."""

import logging
import multiprocessing
import multiprocessing.connection
import os
import socket
import threading
import time

import sqlalchemy as sa
import waitress
from flask import Flask

from tbscreen.sync.envelope import MAX_SEALED_BYTES
from tbscreen_lab.database import CONNECTIONS

# Requests are buffered before a thread takes them, so slow links cost sockets and not threads.
_OPEN_CONNECTIONS = 900
_RESTART_AFTER_S = 1


def listen(host: str, port: int) -> tuple[socket.socket, str]:
    """The socket and its address."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    listener = socket.create_server((host, port), family=family, backlog=1024)
    return listener, f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"


def serve(app: Flask, engine: sa.Engine, listener: socket.socket, workers: int) -> None:
    """Run until interrupted. A worker that dies is replaced."""
    if workers == 1:
        _work(app, listener)
        return
    engine.dispose()  # workers must not share the parent's connections
    fork = multiprocessing.get_context("fork")
    running: list[multiprocessing.process.BaseProcess] = []
    while True:
        running = [worker for worker in running if worker.is_alive()]
        while len(running) < workers:
            running.append(fork.Process(target=_work_for_parent, args=(app, listener), daemon=True))
            running[-1].start()
        multiprocessing.connection.wait([worker.sentinel for worker in running])
        time.sleep(_RESTART_AFTER_S)


def _work_for_parent(app: Flask, listener: socket.socket) -> None:
    def end_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(0)  # an orphan would keep the port from the next server

    threading.Thread(target=end_with_parent, daemon=True).start()
    _work(app, listener)


def _work(app: Flask, listener: socket.socket) -> None:
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # a queue is normal here
    waitress.create_server(
        app,
        sockets=[listener],
        threads=CONNECTIONS,
        connection_limit=_OPEN_CONNECTIONS,
        asyncore_use_poll=True,
        max_request_body_size=MAX_SEALED_BYTES,
        ident="tbscreen",
        # The proxy that adds TLS runs on this computer.
        trusted_proxy="127.0.0.1",
        trusted_proxy_headers={"x-forwarded-proto", "x-forwarded-for"},
    ).run()
