import errno
import shutil
import time
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np
import pytest

from tbscreen.cli.main import main
from tbscreen.core import grading
from tbscreen.core.clinic_records import ScanExtended
from tbscreen.core.scan_records import ScanStarted
from tbscreen.core.sequential import MADRID_CALIBRATION, Decision
from tbscreen.devices import microscope
from tbscreen.devices.errors import CameraError, RecordingEnded
from tbscreen.devices.profile import PROFILE_FILE
from tbscreen.devices.simulated import SimulatedMicroscope
from tbscreen.reports.standing import smears_of
from tbscreen.simulate.optics import Optics
from tbscreen.simulate.render import render
from tbscreen.simulate.smear import Smear
from tbscreen.station import scanning_count, scanning_view
from tbscreen.station.entry import Refused
from tbscreen.station.pictures import picture_path
from tbscreen.station.scanning import Scanner
from tbscreen.station.scanning_count import views_folder
from tbscreen.station.scanning_view import Mode
from tbscreen.station.screening import CannotResume
from tbscreen.station.site import Site, write_site
from tbscreen.store import scans
from tbscreen.store.verify import problems_in
from tests.support import json_lines, refusal

SPECIMEN = "2027-0001-1"
FIELD_MM2 = 0.324 * 0.243


@pytest.fixture
def scanner(home, monkeypatch):
    monkeypatch.setattr(microscope, "Optics", lambda um_per_px: Optics(1296, 972, um_per_px))
    with closing(Scanner(home, "sim")) as scanner:
        yield scanner


@pytest.fixture
def lamp(monkeypatch):
    switched = []
    switch = SimulatedMicroscope.switch
    monkeypatch.setattr(
        SimulatedMicroscope, "switch", lambda self, on: (switch(self, on), switched.append(on))
    )
    return switched


def watch_until(live, done, watching=True):
    deadline = time.monotonic() + 60
    while not done():
        assert time.monotonic() < deadline, live.error
        if watching:
            live.view.watch()
        time.sleep(0.01)


def fields(live):
    return live.analysis.progress.evidence.fields


def ended(live):
    watch_until(live, lambda: live.view.mode is Mode.ENDED)
    return live


def replaying(home, folder, frames):
    folder.mkdir()
    for number, frame in enumerate(frames):
        cv2.imwrite(str(folder / f"{number}.png"), frame)
    return closing(Scanner(home, f"replay:{folder}"))


def test_a_positive_slide_is_marked_as_simulated_and_keeps_its_candidates_fields(scanner, home):
    live = scanner.start(SPECIMEN, "T", positive=True)
    watch_until(live, lambda: live.analysis.progress.evidence.bacilli >= 3 and fields(live) >= 8)
    scan = scanner.finish(live.name)
    assert not microscope.is_live(scan.started.camera)
    assert scan.result.evidence.area_mm2 == pytest.approx(fields(live) * FIELD_MM2, rel=0.02)
    with home.open_store() as store:
        for field in scans.fields_of(store, scan.name):
            assert picture_path(home, scan.name, field.number).exists() == bool(field.candidates)
    assert scanner.finish(live.name) == scan


def test_a_sweep_finds_focus_by_itself(scanner, monkeypatch):
    monkeypatch.setattr(SimulatedMicroscope, "focus_at", staticmethod(lambda x, y: 9 + x / 1000))
    live = scanner.start(SPECIMEN, "T")
    watch_until(live, lambda: fields(live) >= 8)
    assert sum(scanner.finish(live.name).result.refused.values()) <= 3


def test_a_stalled_camera_ends_the_scan_which_resumes_and_counts_nothing_twice(
    scanner, monkeypatch, lamp
):
    look = SimulatedMicroscope.look

    def look_only_so_far(x_um):
        def stalling(self, **how):
            if self.position().x > x_um:
                raise CameraError("The camera does not answer.")
            return look(self, **how)

        monkeypatch.setattr(SimulatedMicroscope, "look", stalling)

    look_only_so_far(3.2 * 324)
    first = ended(scanner.start(SPECIMEN, "T"))
    assert isinstance(first.error, CameraError)
    assert lamp[-1] is False
    look_only_so_far(5.3 * 324)
    resumed = ended(scanner.resume(first.name))
    result = scanner.finish(resumed.name).result
    assert 2 <= fields(first) < result.evidence.fields <= 6, "only six places were ever in view"
    assert result.evidence.area_mm2 <= 6 * FIELD_MM2
    assert result.decision is Decision.INCONCLUSIVE


