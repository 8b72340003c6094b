"""The thread that owns the microscope: live view, light, stage, and choosing frames to count."""

import math
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import StrEnum

from tbscreen.core.errors import TbscreenError
from tbscreen.core.refusal import Refusal
from tbscreen.devices.errors import DeviceError
from tbscreen.devices.microscope import Microscope, is_live
from tbscreen.devices.stage import Position, Stage
from tbscreen.station.scanning_analysis import Analysis, explained
from tbscreen.station.scanning_count import LEAST_NEW_SHARE
from tbscreen.station.scanning_sweep import autofocus, serpentine
from tbscreen.vision.detector import Frame
from tbscreen.vision.overlap import CELLS_ACROSS
from tbscreen.vision.overlap_tracking import Place, Tracker, View

UNWATCHED_S = 10.0
UNMOVED_S = 60.0
_RETRY_FRAMES = 10
_SETTLING_FRAMES = 5
_FIELDS_PER_FOCUS = 12
_FIRST_FOCUS_STEPS, _FOCUS_STEPS = 15, 6
_MOST_REFUSED = 40  # in a row, before a sweep gives up
_STAGE_TRACK = -1


class Mode(StrEnum):
    HAND = "hand"
    SWEEP = "sweep"
    PAUSED = "paused"  # the light is off
    ENDED = "ended"


@dataclass(frozen=True, slots=True)
class Sight:
    number: int  # counts frames
    preview: Frame
    view: View


class _ModeChanged(Exception):
    pass


