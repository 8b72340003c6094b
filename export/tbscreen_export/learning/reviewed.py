"""Crops that technicians have reviewed, as the lab exports them."""

from pathlib import Path

from tbscreen.core.errors import BadInput
from tbscreen.core.tables import read_table
from tbscreen.vision.crops import CROP_PX
from tbscreen.vision.detector import Frame
from tbscreen.vision.images import read_frame

LABEL_TABLE = "labels.csv"
_LABELS = {"bacillus": True, "other": False}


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
