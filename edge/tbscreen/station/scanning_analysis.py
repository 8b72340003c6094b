"""The thread that analyses a live scan's frames while the camera goes on to the next."""

import logging
import queue
import statistics
import threading
from collections import deque
from dataclasses import dataclass, replace

from tbscreen.core.errors import TbscreenError
from tbscreen.core.refusal import Refusal
from tbscreen.core.scan_records import Candidate
from tbscreen.core.sequential import Evidence
from tbscreen.station.entry import Refused
from tbscreen.station.scanning_count import Counter
from tbscreen.vision.detector import Frame
from tbscreen.vision.overlap_tracking import Place, View

_WAITING_FRAMES = 2
_SHARP_SHARE = 0.75  # of the usual sharpness of counted fields


@dataclass(frozen=True, slots=True)
class Progress:
    """Replaced whole after each frame, so that other threads read it without a lock."""

    evidence: Evidence
    latest: tuple[Candidate, ...]
    complete: bool
    corners: tuple[Place, ...] = ()  # of the counted views
    refusal: Refusal | None = None  # of the last frame
    refused_in_a_row: int = 0
    taken: int = 0  # views that the technician may move on from
    lost: int = 0  # of those, the ones that were then refused
    least_sharpness: float | None = None  # below this a view is probably out of focus

    @property
    def may_improve(self) -> bool:
        """Whether the last frame's place is worth another try."""
        return self.refusal not in (None, Refusal.REPEATED)


class Analysis:
    def __init__(self, counter: Counter) -> None:
        self.progress = Progress(counter.screening.evidence, counter.latest, counter.complete)
        self.error: TbscreenError | None = None
        self._counter = counter
        self._sharpness: deque[float] = deque(maxlen=9)
        self._waiting: queue.Queue[tuple[Frame, View, bool] | None] = queue.Queue()
        self._thread = threading.Thread(target=self._run, name="analysis", daemon=True)
        self._thread.start()

    @property
    def has_room(self) -> bool:
        return self._waiting.qsize() < _WAITING_FRAMES

    @property
    def idle(self) -> bool:
        return not self._waiting.unfinished_tasks

    def offer(self, frame: Frame, view: View, *, retry: bool = False) -> None:
        self._waiting.put((frame, view, retry))

    def close(self) -> None:
        """Return once every frame offered has been dealt with."""
        self._waiting.put(None)
        self._thread.join()

    def _run(self) -> None:
        while (offered := self._waiting.get()) is not None:
            try:
                if not (self.error or self.progress.complete):
                    self._add(*offered)
            except Exception as error:
                self.error = explained(error)
            del offered  # or the frame would stay in memory through a pause
            self._waiting.task_done()

    def _add(self, frame: Frame, view: View, retry: bool) -> None:
        before = self.progress

        def let_move_on() -> None:
            least = before.least_sharpness
            if not retry and least is not None and view.sharpness >= least:
                self.progress = replace(before, taken=before.taken + 1, refusal=None)

        counter = self._counter
        refusal = counter.add(frame, view, retry=retry, when_new=let_move_on)
        promised = self.progress.taken > before.taken
        if refusal is None:
            self._sharpness.append(view.sharpness)
        usual = statistics.median(self._sharpness) if self._sharpness else None
        self.progress = Progress(
            evidence=counter.screening.evidence,
            latest=counter.latest,
            complete=counter.complete,
            corners=tuple(counter.coverage.corners()),
            refusal=refusal,
            refused_in_a_row=before.refused_in_a_row + 1 if refusal else 0,
            taken=before.taken + (promised or refusal is None),
            lost=before.lost + (promised and refusal is not None),
            least_sharpness=None if usual is None else _SHARP_SHARE * usual,
        )


def explained(error: Exception) -> TbscreenError:
    """A thread has nobody to raise to, so whatever stops it is kept for the screen."""
    if isinstance(error, TbscreenError):
        return error
    logging.getLogger(__name__).error("Scanning stopped", exc_info=error)
    return Refused(
        "Scanning stopped (%(cause)s). What was counted is safe. "
        "Check the free space and try again.",
        cause=getattr(error, "strerror", None) or type(error).__name__,
    )
