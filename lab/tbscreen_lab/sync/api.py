"""The two addresses that stations call."""

import msgspec
import sqlalchemy as sa
from flask import Blueprint, Response, current_app, jsonify, request
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import RequestEntityTooLarge

from tbscreen.sync.envelope import MAX_SEALED_BYTES
from tbscreen.sync.errors import SyncError, TooLarge
from tbscreen.sync.wire import HELLO_PATH, SYNC_PATH
from tbscreen_lab.database import unavailable
from tbscreen_lab.sync.desk import Desk


def sync_blueprint(engine: sa.Engine) -> Blueprint:
    blueprint, desk = Blueprint("sync", __name__), Desk(engine)

    @blueprint.get(HELLO_PATH)
    def hello() -> Response:
        signed = desk.hello(request.args.get("nonce", "")[:64])
        return Response(msgspec.json.encode(signed), mimetype="application/json")

    @blueprint.post(SYNC_PATH)
    def exchange() -> Response:
        request.max_content_length = MAX_SEALED_BYTES
        return Response(desk.answer(request.get_data()), mimetype="application/octet-stream")

    @blueprint.errorhandler(SyncError)
    def refuse(error: SyncError) -> ResponseReturnValue:
        return jsonify(code=error.code, message=str(error)), error.http_status

    @blueprint.errorhandler(RequestEntityTooLarge)
    def refuse_size(_: RequestEntityTooLarge) -> ResponseReturnValue:
        return refuse(TooLarge())

    @blueprint.errorhandler(sa.exc.OperationalError)
    def put_off(error: sa.exc.OperationalError) -> ResponseReturnValue:
        current_app.logger.error("%s", unavailable(engine, error))
        return jsonify(code="busy", message="The lab's database is unavailable. Try later."), 503

    return blueprint
