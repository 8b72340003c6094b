"""Scanning a slide at the microscope: one scan at a time, safe to call from any thread."""

import shutil
import threading
import zlib
from contextlib import ExitStack, closing
from dataclasses import dataclass

from tbscreen.core.clinic_records import ScanExtended
from tbscreen.core.errors import TbscreenError
from tbscreen.devices.microscope import CameraChoice, Microscope, open_microscope
from tbscreen.devices.profile import Profile, find_profile
from tbscreen.devices.replay import ReplayCamera
from tbscreen.devices.simulated import POSITIVE_SLIDE, SimulatedMicroscope
from tbscreen.devices.stage import Position
from tbscreen.simulate.micrometer import Micrometer
from tbscreen.simulate.optics import Optics
from tbscreen.simulate.smear import Smear
from tbscreen.station.entry import Refused
from tbscreen.station.home import Home
from tbscreen.station.scanning_analysis import Analysis
from tbscreen.station.scanning_count import Counter, views_folder
from tbscreen.station.scanning_view import LiveView, Mode
from tbscreen.station.screening import CannotResume, Screening
from tbscreen.station.space import require_room
from tbscreen.store import scans
from tbscreen.vision.detector import Detector
from tbscreen.vision.loading import detector_for

_SIMULATED_BACILLI_PER_MM2 = 12


@dataclass(frozen=True, slots=True)
class LiveScan:
    stored: scans.Scan  # as it was when the microscope started
    view: LiveView
    analysis: Analysis

    @property
    def name(self) -> str:
        return self.stored.name

    @property
    def error(self) -> TbscreenError | None:
        return self.analysis.error or self.view.error


