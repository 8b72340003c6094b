"""Counting a live scan's frames, each part of the slide once."""

import io
import shutil
import zipfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from tbscreen.core.durable import sync_folder, write_durably
from tbscreen.core.refusal import Refusal
from tbscreen.core.scan_records import Candidate, Field
from tbscreen.station.home import Home
from tbscreen.station.pictures import keep_field, keep_picture
from tbscreen.station.screening import CannotResume, Screening
from tbscreen.station.site import read_site
from tbscreen.station.space import require_room
from tbscreen.store import scans
from tbscreen.store.database import Store
from tbscreen.vision.detector import Detector, Frame
from tbscreen.vision.overlap_coverage import Coverage, part_of
from tbscreen.vision.overlap_specks import specks_of
from tbscreen.vision.overlap_tracking import View

LEAST_NEW_SHARE = 0.04
_MOSTLY_NEW = 0.6
_RESUMABLE_SCANS = 50
_SOURCE = "camera"


class Counter:
    """Adds to a Screening only what its Coverage has not seen. Use it from one thread."""

    def __init__(self, home: Home, store: Store, screening: Screening, detector: Detector) -> None:
        self.scan = scans.scan_named(store, screening.scan)  # as it was before these frames
        self.screening = screening
        self.coverage = Coverage()
        self.latest: tuple[Candidate, ...] = ()
        self._home = home
        self._detector = detector
        self._keeps_fields = read_site(home).keep_fields
        self._views = views_folder(home, screening.scan)
        for field in scans.fields_of(store, screening.scan):
            if field.reason is None:
                self._restore(field)
        self._make_views_folder()

    @property
    def complete(self) -> bool:
        return self.scan.is_complete(self.screening.evidence)

    def add(
        self, frame: Frame, view: View, *, retry: bool = False, when_new: Callable[[], None]
    ) -> Refusal | None:
        """Count the frame's new part, or say why not. A refused `retry` is not stored again.

        `when_new` is called before the slow analysis, if the view is of a new place.
        """
        require_room(self._home)
        unseen, specks = None, specks_of(frame)
        if view.still:
            unseen = self.coverage.unseen(view, specks)
            if self.coverage.share(unseen) < LEAST_NEW_SHARE:
                return Refusal.REPEATED
            when_new()
        analysis = self._detector.analyse(frame)
        if analysis.reason is not None or unseen is None:
            # A view with no texture could not be recognised again, so it must not count.
            return self._refuse(analysis.reason or Refusal.EMPTY, analysis.focus, retry)
        # The detector's own fingerprint is a second, independent guard.
        if not self.screening.is_new(analysis) and self.coverage.share(unseen) > _MOSTLY_NEW:
            return self._refuse(Refusal.REPEATED, analysis.focus, retry)
        part, cells = part_of(analysis, unseen, frame.shape)
        if not cells.any():
            return Refusal.REPEATED
        # Written first, so that no stored field lacks the view that guards it after a restart.
        content = io.BytesIO()
        np.savez(content, texture=view.texture, specks=specks, cells=cells)
        write_durably(self._views / f"{self.screening.frames + 1}.npz", content.getvalue())
        credited = replace(part, area_mm2=part.area_mm2 * self.coverage.count(view, specks, cells))
        field = self.screening.add_analysis(frame, credited, _SOURCE)
        self._note(field)
        if field.candidates:
            keep_picture(self._home, self.screening.scan, field.number, frame)
        if self._keeps_fields:
            keep_field(self._home, self.screening.scan, field.number, frame)
        return None

    def _refuse(self, reason: Refusal, focus: float, retry: bool) -> Refusal:
        if not retry:
            self.screening.add_refusal(reason, _SOURCE, focus)
        return reason

    def _note(self, field: Field) -> None:
        self.latest = (*field.candidates, *self.latest)[:4]

    def _restore(self, field: Field) -> None:
        try:
            with np.load(self._views / f"{field.number}.npz") as kept:
                self.coverage.restore(kept["texture"], kept["specks"], kept["cells"])
        except (OSError, ValueError, EOFError, zipfile.BadZipFile):
            raise CannotResume(
                "The places that this scan has counted are no longer known. Start a new one."
            ) from None
        self._note(field)

    def _make_views_folder(self) -> None:
        self._views.parent.mkdir(mode=0o700, exist_ok=True)
        others = (folder for folder in self._views.parent.iterdir() if folder != self._views)
        for abandoned in sorted(others, key=lambda path: -path.stat().st_mtime)[_RESUMABLE_SCANS:]:
            shutil.rmtree(abandoned, ignore_errors=True)
        self._views.mkdir(exist_ok=True)
        sync_folder(self._views.parent)


def views_folder(home: Home, scan: str) -> Path:
    """What a scan that may go on needs to recognise the places that it has counted."""
    return home.folder / "unfinished-scans" / scan
