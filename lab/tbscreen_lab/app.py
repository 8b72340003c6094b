"""The lab's web application. It keeps no state of its own, so any number may run."""

import sqlalchemy as sa
from flask import Flask, current_app

from tbscreen_lab.keys import shared_secret


def create_app(engine: sa.Engine) -> Flask:
    app = Flask("tbscreen_lab")
    app.extensions["engine"] = engine
    app.secret_key = shared_secret(engine, "sessions")
    return app


def current_engine() -> sa.Engine:
    engine: sa.Engine = current_app.extensions["engine"]
    return engine
