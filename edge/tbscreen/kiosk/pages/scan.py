"""Scanning a slide. The technician's hands are on the microscope, so it needs no touch."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from flask import Blueprint, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from tbscreen.core.clinic_records import ScanExtended
from tbscreen.core.refusal import Refusal
from tbscreen.core.sequential import MOST_LENGTHS, Evidence
from tbscreen.devices.microscope import is_live
from tbscreen.devices.simulated import POSITIVE_SLIDE
from tbscreen.kiosk.context import Workplace, current_site, current_store, current_user, keep_awake
from tbscreen.kiosk.language import N_, _, error_text
from tbscreen.kiosk.live_view import next_sight, nudge_as_posted, scanner, sight_json
from tbscreen.kiosk.wording import decimal, label
from tbscreen.station.entry import Refused
from tbscreen.station.release import case_of
from tbscreen.station.review import is_from_current_stain
from tbscreen.station.scanning import LiveScan, Scanner
from tbscreen.station.scanning_view import Mode, Sight
from tbscreen.station.screening import CannotResume
from tbscreen.station.specimens import known_specimen
from tbscreen.store import scans

blueprint = Blueprint("scan", __name__, url_prefix="/scan")

_REMEDIES = {
    Refusal.BLURRED: N_("Out of focus. Turn the fine focus."),
    Refusal.DARK: N_("Too dark. Check the light."),
    Refusal.SATURATED: N_("Too bright. Move on, or lower the exposure."),
    Refusal.EMPTY: N_("Nothing to see. Focus, or move to the smear."),
    Refusal.SMEAR_EDGE: N_("Edge of the smear. Move inwards."),
    Refusal.WRONG_STAIN: N_("This is not the stain that the model reads."),
    Refusal.REPEATED: N_("Already counted. Move on."),
    Refusal.TOO_SMALL: N_("The view is too small. Check the pixel size."),
}


@contextmanager
def running(place: Workplace) -> Iterator[None]:
    with closing(Scanner(place.home, place.camera)) as place.services["scanner"]:
        yield


def signed_out(place: Workplace) -> None:
    scanner(place).leave()


@blueprint.post("/of/<specimen>")
def begin(specimen: str) -> ResponseReturnValue:
    """Resume the specimen's unfinished scan if that is safe, or else start one."""
    store = current_store()
    registered, _release = known_specimen(store, specimen)
    if registered.rejected:
        raise Refused("This specimen was rejected. Ask for another one.")
    slide = request.form.get("slide")
    for last in list(scans.scans(store, specimen))[-1:]:
        if not (slide or last.finished) and is_from_current_stain(store, last):
            try:
                return _to_page(scanner().resume(last.name))
            except CannotResume:
                flash(_("The unfinished scan could not go on, so this is a new one."), "warning")
    positive = slide == "positive" if slide else registered.serial % 2 == 0
    return _to_page(scanner().start(specimen, current_user().name, positive=positive))


@blueprint.post("/<scan>/extend")
def extend(scan: str) -> ResponseReturnValue:
    """Read on where a scan ended too soon for its reviewed grade, keeping the verdicts."""
    store = current_store()
    specimen = scans.scan_named(store, scan).started.specimen
    case = case_of(store, current_site(), specimen)
    if not case.can_extend(reading := case.reading(scan)):
        raise Refused("This page is out of date. Open it again.")
    extension = ScanExtended(specimen, scan, current_user().name, reading.least_area_um2)
    return _to_page(scanner().resume(scan, extension))


@blueprint.get("/<scan>")
def page(scan: str) -> ResponseReturnValue:
    stored = scans.scan_named(current_store(), scan)
    if stored.finished:
        return redirect(url_for("review.page", scan=scan), 303)
    camera = stored.started.camera
    return render_template(
        "scan.html",
        scan=stored,
        live=is_live(camera),
        simulated=scanner().simulated,
        positive_slide=camera == POSITIVE_SLIDE,
    )


@blueprint.get("/<scan>/state")
def state(scan: str) -> dict[str, Any]:
    live = _live(scan)
    if live is None:
        stored = scans.scan_named(current_store(), scan)
        stopped = {"mode": Mode.ENDED, "hint": ("info", _("Paused. The light is off."))}
        return _evidence_json(stored, stored.result.evidence) | stopped
    sight = next_sight(live.view)
    progress = live.analysis.progress
    if progress.taken != request.args.get("taken", progress.taken, type=int):
        keep_awake()
    return {
        **sight_json(sight),
        **_evidence_json(live.stored, progress.evidence),
        "mode": live.view.mode,
        "stage": live.view.has_stage,
        "hint": _hint(live, sight),
        "taken": progress.taken,
        "lost": progress.lost,
        "counted": _counted_views(live, sight),
        "crops": [url_for("review.crop", crop=candidate.crop) for candidate in progress.latest],
    }


