"""Files in and out: exports, stations' USB files, and bundles for the stations."""

import secrets
import tempfile
import textwrap
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from pathlib import Path, PurePath
from typing import BinaryIO

import sqlalchemy as sa
from flask import Blueprint, Response, abort, flash, g, render_template, request, send_file
from flask.typing import ResponseReturnValue
from werkzeug.utils import secure_filename

from tbscreen.bundle.archive import MAX_BUNDLE_BYTES, too_large
from tbscreen.core.errors import BadInput
from tbscreen.reports.dhis2 import Dhis2Ids
from tbscreen.settings import BadSettings
from tbscreen.sync.usb import RECEIPTS_SUFFIX
from tbscreen_lab import exports, listing, national, transfers
from tbscreen_lab.database import writing
from tbscreen_lab.derive import storable
from tbscreen_lab.pages import common
from tbscreen_lab.pages.common import engine, go, on_refusal_return_to
from tbscreen_lab.sync import downward, usb
from tbscreen_lab.tables import bundle_offers, stations

pages = Blueprint("exchange", __name__)

_MEDIA_TYPES = {"csv": "text/csv", "json": "application/json"}


@pages.get("/exports")
def export_forms() -> ResponseReturnValue:
    with engine().connect() as connection:
        return render_template(
            "exports.html",
            names=listing.station_names(connection),
            periods=common.periods_offered(),
            quarter=common.this_quarter(),
        )


@pages.post("/exports")
def export() -> ResponseReturnValue:
    on_refusal_return_to("exchange.export_forms")
    what, selection = request.form["what"], common.selection_given()
    stem = f"{what}-{selection.period or 'all'}"
    if what == "crops":
        archive = tempfile.TemporaryFile()  # noqa: SIM115, closed once it has been sent
        crops = exports.reviewed_crops(engine(), selection, request.form["stain"])
        try:
            exports.write_zip(crops, archive)
        except BaseException:
            archive.close()
            raise
        archive.seek(0)
        return send_file(archive, as_attachment=True, download_name=f"{stem}.zip")
    if what == "dhis2":
        return _download(exports.dhis2_json(engine(), selection, _uploaded_ids()), f"{stem}.json")
    stream, suffix = exports.STREAMED.get(what) or abort(400, "There is no such export.")
    return _download(stream(engine(), selection), f"{stem}.{suffix}")


def _uploaded_ids() -> Dhis2Ids:
    if not (upload := request.files.get("settings")):
        raise BadInput("DHIS2 totals need your settings file. Choose it, then download.")
    with tempfile.NamedTemporaryFile() as file:
        upload.save(file.name)
        try:
            return national.dhis2_ids(Path(file.name))
        except BadSettings as error:
            raise BadSettings(str(error).replace(file.name, "The settings file")) from None


def _download(chunks: Iterable[bytes], name: str) -> Response:
    media_type = _MEDIA_TYPES.get(name.rpartition(".")[2], "application/octet-stream")
    response = Response(chunks, mimetype=media_type)
    response.headers.set("Content-Disposition", "attachment", filename=name)
    return response


@pages.get("/transfers")
def transfer_forms() -> ResponseReturnValue:
    offers = sa.select(bundle_offers, stations.c.name.label("station")).outerjoin(stations)
    with engine().connect() as connection:
        rows, paging = common.paged(connection, offers.order_by(bundle_offers.c.id.desc()))
        return render_template(
            "transfers.html",
            names=listing.station_names(connection),
            offers=rows,
            paging=paging,
            piece_bytes=transfers.PIECE_BYTES,
            most_bytes=transfers.MOST_BYTES,
        )


@pages.post("/transfers/pieces")
def take_piece() -> ResponseReturnValue:
    start = common.number_given("start") or 0
    transfers.put_piece(engine(), g.user.name, _transfer(), start, request.get_data())
    return "", 204


@pages.post("/transfers/usb")
def import_usb() -> ResponseReturnValue:
    on_refusal_return_to("exchange.transfer_forms")
    transfer = secrets.token_hex(16)
    with _upload() as stream, tempfile.TemporaryFile() as receipts:
        imported = usb.import_file(engine(), stream, receipts)
        receipts.seek(0)
        for place, piece in enumerate(iter(partial(receipts.read, transfers.PIECE_BYTES), b"")):
            transfers.put_piece(
                engine(), g.user.name, transfer, place * transfers.PIECE_BYTES, piece
            )
    name = PurePath(request.form.get("file_name", "")).stem
    return render_template("imported.html", imported=imported, transfer=transfer, name=name)


@pages.get("/transfers/receipts")
def receipts() -> ResponseReturnValue:
    pieces = transfers.pieces(engine(), g.user.name, _transfer())
    if not (first := next(pieces, b"")):
        abort(404, "These receipts are no longer kept. Import the station's file again.")
    stem = secure_filename(request.args.get("name", "")) or "station"
    return _download(chain([first], pieces), stem + RECEIPTS_SUFFIX)


@pages.post("/transfers/bundle")
def publish() -> ResponseReturnValue:
    on_refusal_return_to("exchange.transfer_forms")
    source = storable(request.form.get("file_name", "The file"))
    with _upload() as stream:
        if len(content := stream.read(MAX_BUNDLE_BYTES + 1)) > MAX_BUNDLE_BYTES:
            raise too_large(source)
    with writing(engine()) as connection:
        names: list[str] = []
        if (only := common.number_given("station")) is not None:
            names = list(listing.station_names(connection, only).values()) or abort(404)
        bundle = downward.publish(connection, content, source, names)
    key = " ".join(textwrap.wrap(bundle.signer, 4))
    flash(f"Published. Each station's supervisor decides whether to accept it, and its key: {key}")
    return go("exchange.transfer_forms")


def _transfer() -> str:
    return storable(request.values["transfer"])


@contextmanager
def _upload() -> Iterator[BinaryIO]:
    """The file whose pieces the browser has just sent."""
    with tempfile.TemporaryFile() as file:
        file.writelines(transfers.pieces(engine(), g.user.name, _transfer()))
        transfers.discard(engine(), g.user.name, _transfer())
        if not file.tell() or file.tell() != common.number_given("size"):
            raise BadInput(
                "The file is empty or did not arrive whole. Choose it and send it again."
            )
        file.seek(0)
        yield file
