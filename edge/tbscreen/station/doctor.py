"""Checking every part of a station. No fault in one part stops the check of the others."""

import platform
import shutil
import sqlite3
import statistics
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from datetime import datetime, timedelta
from importlib.metadata import version
from pathlib import Path

from msgspec.structs import replace

from tbscreen.bundle.installed import Role
from tbscreen.core.errors import TbscreenError
from tbscreen.devices.microscope import CameraChoice, open_microscope, open_stage_and_light
from tbscreen.devices.profile import LightSettings, Profile, StageSettings, find_profile
from tbscreen.simulate.optics import Optics
from tbscreen.simulate.render import render
from tbscreen.simulate.smear import Smear
from tbscreen.station import clock, recovery, space
from tbscreen.station.automatic_backup import room_needed
from tbscreen.station.bundles import self_test
from tbscreen.station.doctor_board import board_name, power_and_heat, system
from tbscreen.station.finding import N_, Finding
from tbscreen.station.home import Home
from tbscreen.store.errors import StoreDamaged, StoreError
from tbscreen.store.progress import Track, untracked
from tbscreen.store.verify import problems_in
from tbscreen.sync.backlog import backlog_of
from tbscreen.sync.ledger import Ledger
from tbscreen.vision.loading import detector_for

_FIELDS_TIMED = 9
_SLOW_FIELD_MS = 1000
_STALE = timedelta(days=7)
_GB = 10**9


def full_check(
    home: Home, camera: CameraChoice | None = None, track: Track = untracked
) -> Iterator[Finding]:
    """It opens the microscope and replays every record, so it takes seconds to minutes."""
    yield software()
    yield from microscope(home, camera)
    yield from models(home)
    yield whole_store(home, track)
    yield from quick_check(home)
    yield last_sync(home)


def quick_check(home: Home) -> list[Finding]:
    return [disk(home), automatic_backup(home), date(home), *power_and_heat(), system()]


def software() -> Finding:
    figures = {
        "tbscreen": version("tbscreen"),
        "python": platform.python_version(),
        "system": platform.platform(),
        "board": board_name() or platform.machine(),
    }
    detail = "%(tbscreen)s, Python %(python)s, %(board)s"
    return Finding("software", "info", detail, figures=figures)


def microscope(home: Home, choice: CameraChoice | None) -> list[Finding]:
    try:
        profile = find_profile(home.folder)
    except TbscreenError as error:
        return [Finding("camera", "failed", error)]
    if profile is None and choice is None:
        remedy = N_("Ask a supervisor to set up the microscope.")
        return [Finding(part, "warning", N_("Not set up"), remedy) for part in ("camera", "stage")]
    profile = profile or Profile(um_per_px=Optics().um_per_px)
    choice = choice or CameraChoice(profile.camera.kind, number=profile.camera.number)
    return [_camera(choice, profile), _stage(choice, profile)]


def _camera(choice: CameraChoice, profile: Profile) -> Finding:
    alone = replace(profile, stage=StageSettings(), light=LightSettings())
    try:
        with closing(open_microscope(choice, alone)) as opened:
            opened.camera.look()
            height, width = opened.camera.frame().shape[:2]
    except TbscreenError as error:
        return Finding("camera", "failed", error)
    if choice.kind in ("sim", "replay"):
        return Finding("camera", "info", N_("Not a real camera"))
    figures = {"width": width, "height": height}
    return Finding("camera", "ok", N_("%(width)d × %(height)d pixels"), figures=figures)


def _stage(choice: CameraChoice, profile: Profile) -> Finding:
    by_hand = profile.stage.kind == "hand" and profile.light.kind == "manual"
    if by_hand or choice.kind in ("sim", "replay"):
        return Finding("stage", "info", N_("Not driven by the station"))
    try:
        with ExitStack() as opened:
            open_stage_and_light(profile, opened)
    except TbscreenError as error:
        return Finding("stage", "failed", error)
    return Finding("stage", "ok", N_("Connected"))


def models(home: Home) -> Iterator[Finding]:
    yield (smear := _model(home, "smear"))
    yield _model(home, "xray")
    if smear.state == "ok":
        yield speed(home)


def _model(home: Home, role: Role) -> Finding:
    try:
        self_test(bundle := home.open_bundle(role=role))
    except ModuleNotFoundError:
        return Finding(f"{role}-model", "info", N_("Needs the xray extra"))
    except TbscreenError as error:
        return Finding(f"{role}-model", "failed", error)
    except OSError:
        remedy = N_("Install the model again.")
        return Finding(f"{role}-model", "failed", N_("Its file cannot be read"), remedy)
    figures = {"name": bundle.name, "sha256": bundle.sha256[:12]}
    detail = N_("%(name)s %(sha256)s passed its self-test")
    return Finding(f"{role}-model", "ok", detail, figures=figures)


