"""The two addresses that stations call."""

import msgspec
import sqlalchemy as sa
from flask import Blueprint, Response, current_app, jsonify, request
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import RequestEntityTooLarge, TooManyRequests

from tbscreen.sync.envelope import MAX_SEALED_BYTES, claimed_sender
from tbscreen.sync.errors import SyncError, TooLarge
from tbscreen.sync.wire import HELLO_PATH, SYNC_PATH
from tbscreen_lab.allowance import MINUTE_S, Allowance
from tbscreen_lab.database import unavailable
from tbscreen_lab.sync.desk import Desk
from tbscreen_lab.sync.enrolment import is_enrolled

STATION_MESSAGES_A_MINUTE = 3000  # which carry 750 MB of pictures
STRANGER_MESSAGES_A_MINUTE = 1200  # from one address; enrolling takes two


def sync_blueprint(engine: sa.Engine) -> Blueprint:
    blueprint, desk = Blueprint("sync", __name__), Desk(engine)
    stations, strangers = (
        Allowance(STATION_MESSAGES_A_MINUTE),
        Allowance(STRANGER_MESSAGES_A_MINUTE),
    )

    @blueprint.before_request
    def limit() -> None:
        request.max_content_length = MAX_SEALED_BYTES
        sender = claimed_sender(request.get_data())
        with engine.connect() as connection:
            enrolled = is_enrolled(connection, sender)
        # Clinics may share an address, and anybody may claim a key, so a station is the two.
        address = request.remote_addr
        if not (stations.admits((address, sender)) if enrolled else strangers.admits(address)):
            raise TooManyRequests

    @blueprint.after_app_request
    def spare_airtime(response: Response) -> Response:
        if request.blueprint == blueprint.name:  # no browser reads these answers
            for name in ("Content-Security-Policy", "Referrer-Policy"):
                response.headers.remove(name)
        return response

    @blueprint.get(HELLO_PATH)
    def hello() -> Response:
        signed = desk.hello(request.args.get("nonce", "")[:64])
        return Response(msgspec.json.encode(signed), mimetype="application/json")

    @blueprint.post(SYNC_PATH)
    def exchange() -> Response:
        return Response(desk.answer(request.get_data()), mimetype="application/octet-stream")

    @blueprint.errorhandler(SyncError)
    def refuse(error: SyncError) -> ResponseReturnValue:
        return jsonify(code=error.code, message=str(error)), error.http_status

    @blueprint.errorhandler(RequestEntityTooLarge)
    def refuse_size(_: RequestEntityTooLarge) -> ResponseReturnValue:
        return refuse(TooLarge())

    @blueprint.errorhandler(TooManyRequests)
    def refuse_rate(_: TooManyRequests) -> ResponseReturnValue:
        refusal = jsonify(code="too-often", message="Too many messages. Wait a minute.")
        return refusal, 429, {"Retry-After": str(MINUTE_S)}

    @blueprint.errorhandler(sa.exc.OperationalError)
    def put_off(error: sa.exc.OperationalError) -> ResponseReturnValue:
        current_app.logger.error("%s", unavailable(engine, error))
        return jsonify(code="busy", message="The lab's database is unavailable. Try later."), 503

    return blueprint