class LiveView:
    """With no `analysis` it only shows the view. Every public method is for other threads."""

    def __init__(
        self, microscope: Microscope, um_per_px: float, analysis: Analysis | None, mode: Mode
    ) -> None:
        self.mode = mode
        self.error: TbscreenError | None = None
        self.sight: Sight | None = None
        self.out_of_smear = False
        self.has_stage = microscope.stage is not None
        self._microscope = microscope
        self._um_per_px = um_per_px
        self._analysis = analysis
        self._tracker = Tracker()
        self._camera_in_use = threading.Lock()
        self._changed = threading.Condition()
        self._doing = mode
        self._nudge = Position(0, 0, 0)  # in views across, views down and steps of focus
        self._plan: Iterator[tuple[float, float]] | None = None
        self._field_um = (0.0, 0.0)
        self._watched_at = self._moved_at = time.monotonic()
        self._thread = threading.Thread(target=self._run, name="camera", daemon=True)
        self._thread.start()

    def switch(self, mode: Mode) -> None:
        with self._changed:
            if self.mode is not Mode.ENDED:
                self.mode = mode
            self._watched_at = self._moved_at = time.monotonic()
            self._changed.notify_all()

    def nudge(self, across: float, down: float, focus: float) -> None:
        """Take over from the sweep, and move a motorised stage by this many views and steps."""
        if self.has_stage:
            with self._changed:
                x, y, z = self._nudge
                self._nudge = Position(x + across, y + down, z + focus)
            self.switch(Mode.HAND)

    def watch(self, after: int = -1, wait_s: float = 0.0) -> Sight | None:
        """The newest sight, once it is not number `after`. Unwatched, the view pauses."""
        with self._changed:
            self._watched_at = time.monotonic()
            self._changed.wait_for(lambda: self.sight and self.sight.number != after, wait_s)
            return self.sight

    def whole_frame(self) -> Frame:
        """The newest sight at full size."""
        with self._camera_in_use:
            return self._microscope.camera.frame()

    def close(self) -> None:
        self.switch(Mode.ENDED)
        self._thread.join()

    def _run(self) -> None:
        light = self._microscope.light
        try:
            while (mode := self.mode) is not Mode.ENDED:
                self._doing = mode
                light.switch(mode is not Mode.PAUSED)
                with suppress(_ModeChanged):
                    self._do(mode)
        except Exception as error:
            self.error = explained(error)
        with suppress(DeviceError):
            light.switch(False)
        self.switch(Mode.ENDED)

    def _do(self, mode: Mode) -> None:
        if mode is Mode.PAUSED:
            with self._changed:
                self._changed.wait_for(lambda: self.mode is not Mode.PAUSED)
            self._tracker.forget()
            return
        self.out_of_smear = False
        if mode is Mode.SWEEP and self._microscope.stage and self._analysis:
            self._sweep(self._microscope.stage, self._analysis)
        else:
            self._follow_hand()

    def _look(self, *, fresh: bool = False) -> View:
        analysis = self._analysis
        if analysis and (analysis.error or analysis.progress.complete):
            self.switch(Mode.ENDED)
        now = time.monotonic()
        if now - self._watched_at > UNWATCHED_S or now - self._moved_at > UNMOVED_S:
            self.switch(Mode.PAUSED)
        if self.mode is not self._doing:
            raise _ModeChanged
        with self._camera_in_use:
            preview = self._microscope.camera.look(fresh=fresh)
        view = self._tracker.follow(preview)
        if not view.quiet:
            self._moved_at = now
        if stage := self._microscope.stage:
            view = replace(view, place=self._place_of(stage.position))
        with self._changed:
            self.sight = Sight(self.sight.number + 1 if self.sight else 0, preview, view)
            self._changed.notify_all()
        return view

    def _place_of(self, position: Position) -> Place:
        if not self._field_um[0]:
            height, width = self.whole_frame().shape[:2]
            self._field_um = width * self._um_per_px, height * self._um_per_px
        cells_per_um = CELLS_ACROSS / self._field_um[0]
        return Place(_STAGE_TRACK, position.x * cells_per_um, position.y * cells_per_um)

    def _follow_hand(self) -> None:
        """Offer each pause once, and a refused one again now and then while it is focused."""
        analysis, offered, frames = self._analysis, None, 0
        # Nobody is watching a recording for its pace, so it waits rather than skip a picture.
        patient = not is_live(self._microscope.camera.description)
        # What lies in view at first may be the last patient's slide, so it waits for a move.
        has_moved = patient
        self._look(fresh=True)
        while True:
            self._obey_nudge()
            view = self._look()
            frames += 1
            if not view.quiet:
                offered, has_moved = None, True
            if analysis is None or not (view.quiet and has_moved):
                continue
            while patient and not analysis.has_room:
                time.sleep(0.005)
            if offered is None or _is_worth_another(offered, view):
                retry = False
            elif frames >= _RETRY_FRAMES and analysis.idle and analysis.progress.may_improve:
                retry = True
            else:
                continue
            if analysis.has_room:
                analysis.offer(self.whole_frame(), view, retry=retry)
                offered, frames = view, 0

    def _obey_nudge(self) -> None:
        with self._changed:
            nudge, self._nudge = self._nudge, Position(0, 0, 0)
        if (stage := self._microscope.stage) and any(nudge):
            self._plan = None
            units = (*self._field_um, stage.settings.focus_step_um)
            axes = zip(stage.position, nudge, units, strict=True)
            target = Position(*(now + count * unit for now, count, unit in axes))
            stage.move_to(stage.nearest(target), self._look)
            self._look(fresh=True)

    def _sweep(self, stage: Stage, analysis: Analysis) -> None:
        self._look(fresh=True)
        self._plan = self._plan or serpentine(
            stage.nearest(stage.position), self._field_um, stage.settings
        )
        for number, (x, y) in enumerate(self._plan):
            self._moved_at = time.monotonic()
            stage.move_to(stage.nearest(Position(x, y, stage.position.z)), self._look)
            view, progress = self._settled(), analysis.progress
            if (
                number % _FIELDS_PER_FOCUS == 0
                or progress.refusal in (Refusal.BLURRED, Refusal.EMPTY)
                or view.sharpness < (progress.least_sharpness or 0)
            ):
                self._focus(stage, _FOCUS_STEPS if number else _FIRST_FOCUS_STEPS)
                view = self._settled()
            while not analysis.has_room:
                view = self._look()
            analysis.offer(self.whole_frame(), view)
            if min(number, progress.refused_in_a_row) >= _MOST_REFUSED:
                break
        self._plan, self.out_of_smear = None, True
        self.switch(Mode.PAUSED)

    def _settled(self) -> View:
        view = self._look(fresh=True)
        for _ in range(_SETTLING_FRAMES):
            if view.quiet:
                break
            view = self._look()
        return view

    def _focus(self, stage: Stage, reach: int) -> None:
        here, settings = stage.position, stage.settings

        def go(z: float) -> None:
            stage.move_to(stage.nearest(here._replace(z=z)), self._look)

        def sharpness_at(z: float) -> float:
            go(z)
            return self._look(fresh=True).detail

        limits = settings.lowest_um[2], settings.highest_um[2]
        go(autofocus(sharpness_at, here.z, settings.focus_step_um, limits, reach))


def _is_worth_another(offered: View, view: View) -> bool:
    """Whether a view that never visibly moved has crept on, or come into focus."""
    if not (view.still and offered.still and view.place.track == offered.place.track):
        return view.still
    crept = math.hypot(view.place.x - offered.place.x, view.place.y - offered.place.y)
    return crept > 2 * LEAST_NEW_SHARE * CELLS_ACROSS