def speed(home: Home) -> Finding:
    """The median analysis of one simulated five-megapixel field, on one core."""
    bundle, optics = home.open_bundle(), Optics()
    if bundle.smear.stain != "auramine":
        bundle = home.open_bundle("auramine")
    detector = detector_for(bundle, optics.um_per_px)
    frame = render(Smear(seed=0, bacilli_per_mm2=30), optics).frame
    spans = []
    for _ in range(_FIELDS_TIMED):
        start = time.perf_counter()
        detector.analyse(frame)
        spans.append(1000 * (time.perf_counter() - start))
    ms = round(statistics.median(spans), 1)
    detail = N_("%(ms_per_field).1f ms with %(name)s")
    figures = {"ms_per_field": ms, "name": bundle.name}
    if ms > _SLOW_FIELD_MS:
        remedy = N_("Check the power and the heat, then restart the station.")
        return Finding("speed", "warning", detail, remedy, figures)
    return Finding("speed", "ok", detail, figures=figures)


def whole_store(home: Home, track: Track = untracked) -> Finding:
    if not home.store_path.exists():
        return Finding("store", "info", N_("None yet"))
    try:
        with home.open_store() as store:
            fault, figures = next(problems_in(store, track), None), {"records": store.head()[0]}
    except (StoreDamaged, sqlite3.DatabaseError, UnicodeDecodeError):
        fault = "unreadable"
    except TbscreenError as error:
        return Finding("store", "failed", error)
    if fault:
        recovery.suspect(home)
        return damaged_store()
    recovery.clear_suspicion(home)
    return Finding("store", "ok", N_("All %(records)d are whole"), figures=figures)


def damaged_store() -> Finding:
    remedy = N_("Restart the station. If this stays, a supervisor must restore a backup.")
    return Finding("store", "failed", N_("Damaged"), remedy)


def disk(home: Home) -> Finding:
    if not home.store_path.exists():
        nearest = next(filter(Path.exists, home.store_path.absolute().parents))
        free, needed = shutil.disk_usage(nearest).free, 0
    else:
        free, needed = space.free_bytes(home), room_needed(home)
    detail, figures = N_("%(free_gb).1f GB free"), {"free_gb": round(free / _GB, 1)}
    remedy = N_("Back up to a USB drive, and ask for a larger card.")
    # While there are old pictures to drop, the card is not short of room.
    if free < needed and not any(home.folder.glob("pictures/*")):
        full = free < space.reserve_bytes(home)
        return Finding("disk", "failed" if full else "warning", detail, remedy, figures)
    return Finding("disk", "ok", detail, figures=figures)


def automatic_backup(home: Home) -> Finding:
    for newest in space.automatic_backups(home)[:1]:
        made = datetime.fromtimestamp(newest.stat().st_mtime).astimezone()
        figures = {"time": f"{made:%Y-%m-%d %H:%M}"}
        if abs(clock.now() - made) < _STALE:
            return Finding("backup", "ok", "%(time)s", figures=figures)
        remedy = N_("Leave the station on and idle for ten minutes.")
        return Finding("backup", "warning", "%(time)s", remedy, figures)
    return Finding("backup", "info", N_("None yet"))


def date(home: Home) -> Finding:
    now = clock.now()
    figures = {"time": f"{now:%Y-%m-%d %H:%M}"}
    if home.store_path.exists():
        with suppress(StoreError), home.open_store() as store:
            if clock.is_behind(store, now):
                detail = N_("%(time)s is before the last record")
                return Finding("clock", "failed", detail, N_("Set the date."), figures)
    return Finding("clock", "ok", "%(time)s", figures=figures)


def last_sync(home: Home) -> Finding:
    if not home.store_path.exists():
        return Finding("sync", "info", N_("Not enrolled with a lab"))
    try:
        with home.open_store() as store:
            ledger = Ledger(store)
            if ledger.enrolment() is None:
                return Finding("sync", "info", N_("Not enrolled with a lab"))
            at, failure, backlog = ledger.comparison().at, ledger.failure(), backlog_of(ledger)
    except StoreError as error:
        return Finding("sync", "failed", error)
    detail = N_("%(time)s, waiting: %(waiting)d") if at else N_("Never, waiting: %(waiting)d")
    figures = {
        "time": at[:16].replace("T", " "),
        "waiting": backlog.waiting,
        "failure": failure and failure.code,
    }
    stale = not at or clock.now() - datetime.fromisoformat(at) > _STALE
    if failure or backlog.refused or (stale and backlog.waiting):
        remedy = N_("Check the connection, or carry the results to the lab on a USB drive.")
        return Finding("sync", "warning", detail, remedy, figures)
    return Finding("sync", "ok", detail, figures=figures)
