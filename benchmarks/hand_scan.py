"""A simulated technician's hand, and the truth about what it showed the camera."""

from contextlib import closing
from dataclasses import replace

import numpy as np

from tbscreen.core.records import digest
from tbscreen.devices.errors import RecordingEnded
from tbscreen.devices.microscope import Microscope
from tbscreen.devices.simulated import SimulatedMicroscope
from tbscreen.devices.stage import Position
from tbscreen.simulate.render import render
from tbscreen.station.scanning_analysis import Analysis
from tbscreen.station.scanning_count import Counter
from tbscreen.station.scanning_view import LiveView, Mode
from tbscreen.station.screening import Screening
from tbscreen.vision.detector import Detection


def wandering(seed, optics, rows, columns, strides=(0.6, 0.95)):
    """Stops along uneven rows. One step in five is followed by a look back."""
    rng = np.random.default_rng(seed)
    width, height = optics.field_um
    stops, x, y = [], 0.0, 0.0
    for row in range(rows):
        for column in range(columns):
            x += (-1) ** row * width * rng.uniform(*strides) * (column > 0)
            stops.append((x, y + rng.normal(0, 0.01 * height)))
            if len(stops) > 2 and rng.random() < 0.2:
                back = stops[-rng.integers(2, 4)]
                stops.append(tuple(back + rng.normal(0, 0.05 * height, 2)))
        y += height * rng.uniform(*strides)
    return stops


class Hand(SimulatedMicroscope):
    """Goes from stop to stop at speeds that smear the picture, and lingers at some."""

    def __init__(self, smear, optics, stops, seed=0, paced=False):
        super().__init__(smear, optics)
        self.paced, self.lit = paced, True
        self.stops = stops
        self.places = {}
        self._left = iter(stops)
        self._rng = np.random.default_rng(seed)
        self._resting = 0
        self.place(Position(*stops[0], self.focus_at(*stops[0])))

    def look(self, *, fresh=False):
        if self.position() == self._target:
            self._resting -= 1
        if self._resting < 0:
            stop = next(self._left, None)
            if stop is None:
                raise RecordingEnded("The hand has finished.")
            self.um_per_s = self._rng.choice([1.5, 3, 5, 8]) * self.optics.field_um[0]
            self._resting = self._rng.choice([4, 4, 4, 12])
            self.start_move(Position(*stop, self.focus_at(*stop) + self._rng.normal(0, 0.5)))
        return super().look()

    def frame(self):
        frame = super().frame()
        self.places[digest(frame[:4].tobytes())] = self.position()
        return frame


class AllSeeing:
    """The real quality gate with the true bacilli, so that only the counting is judged."""

    def __init__(self, detector, hand):
        self.bundle, self.um_per_px = detector.bundle, detector.um_per_px
        self._detector, self._hand = detector, hand

    def analyse(self, frame, min_score=None):
        analysis = self._detector.analyse(frame)
        x, y, _ = self._hand.places[digest(frame[:4].tobytes())]
        boxes = render(self._hand.slide, self._hand.optics, x, y).boxes
        return replace(analysis, detections=tuple(Detection(box, 1.0) for box in boxes))


def truth(hand):
    """The area in mm² and the bacilli in all the stops together."""
    width, height = hand.optics.field_um
    corners = np.array(hand.stops) - (width / 2, height / 2)
    area_um2, bacilli = 0.0, 0
    grid = np.stack(np.meshgrid(*((np.arange(200) + 0.5) / 200 * side for side in (width, height))))
    for number, corner in enumerate(corners):

        def unseen(points, number=number, corner=corner):
            within = corner + points[:, None] - corners[:number]
            return ~((within >= 0) & (within < (width, height))).all(axis=2).any(axis=1)

        area_um2 += unseen(grid.reshape(2, -1).T).mean() * width * height
        boxes = np.reshape(render(hand.slide, hand.optics, *hand.stops[number]).boxes, (-1, 2, 2))
        bacilli += int(unseen(boxes.mean(axis=1) * hand.optics.um_per_px).sum())
    return area_um2 / 1e6, bacilli


def scan_by_hand(home, hand, detector):
    """Run the station's own threads over the hand's frames, and return the evidence."""
    with home.open_store() as store:
        screening = Screening.start(store, detector, "by hand", camera=hand.description)
        with (
            closing(Analysis(Counter(home, store, screening, detector))) as analysis,
            closing(LiveView(Microscope(hand), detector.um_per_px, analysis, Mode.HAND)) as view,
        ):
            while view.mode is not Mode.ENDED:
                view.watch(view.sight.number if view.sight else -1, 0.05)
        if analysis.error or not isinstance(view.error, RecordingEnded):
            raise analysis.error or view.error or RuntimeError("The scan was complete too soon")
        return screening.evidence
