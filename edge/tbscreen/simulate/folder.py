"""A simulated slide as a folder that the station reads like any other."""

import csv
import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

import cv2

from tbscreen.core.durable import write_durably
from tbscreen.core.errors import BadInput
from tbscreen.simulate.optics import Optics
from tbscreen.simulate.render import render, scan_positions
from tbscreen.simulate.smear import Smear

_FAST_PNG = (cv2.IMWRITE_PNG_STRATEGY, cv2.IMWRITE_PNG_STRATEGY_HUFFMAN_ONLY)


def write_slide(folder: Path, smear: Smear, optics: Optics, fields: int) -> Iterator[int]:
    """Write the fields one by one, yielding the number of bacilli in each."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise BadInput(f"{folder} is already in use. Give a new or empty folder.")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "microscope.toml").write_text(f"um_per_px = {optics.um_per_px}\n", encoding="utf-8")
    needed_um = (2 * math.sqrt(fields) + 3) * max(optics.field_um)
    width_um, height_um = smear.size_um
    smear = replace(smear, size_um=(max(width_um, needed_um), max(height_um, needed_um)))
    with (folder / "boxes.csv").open("w", newline="", encoding="utf-8") as file:
        boxes = csv.writer(file)
        boxes.writerow(["file", "xmin", "ymin", "xmax", "ymax"])
        for number, (x_um, y_um) in enumerate(islice(scan_positions(smear, optics), fields), 1):
            field = render(smear, optics, x_um, y_um)
            name = f"field-{number:04}.png"
            content = cv2.imencode(".png", field.frame, _FAST_PNG)[1].tobytes()
            write_durably(folder / name, content, mode=0o644)
            # A row without corners says that the field is known to hold none.
            boxes.writerows((name, *box) for box in field.boxes or [("",) * 4])
            yield len(field.boxes)
