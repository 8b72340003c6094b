"""Slides known only as positive or negative, and crops that technicians have reviewed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from tbscreen.bundle.archive import Bundle
from tbscreen.cli.output import warn
from tbscreen.core.errors import BadInput
from tbscreen.core.folders import images_in, subfolders
from tbscreen.core.tables import read_table
from tbscreen.station.folders import pixel_size_for, read_ahead
from tbscreen.station.home import Home
from tbscreen.vision.crops import CROP_PX
from tbscreen.vision.detector import FieldAnalysis, Frame
from tbscreen.vision.images import UnreadableImage, read_frame
from tbscreen.vision.loading import UM_PER_PX_RANGE, detector_for
from tbscreen.vision.repeats import SeenFields
from tbscreen_export.evaluation.per_bacillus import LOWEST_SCORE

LABEL_TABLE = "labels.csv"
_LABELS = {"bacillus": True, "other": False}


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
        self, bundle: Bundle, quiet: bool = False
    ) -> Iterator[tuple[Frame, FieldAnalysis]]:
        """The fields that the station would count, with detections down to a low score."""
        detector, seen = detector_for(bundle, self.um_per_px), SeenFields()
        for _, frame in read_ahead(self.pictures):
            if isinstance(frame, UnreadableImage):
                if not quiet:
                    warn(frame)
                continue
            analysis = detector.analyse(frame, LOWEST_SCORE)
            if analysis.usable and seen.add(analysis.fingerprint):
                yield frame, analysis


def find_slides(
    positive: Sequence[Path], negative: Sequence[Path], um_per_px: float | None, usual: float
) -> list[Slide]:
    """Each folder is one slide, or holds a folder for each. `usual` is the default pixel size."""
    slides: dict[Path, Slide] = {}
    for is_positive, folders in ((True, positive), (False, negative)):
        for folder in (slide for parent in folders for slide in subfolders(parent) or [parent]):
            slide = Slide(
                folder, is_positive, images_in(folder), pixel_size_of(folder, um_per_px, usual)
            )
            if slides.setdefault(folder.resolve(), slide).positive != is_positive:
                raise BadInput(f"{folder} is given as both positive and negative. Choose one.")
    return list(slides.values())


def pixel_size_of(folder: Path, given: float | None, usual: float) -> float:
    size = pixel_size_for(folder, Home.at(None), given)
    if size is not None and not UM_PER_PX_RANGE[0] <= size <= UM_PER_PX_RANGE[1]:
        raise BadInput(
            f"{size:g} µm is no microscope's pixel size. Check it with a stage micrometer."
        )
    return usual if size is None else size


def read_reviewed(folder: Path) -> list[tuple[Frame, bool]]:
    """Each crop in the folder's labels.csv, and whether it shows a bacillus."""
    if not (folder / LABEL_TABLE).is_file():
        raise BadInput(f"{folder} has no {LABEL_TABLE}. Give the folder of crops from the lab.")
    labels: dict[Path, bool] = {}
    for row in read_table(folder / LABEL_TABLE, ("file", "label")):
        path, label = folder / row.text("file").replace("\\", "/"), row.choice("label", _LABELS)
        if labels.setdefault(path, label) != label:
            raise row.error(f"{path.name} has both labels. Delete one of its rows.")
    crops = [(read_frame(path), label) for path, label in labels.items()]
    for path, (crop, _) in zip(labels, crops, strict=True):
        if crop.shape[:2] != (CROP_PX, CROP_PX):
            raise BadInput(f"{path} is not {CROP_PX} pixels square. Use the lab's crops unchanged.")
    return crops
