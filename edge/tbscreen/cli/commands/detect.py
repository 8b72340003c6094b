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
    from tbscreen.station.folders import field_sizes, pixel_size_for, read_fields
    from tbscreen.vision.detector import FieldAnalysis
    from tbscreen.vision.images import UnreadableImage
    from tbscreen.vision.loading import detector_for

    home, paths = options.chosen_home(), images_among(images)
    model = home.open_bundle(bundle)
    sizes = {
        folder: pixel_size_for(folder, home, um_per_px) for folder in {p.parent for p in paths}
    }
    detector_at = cache(lambda size: detector_for(model, size))
    any_read, total = False, max(len(paths), len(field_sizes(paths)))
    for file in with_progress(read_fields(paths), "Fields", total):
        if isinstance(file.frame, UnreadableImage):
            warn(file.frame)
            field = FieldAnalysis(Refusal.UNREADABLE, focus=0)
        else:
            field = detector_at(sizes[file.path.parent]).analyse(file.frame, min_score)
            any_read = True
        if options.wants_json():
            print_json({"file": str(file.path), "page": file.page, **_line(field)})
        else:
            found = f"{len(field.detections)} detections in {field.area_mm2:.3g} mm²"
            said = found if field.usable else f"refused, {field.reason}"
            print(f"{printable(file.path)}{file.page_note}: {said}")
    if not any_read:
        raise SystemExit(1)


def _line(field: "FieldAnalysis") -> dict[str, Any]:
    return {
        "usable": field.usable,
        "reason": field.reason,
        "focus": float(field.focus),
        "area_mm2": float(field.area_mm2),
        "detections": [{"box": found.box, "score": found.score} for found in field.detections],
    }
