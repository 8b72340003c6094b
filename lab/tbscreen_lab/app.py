"""The lab's web application. It keeps no state of its own, so any number may run."""

import sqlalchemy as sa
from flask import Flask

from tbscreen_lab import pages
from tbscreen_lab.keys import shared_secret
from tbscreen_lab.sync.api import sync_blueprint


def create_app(engine: sa.Engine) -> Flask:
    app = Flask("tbscreen_lab")
    app.secret_key = shared_secret(engine, "sessions")
    app.register_blueprint(sync_blueprint(engine))
    pages.install(app, engine)
    return app
