"""Folders that each hold the fields of one slide of known status."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from tbscreen.bundle.archive import Bundle
from tbscreen.cli.output import warn, with_progress
from tbscreen.core.errors import BadInput
from tbscreen.core.folders import images_in, subfolders
from tbscreen.station.folders import field_sizes, is_another_camera, pixel_size_for, read_fields
from tbscreen.station.home import Home
from tbscreen.vision.detector import Detector, FieldAnalysis, Frame
from tbscreen.vision.images import UnreadableImage
from tbscreen.vision.loading import UM_PER_PX_RANGE, detector_for
from tbscreen.vision.repeats import SeenFields
from tbscreen_export.boxes import holds_pictures


@dataclass(frozen=True, slots=True)
class Slide:
    folder: Path
    positive: bool
    pictures: Sequence[Path]
    um_per_px: float

    @property
    def name(self) -> str:
        return str(self.folder)

    def analysed(
        self, bundle: Bundle, title: str, min_score: float | None = None, quiet: bool = False
    ) -> Iterator[tuple[Frame, FieldAnalysis]]:
        """`title` heads the progress bar. A second reading is `quiet` about unreadable files."""
        detector = detector_for(bundle, self.um_per_px)
        return analyse_once_each(detector, self._frames(title, quiet), min_score)

    def _frames(self, title: str, quiet: bool) -> Iterator[Frame]:
        paths = with_progress(self.pictures, f"{title} {self.folder.name}", len(self.pictures))
        for field in read_fields(paths):
            if not isinstance(field.frame, UnreadableImage):
                yield field.frame
            elif not quiet:
                warn(field.frame)


def analyse_once_each(
    detector: Detector, frames: Iterable[Frame], min_score: float | None = None
) -> Iterator[tuple[Frame, FieldAnalysis]]:
    """Every frame that is no repeat, refused ones included."""
    seen = SeenFields()
    for frame in frames:
        analysis = detector.analyse(frame, min_score)
        if not analysis.usable or seen.add(analysis.fingerprint):
            yield frame, analysis


def numbered(slides: Sequence[Slide], verb: str) -> Iterator[tuple[Slide, str]]:
    """Each slide with a title for its progress bar."""
    return ((slide, f"{verb} {n} of {len(slides)}:") for n, slide in enumerate(slides, 1))


def find_slides(
    positive: Sequence[Path], negative: Sequence[Path], um_per_px: float | None, bundle: Bundle
) -> list[Slide]:
    """Each folder is one slide, or holds a folder for each. A slide named twice counts once."""
    slides: dict[Path, Slide] = {}
    for is_positive, parents in ((True, positive), (False, negative)):
        for folder in (slide for parent in parents for slide in _slides_in(parent)):
            pictures = images_in(folder)
            size = pixel_size_of(folder, pictures, um_per_px, bundle)
            slide = Slide(folder, is_positive, pictures, size)
            if slides.setdefault(folder.resolve(), slide).positive != is_positive:
                raise BadInput(f"{folder} is given as both positive and negative. Choose one.")
    return list(slides.values())


def _slides_in(parent: Path) -> list[Path]:
    inner = subfolders(parent)
    if not holds_pictures(parent):
        return inner or [parent]
    if rival := next(filter(holds_pictures, inner), None):
        raise BadInput(
            f"{parent} holds pictures and so does {rival}, so it could be one slide or several. "
            "Move away the pictures that are not a slide's fields."
        )
    return [parent]


def pixel_size_of(
    folder: Path, pictures: Sequence[Path], given: float | None, bundle: Bundle
) -> float:
    """A guess would put every area out, and so the betas; only the bundle's own camera gets one."""
    size = pixel_size_for(folder, Home.at(None), given)
    if size is None and is_another_camera(bundle, field_sizes(pictures)):
        raise BadInput(
            f"The pixel size of the pictures in {folder} is unknown. "
            "Measure it with a stage micrometer, and give it with --um-per-px."
        )
    if size is not None and not UM_PER_PX_RANGE[0] <= size <= UM_PER_PX_RANGE[1]:
        raise BadInput(
            f"{size:g} µm is no microscope's pixel size. Check it with a stage micrometer."
        )
    return bundle.smear.um_per_px if size is None else size


def usual_camera(cameras: Iterable[tuple[float, Path]]) -> tuple[float, tuple[int, int]]:
    """The commonest pixel size with its frames' size, from pairs of pixel size and picture."""
    seen = Counter((um, size) for um, picture in cameras for size in field_sizes([picture]))
    if not seen:
        raise BadInput("None of the pictures can be read. Save them as PNG, JPEG or TIFF.")
    return seen.most_common(1)[0][0]
