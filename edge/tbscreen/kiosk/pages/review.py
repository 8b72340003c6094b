"""The gallery in which a person confirms or rejects a scan's candidates."""

from flask import Blueprint, Response, abort, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from tbscreen.kiosk.context import current_site, current_store, workplace
from tbscreen.station.entry import whole_number
from tbscreen.station.review import Reading, give_verdicts, reading_of
from tbscreen.station.surroundings import surroundings_of
from tbscreen.store import scans

blueprint = Blueprint("review", __name__, url_prefix="/review")

# As many as fit without scrolling, so that "the rest" never means a picture out of sight.
CANDIDATES_A_PAGE = 12
_VERDICTS = {"bacillus": True, "not": False}


@blueprint.get("/<scan>")
def page(scan: str) -> ResponseReturnValue:
    """The page asked for, or else the first with work left, or else the release page."""
    reading = _reading(scan)
    candidates = scans.candidates_of(current_store(), scan)
    ranked = scans.best_first(candidates)
    pages = [ranked[at : at + CANDIDATES_A_PAGE] for at in range(0, len(ranked), CANDIDATES_A_PAGE)]
    unfinished = (at for at, numbers in enumerate(pages) if set(numbers) - set(reading.verdicts))
    at = request.args.get("page", type=int)
    if at is None or not 0 <= at < len(pages):
        at = next(unfinished, None)
    if at is None:
        return redirect(url_for("results.release", scan=scan), 303)
    return render_template(
        "review.html",
        reading=reading,
        shown=[(number, candidates[number].crop) for number in pages[at]],
        at=at,
        pages=len(pages),
    )


@blueprint.post("/<scan>")
def finish_page(scan: str) -> ResponseReturnValue:
    """Each picture shown is a field named by its number. Unmarked ones take the verdict `rest`."""
    _keep_verdicts(scan, request.form.get("rest", ""))
    at = whole_number(request.form.get("page", ""), 0, 10**6) or 0
    return redirect(url_for(".page", scan=scan, page=at + 1), 303)


@blueprint.post("/<scan>/verdict")
def verdict(scan: str) -> str:
    _keep_verdicts(scan, "")
    return render_template("review_count.html", reading=_reading(scan))


@blueprint.get("/crop/<crop>")
def crop(crop: str) -> Response:
    return Response(current_store().blob(crop) or abort(404), mimetype="image/jpeg")


@blueprint.get("/<scan>/surroundings/<int:number>")
def surroundings(scan: str, number: int) -> Response:
    stored = scans.scan_named(current_store(), scan)
    jpeg = surroundings_of(workplace().home, current_store(), stored, number)
    return Response(jpeg or abort(404), mimetype="image/jpeg")


def _reading(scan: str) -> Reading:
    return reading_of(current_store(), current_site(), scans.scan_named(current_store(), scan))


def _keep_verdicts(scan: str, rest: str) -> None:
    store = current_store()
    stored = scans.scan_named(store, scan)
    marks = {int(n): mark for n, mark in request.form.items() if n.isdecimal() and len(n) < 10}
    with store.transaction():
        give_verdicts(store, stored, {n: _VERDICTS[m] for n, m in marks.items() if m in _VERDICTS})
        if rest in _VERDICTS:
            # A page left open does not know of verdicts given since.
            give_verdicts(store, stored, dict.fromkeys(marks, _VERDICTS[rest]), overwrite=False)