class Scanner:
    """Opens the microscope when first needed, so that a station starts with its camera down."""

    def __init__(self, home: Home, camera: str | None = None) -> None:
        """`camera` is as given to --camera; None leaves it to the microscope profile."""
        self.choice = None if camera is None else CameraChoice.parse(camera)
        self.scan: LiveScan | None = None
        self.view: LiveView | None = None  # the scan's, or the set-up page's
        self._fault: TbscreenError | None = None
        self._home = home
        self._lock = threading.RLock()
        self._running = ExitStack()
        self._opened: tuple[Profile, Microscope] | None = None
        self._detector: Detector | None = None

    @property
    def simulated(self) -> bool:
        return self.choice is not None and self.choice.kind == "sim"

    @property
    def live(self) -> bool:
        """Whether frames come from a real camera."""
        return self.choice is None or self.choice.kind in ("pi", "usb")

    @property
    def fault(self) -> TbscreenError | None:
        """Why the microscope last failed, until it next opens."""
        view = self.view
        return view.error if view and view.error else self._fault

    def profile(self) -> Profile | None:
        if self.simulated:
            return Profile(um_per_px=Optics().um_per_px)
        if self.choice is not None and self.choice.kind == "replay":
            return find_profile(self.choice.folder, self._home.folder)
        return find_profile(self._home.folder)

    def start(self, specimen: str, operator: str, *, positive: bool = False) -> LiveScan:
        """`positive` chooses the slide, if the microscope is simulated."""
        with self._lock, ExitStack() as running:
            store = running.enter_context(closing(self._home.open_store()))
            microscope, detector = self._prepare(specimen, positive)
            camera = microscope.camera.description
            screening = Screening.start(
                store,
                detector,
                specimen,
                operator,
                camera,
                pixel_size_guessed=self.profile() is None,
            )
            return self._run(microscope, Counter(self._home, store, screening, detector), running)

    def resume(self, scan: str, extension: ScanExtended | None = None) -> LiveScan:
        """Go on after a pause, a fault or a restart, or, with `extension`, after finishing.

        Raises CannotResume if that is unsafe.
        """
        with self._lock, ExitStack() as running:
            live = self.scan
            if live and live.name == scan and not live.error and live.view.mode is not Mode.ENDED:
                live.view.switch(self._first_mode)
                return live
            store = running.enter_context(closing(self._home.open_store()))
            started = scans.scan_named(store, scan).started
            microscope, detector = self._prepare(started.specimen, started.camera == POSITIVE_SLIDE)
            if microscope.camera.description != started.camera:
                raise CannotResume(
                    "The camera or its settings have changed since this scan began. "
                    "Start a new one."
                )
            # A scan that cannot go on stays finished.
            with store.transaction():
                if extension and scans.scan_named(store, scan).finished:
                    store.append(extension.specimen, extension)
                screening = Screening.resume(store, detector, scan)
                counter = Counter(self._home, store, screening, detector)
            return self._run(microscope, counter, running)

    def finish(self, scan: str) -> scans.Scan:
        """Seal the scan with whatever it holds. This needs no working microscope."""
        with self._lock:
            if self.scan and self.scan.name == scan:
                self.leave()
            with self._home.open_store() as store:
                detector = self._detector or detector_for(self._home.open_bundle())
                finished = Screening(store, detector, scans.scan_named(store, scan)).finish()
            if finished.result.evidence.area_um2 >= finished.started.rule.scale.length_um2:
                shutil.rmtree(views_folder(self._home, finished.name), ignore_errors=True)
            return finished

    def show(self, profile: Profile) -> LiveView:
        """A live view that counts nothing, for trying out a profile."""
        with self._lock:
            self.leave()
            microscope = self._open(profile, Micrometer())
            self.view = LiveView(microscope, profile.um_per_px, None, Mode.HAND)
            self._running.callback(self.view.close)
            return self.view

    def leave(self) -> None:
        """Stop, with the light off. An unfinished scan can be resumed."""
        with self._lock:
            self._running.close()
            self._fault = self.fault
            if self._fault:
                self._close_microscope()
            self.scan = self.view = None

    def close(self) -> None:
        with self._lock:
            self.leave()
            self._close_microscope()

    @property
    def _first_mode(self) -> Mode:
        """A real stage waits for the technician to find the smear and ask for a sweep."""
        return Mode.SWEEP if self.simulated else Mode.HAND

    def _prepare(self, specimen: str, positive: bool) -> tuple[Microscope, Detector]:
        self.leave()
        require_room(self._home)
        profile = self.profile()
        if profile is None and self.live:
            raise Refused("The pixel size is not known. Ask a supervisor to set up the microscope.")
        bundle = self._home.open_bundle()
        if self.simulated and bundle.smear.stain != "auramine":
            bundle = self._home.open_bundle("auramine")
        profile = profile or Profile(um_per_px=bundle.smear.um_per_px)
        detector, wanted = self._detector, (bundle.sha256, profile.um_per_px)
        if detector is None or (detector.bundle.sha256, detector.um_per_px) != wanted:
            detector = self._detector = detector_for(bundle, profile.um_per_px)
        # Without the year, a practice specimen's slide is the same whenever it is made.
        seed = zlib.crc32(specimen.partition("-")[2].encode(errors="replace"))
        microscope = self._open(profile, Smear(seed, _SIMULATED_BACILLI_PER_MM2 * positive))
        if self.live and self.choice and self.choice.kind != profile.camera.kind:
            raise Refused(
                "The pixel size is for another camera. Ask a supervisor to set up the microscope."
            )
        return microscope, detector

    def _open(self, profile: Profile, slide: Smear | Micrometer) -> Microscope:
        if self._opened is None or self._opened[0] != profile:
            self._close_microscope()
            choice = self.choice or CameraChoice(profile.camera.kind, number=profile.camera.number)
            try:
                self._opened, self._fault = (profile, open_microscope(choice, profile)), None
            except TbscreenError as error:
                self._fault = error
                raise
        microscope = self._opened[1]
        if isinstance(microscope.camera, ReplayCamera):
            microscope.camera.rewind()
        if isinstance(microscope.camera, SimulatedMicroscope) and microscope.stage:
            microscope.camera.slide = slide
            microscope.stage.position = Position(0, 0, 0)
            microscope.camera.place(microscope.stage.position)
        return microscope

    def _run(self, microscope: Microscope, counter: Counter, running: ExitStack) -> LiveScan:
        screening = counter.screening
        analysis = running.enter_context(closing(Analysis(counter)))
        view = LiveView(microscope, screening.started.pm_per_px / 1e6, analysis, self._first_mode)
        self.view = running.enter_context(closing(view))
        self.scan = LiveScan(counter.scan, view, analysis)
        self._running = running.pop_all()
        return self.scan

    def _close_microscope(self) -> None:
        if self._opened is not None:
            self._opened[1].close()
            self._opened = None
