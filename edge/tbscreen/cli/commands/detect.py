from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tbscreen.cli import options

if TYPE_CHECKING:
    from tbscreen.vision.detector import FieldAnalysis


@click.command("detect")
@click.argument("images", nargs=-1, required=True, type=options.PATH, metavar="IMAGE_OR_FOLDER...")
@click.option("--min-score", type=options.Share(), help="Default: the bundle's threshold.")
@options.bundle_option
@options.um_per_px_option
@options.data_option
@options.json_option
def command(
    images: tuple[Path, ...], min_score: float | None, bundle: str | None, um_per_px: float | None
) -> None:
    """Find the bacilli in each picture. Nothing is stored.

    Example: tbscreen detect slide-17/field-1.tif --json
    """
    from functools import cache

    from tbscreen.cli.output import print_json, printable, warn, with_progress
    from tbscreen.core.folders import images_among
    from tbscreen.core.refusal import Refusal
    from tbscreen.station.folders import pixel_size_for, read_ahead
    from tbscreen.vision.detector import FieldAnalysis
    from tbscreen.vision.images import UnreadableImage
    from tbscreen.vision.loading import detector_for

    home, paths = options.chosen_home(), images_among(images)
    model = home.open_bundle(bundle)
    sizes = {
        folder: pixel_size_for(folder, home, um_per_px) for folder in {p.parent for p in paths}
    }
    detector_at = cache(lambda size: detector_for(model, size))
    unreadable = 0
    for path, frame in with_progress(read_ahead(paths), "Fields", len(paths)):
        if isinstance(frame, UnreadableImage):
            warn(frame)
            field, unreadable = FieldAnalysis(Refusal.UNREADABLE, focus=0), unreadable + 1
        else:
            field = detector_at(sizes[path.parent]).analyse(frame, min_score)
        if options.wants_json():
            print_json(_line(path, field))
        elif field.usable:
            found = f"{len(field.detections)} detections in {field.area_mm2:.3g} mm²"
            print(f"{printable(path)}: {found}")
        else:
            print(f"{printable(path)}: refused, {field.reason}")
    if unreadable == len(paths):
        raise SystemExit(1)


def _line(path: Path, field: "FieldAnalysis") -> dict[str, Any]:
    return {
        "file": str(path),
        "usable": field.usable,
        "reason": field.reason,
        "focus": float(field.focus),
        "area_mm2": float(field.area_mm2),
        "detections": [{"box": found.box, "score": found.score} for found in field.detections],
    }