@blueprint.post("/<scan>/<any(pause, resume, sweep, nudge):action>")
def control(scan: str, action: str) -> dict[str, Any]:
    if action in ("resume", "sweep"):
        store = current_store()
        if not is_from_current_stain(store, scans.scan_named(store, scan)):
            raise Refused("This specimen has been stained again. Start a new scan.")
        view = scanner().resume(scan).view
        if action == "sweep":
            view.switch(Mode.SWEEP)
    elif live := _live(scan):
        if action == "pause":
            live.view.switch(Mode.PAUSED)
        else:
            nudge_as_posted(live.view)
    return {}


@blueprint.post("/<scan>/finish")
def finish(scan: str) -> ResponseReturnValue:
    return redirect(url_for("review.page", scan=scanner().finish(scan).name), 303)


def _to_page(live: LiveScan) -> ResponseReturnValue:
    return redirect(url_for(".page", scan=live.name), 303)


def _live(scan: str) -> LiveScan | None:
    live = scanner().scan
    return live if live is not None and live.name == scan else None


def _mm2(area_um2: int) -> str:
    return decimal(area_um2 // 100_000 / 10)


def _is_reading_on(scan: scans.Scan, evidence: Evidence) -> bool:
    """Past a whole length, the review can settle what the machine has not."""
    has_length = evidence.area_um2 >= scan.started.rule.scale.length_um2
    return has_length and not scan.is_complete(evidence)


def _evidence_json(scan: scans.Scan, evidence: Evidence) -> dict[str, Any]:
    rule = scan.started.rule
    grade, calibration = rule.grade(evidence), rule.calibration
    needed_um2 = max(rule.scale.least_area_um2(grade), scan.least_area_um2)
    complete = scan.is_complete(evidence)
    share = min(evidence.area_um2 / needed_um2, 1)
    if reads_on := _is_reading_on(scan, evidence):
        needed = _("of at most %(area)s mm²", area=_mm2(MOST_LENGTHS * rule.scale.length_um2))
    else:
        needed = _("of %(area)s mm²", area=_mm2(needed_um2))
    if scan.least_area_um2:
        # The machine still counts the candidates that a person has rejected.
        verdict = "info", _("Not decided yet")
    elif evidence.reached_positive:
        verdict = "positive", label("positive") + f" · {label(grade)}" * grade.is_positive
    elif complete:
        verdict = rule.decision(evidence), label(rule.decision(evidence))
    else:
        verdict = "info", _("Not decided yet")
    odds = evidence.log_odds_nano
    bound = calibration.negative_at_nano if odds > 0 else calibration.positive_at_nano
    # The odds pass their bound within a few fields, but negative needs the whole area too.
    towards_negative = max(min(odds / max(abs(bound), 1), share), -1)
    return {
        "complete": complete,
        "may_finish": complete or reads_on,
        "area": _mm2(evidence.area_um2),
        "needed": needed,
        "share": share,
        "candidates": evidence.bacilli,
        "verdict": verdict,
        "leaning": -towards_negative,  # -1 negative, 1 positive
    }


def _hint(live: LiveScan, sight: Sight | None) -> tuple[str, str]:
    progress, mode = live.analysis.progress, live.view.mode
    if progress.complete:
        return "ok", _("Enough has been read. You can stop.")
    if live.error:
        return "failed", error_text(live.error)
    if live.view.out_of_smear:
        return "warning", _("The sweep has run out of smear. Move to another part.")
    if mode is Mode.PAUSED:
        return "info", _("Paused. The light is off.")
    if _is_reading_on(live.stored, progress.evidence) and not progress.may_improve:
        return "ok", _("A whole length is read. Tap Finish to review it, or read on.")
    if mode is Mode.SWEEP:
        return "info", _("Sweeping. Touch the picture to take over.")
    if sight and sight.view.quiet and progress.refusal in _REMEDIES and live.analysis.idle:
        return "warning" if progress.may_improve else "ok", _(_REMEDIES[progress.refusal])
    return "info", _("Move on a field, stop, and wait for the beep.")


def _counted_views(live: LiveScan, sight: Sight | None) -> list[tuple[float, float]]:
    """Their corners, in widths and heights of the live view from its own corner."""
    if sight is None:
        return []
    here, (rows, columns) = sight.view.place, sight.view.texture.shape
    return [
        (round((corner.x - here.x) / columns, 2), round((corner.y - here.y) / rows, 2))
        for corner in live.analysis.progress.corners
        if corner.track == here.track
    ]