def test_a_stage_that_turns_without_moving_the_slide_counts_one_field(scanner, monkeypatch):
    draw = SimulatedMicroscope._draw
    monkeypatch.setattr(SimulatedMicroscope, "_draw", lambda self, at: draw(self, at._replace(x=0)))
    monkeypatch.setattr(scanning_view, "_MOST_REFUSED", 5)
    live = scanner.start(SPECIMEN, "T")
    watch_until(live, lambda: live.view.out_of_smear)
    assert scanner.finish(live.name).result.evidence.fields == 1


def test_a_scan_whose_counted_places_are_lost_does_not_resume(scanner, home):
    live = scanner.start(SPECIMEN, "T")
    watch_until(live, lambda: fields(live))
    scanner.leave()
    shutil.rmtree(views_folder(home, live.name))
    with pytest.raises(CannotResume, match="no longer known"):
        scanner.resume(live.name)
    finished = scanner.finish(live.name)
    with pytest.raises(CannotResume, match="no longer known"):
        scanner.resume(live.name, ScanExtended(SPECIMEN, live.name, "T", 10**6))
    with home.open_store() as store:
        assert scans.scan_named(store, live.name) == finished


def test_an_extended_scan_reads_past_the_machines_decision_and_survives_a_restart(
    scanner, home, monkeypatch
):
    short = grading.Scale("who-fm-200x", 78_500, 600_000, 1, 2, 25, 250, (1, 1, 1))
    monkeypatch.setitem(grading.SCALES, short.name, short)
    monkeypatch.setattr("tbscreen.station.scanning._SIMULATED_BACILLI_PER_MM2", 200)
    first = scanner.finish(ended(scanner.start(SPECIMEN, "T", positive=True)).name)
    assert first.result.evidence.area_um2 < 400_000
    scanner.resume(first.name, ScanExtended(SPECIMEN, first.name, "T", short.length_um2))
    scanner.close()
    with home.open_store() as store:
        assert not scans.scan_named(store, first.name).finished
        before = scans.candidates_of(store, first.name)
        whole = scanner.finish(ended(scanner.resume(first.name)).name)
        assert whole.finished
        assert 0.6 <= whole.result.evidence.area_mm2 < 0.6 + FIELD_MM2
        assert scans.candidates_of(store, first.name)[: len(before)] == before
        assert list(problems_in(store)) == []
        (smear,) = smears_of(store.records())
        assert [scan.area_um2 for scan in smear.scans] == [whole.result.evidence.area_um2]
    assert not views_folder(home, first.name).exists()


def test_simulated_frames_cannot_join_a_scan_from_another_camera(scanner, home, tmp_path):
    with replaying(home, tmp_path / "film", [np.zeros((480, 640), np.uint8)]) as other:
        name = other.start(SPECIMEN, "T").name
    with pytest.raises(CannotResume, match="camera"):
        scanner.resume(name)


def test_the_light_is_off_when_paused_and_after_leaving(scanner, lamp):
    live = scanner.start(SPECIMEN, "T")
    watch_until(live, lambda: lamp == [True])
    live.view.switch(Mode.PAUSED)
    watch_until(live, lambda: lamp == [True, False])
    assert scanner.resume(live.name) is live
    watch_until(live, lambda: lamp == [True, False, True])
    scanner.leave()
    assert lamp[-1] is False


@pytest.mark.parametrize("limit", ["UNWATCHED_S", "UNMOVED_S"])
def test_the_light_goes_off_when_nobody_watches_or_nothing_moves(scanner, lamp, monkeypatch, limit):
    monkeypatch.setattr(scanning_view, limit, 0.3)
    live = scanner.start(SPECIMEN, "T")
    live.view.switch(Mode.HAND)
    watch_until(live, lambda: lamp[-1:] == [False], watching=limit == "UNMOVED_S")
    assert live.view.mode is Mode.PAUSED


def test_a_full_disk_stops_the_scan_with_a_message_and_counts_nothing_unguarded(
    scanner, monkeypatch
):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(scanning_count, "write_durably", full)
    live = ended(scanner.start(SPECIMEN, "T"))
    assert "No space left on device" in str(live.error)
    assert scanner.finish(live.name).result.evidence.fields == 0


def test_black_frames_add_no_area_and_never_give_a_negative(home, tmp_path):
    with replaying(home, tmp_path / "film", np.zeros((3, 972, 1296), np.uint8)) as scanner:
        result = scanner.finish(ended(scanner.start(SPECIMEN, "T")).name).result
    assert (result.decision, result.evidence.area_um2) == (Decision.INCONCLUSIVE, 0)
    assert set(result.refused) == {"dark"}


