"""Slides of known status, counted field by field: from a table, folders or the simulator."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from tbscreen.bundle.archive import Bundle
from tbscreen.cli.output import warn, with_progress
from tbscreen.core.counts import COUNT_COLUMNS, count_in
from tbscreen.core.folders import images_in, subfolders
from tbscreen.core.posterior import patches_in
from tbscreen.core.tables import read_table
from tbscreen.station.folders import pixel_size_for, read_ahead
from tbscreen.station.home import Home
from tbscreen.vision.detector import Detector, Frame
from tbscreen.vision.images import UnreadableImage
from tbscreen.vision.loading import detector_for
from tbscreen.vision.repeats import SeenFields
from tbscreen.vision.tally import Tally, tally
from tbscreen_export.calibration import Subject

_CULTURES = {
    **dict.fromkeys(("positive", "pos", "+", "1", "true", "yes"), True),
    **dict.fromkeys(("negative", "neg", "-", "0", "false", "no"), False),
}


@dataclass(frozen=True, slots=True)
class CountedSlide:
    name: str
    group: str  # "negative", "positive", or a grade where that is known
    fields: Sequence[Tally]  # the usable ones, in reading order

    @property
    def positive(self) -> bool:
        return self.group != "negative"

    @property
    def subject(self) -> Subject:
        patches = patches_in(sum(field.area_um2 for field in self.fields))
        return Subject(self.positive, patches, min(patches, sum(f.hits for f in self.fields)))


def read_cohort(path: Path) -> dict[str, Subject]:
    """A counts table with a `culture` column. A subject's rows are added up."""
    subjects: dict[str, Subject] = {}
    for row in read_table(path, (*COUNT_COLUMNS, "culture")):
        name, patches, hits = count_in(row)
        positive = row.choice("culture", _CULTURES)
        before = subjects.get(name, Subject(positive, 0, 0))
        if before.positive != positive:
            raise row.error(f"subject {name} is both positive and negative. Correct one row.")
        subjects[name] = Subject(positive, before.patches + patches, before.hits + hits)
    return subjects


def count_frames(detector: Detector, frames: Iterable[Frame]) -> Iterator[Tally]:
    """What the station would count of each frame, leaving out those it would refuse."""
    seen = SeenFields()
    for frame in frames:
        analysis = detector.analyse(frame)
        if analysis.usable and seen.add(analysis.fingerprint):
            yield tally(analysis, detector.um_per_px)


def count_folders(
    bundle: Bundle, positive: Sequence[Path], negative: Sequence[Path], um_per_px: float | None
) -> list[CountedSlide]:
    """Each folder is one slide, or holds one folder for each slide."""
    slides = [
        (slide, group, images_in(slide))
        for group, folders in (("positive", positive), ("negative", negative))
        for folder in folders
        for slide in subfolders(folder) or [folder]
    ]
    counted = []
    for slide, group, paths in with_progress(slides, "Slides", len(slides)):
        detector = detector_for(bundle, pixel_size_for(slide, Home.at(None), um_per_px))
        counted.append(
            CountedSlide(str(slide), group, list(count_frames(detector, _frames(paths))))
        )
    return counted


def _frames(paths: Sequence[Path]) -> Iterator[Frame]:
    for _, frame in read_ahead(paths):
        if isinstance(frame, UnreadableImage):
            warn(frame)
        else:
            yield frame