def test_a_recording_counts_each_place_once(home, tmp_path):
    places = [0, 200, 200, 3000, 0]
    frames = [render(Smear(2), Optics(1296, 972), x, shot=n).frame for n, x in enumerate(places)]
    with replaying(home, tmp_path / "film", frames) as scanner:
        live = ended(scanner.start(SPECIMEN, "T"))
        evidence = scanner.finish(live.name).result.evidence
    assert isinstance(live.error, RecordingEnded)
    assert evidence.area_mm2 == pytest.approx((2 + 200 / 324) * FIELD_MM2, rel=0.03)


def test_a_real_camera_does_not_scan_until_its_pixel_size_is_known(home):
    with pytest.raises(Refused, match="pixel size is not known"):
        Scanner(home, "pi").start(SPECIMEN, "T")


def test_one_cameras_pixel_size_is_not_used_for_another(home, monkeypatch):
    write_site(home, Site())
    (home.folder / PROFILE_FILE).write_text("um_per_px = 0.25\n[camera]\nkind = 'pi'")
    stand_in = microscope.Microscope(SimulatedMicroscope(Smear(1), Optics(1296, 972)))
    monkeypatch.setattr("tbscreen.station.scanning.open_microscope", lambda *_: stand_in)
    with closing(Scanner(home, "usb")) as scanner, pytest.raises(Refused, match="another camera"):
        scanner.start(SPECIMEN, "T")


def test_a_recording_of_unknown_pixel_size_is_never_negative_here_or_once_copied_out(
    home, tmp_path, monkeypatch
):
    short = grading.Scale("who-fm-200x", 78_500, 100_000, 5, 50, 25, 250, (1, 1, 1))
    monkeypatch.setitem(grading.SCALES, short.name, short)
    # So short a length is too little evidence for the built-in rule.
    monkeypatch.setattr(
        "tbscreen.station.screening.ScanStarted",
        lambda **given: ScanStarted(**given | {"calibration": MADRID_CALIBRATION}),
    )
    write_site(home, Site(keep_fields=True))
    frames = [render(Smear(2), Optics(1296, 972), 900 * n, shot=n).frame for n in range(3)]
    with replaying(home, tmp_path / "film", frames) as scanner:
        guessed = scanner.finish(ended(scanner.start(SPECIMEN, "T")).name).result
        (copied,) = json_lines(main, "fields", tmp_path / "slides", "--data", home.folder)
        (tmp_path / "film" / PROFILE_FILE).write_text("um_per_px = 0.25")
        stated = scanner.finish(ended(scanner.start(SPECIMEN, "T")).name).result
    assert (guessed.decision, stated.decision) == (Decision.INCONCLUSIVE, Decision.NEGATIVE)
    assert {path.suffix for path in Path(copied["folder"]).iterdir()} == {".png"}


def test_the_view_that_a_hand_scan_begins_on_is_not_counted(home, monkeypatch):
    write_site(home, Site())
    (home.folder / PROFILE_FILE).write_text("um_per_px = 0.25")
    monkeypatch.setattr(SimulatedMicroscope, "description", "pi")
    camera = SimulatedMicroscope(Smear(1), Optics(1296, 972))
    by_hand = microscope.Microscope(camera, light=camera)
    monkeypatch.setattr("tbscreen.station.scanning.open_microscope", lambda *_: by_hand)
    with closing(Scanner(home, "pi")) as scanner:
        live = scanner.start(SPECIMEN, "T")
        watch_until(live, lambda: live.view.sight and live.view.sight.number > 8)
        assert (live.analysis.idle, fields(live)) == (True, 0)
        camera.start_move(camera.position()._replace(x=400))
        watch_until(live, lambda: fields(live))


def test_kept_fields_come_out_as_a_slide_that_the_workstation_reads(scanner, home, tmp_path):
    copy = ("fields", tmp_path / "slides", "--data", home.folder)
    write_site(home, Site(keep_fields=True))
    assert "no station" in refusal(main, *copy)
    home.open_store().close()
    assert "Keep every field" in refusal(main, *copy)
    live = scanner.start(SPECIMEN, "technician", positive=True)
    watch_until(live, lambda: fields(live) >= 3)
    evidence = scanner.finish(live.name).result.evidence
    (slide,) = json_lines(main, *copy)
    found = json_lines(main, "detect", slide["folder"])
    assert len(found) == evidence.fields
    assert [field["area_mm2"] for field in found] == pytest.approx([FIELD_MM2] * len(found), 0.05)
