from pathlib import Path

import click

from tbscreen.cli import options


@click.command("screen")
@click.argument("folder", type=options.PATH)
@click.option("--specimen", required=True, metavar="ID", help="The number on the slide.")
@click.option("--every-field", is_flag=True, help="Read on after the slide is decided and graded.")
@click.option("--picture", type=options.PATH, metavar="PNG", help="Draw the result to this file.")
@options.bundle_option
@options.um_per_px_option
@options.data_option
@options.json_option
def command(
    folder: Path,
    specimen: str,
    every_field: bool,
    picture: Path | None,
    bundle: str | None,
    um_per_px: float | None,
) -> None:
    """Screen one slide from a folder of its fields, and store the result.

    Example: tbscreen screen slide-17 --specimen 2027-17 --um-per-px 0.25
    """
    from tbscreen.cli.output import print_json, warn, with_progress
    from tbscreen.cli.slides import print_slide, slide_line
    from tbscreen.core.durable import write_durably
    from tbscreen.core.folders import images_in
    from tbscreen.core.refusal import Refusal
    from tbscreen.station.folders import (
        field_sizes,
        is_another_camera,
        pixel_size_for,
        screen_files,
    )
    from tbscreen.station.screening import Screening
    from tbscreen.station.space import require_room
    from tbscreen.vision.images import UnreadableImage
    from tbscreen.vision.loading import detector_for

    home, paths = options.chosen_home(), images_in(folder)
    um_per_px = pixel_size_for(folder, home, um_per_px)
    detector = detector_for(home.open_bundle(bundle), um_per_px)
    sizes = field_sizes(paths)
    guessed = um_per_px is None and is_another_camera(detector.bundle, sizes)
    with home.open_store() as store:
        require_room(home)
        screening = Screening.start(
            store, detector, specimen, camera="files", pixel_size_guessed=guessed
        )
        fields = screen_files(screening, paths, every_field=every_field)
        for field in with_progress(fields, specimen, max(len(paths), len(sizes))):
            if isinstance(field.frame, UnreadableImage):
                warn(field.frame)
            require_room(home)
        scan = screening.finish()
        if options.wants_json():
            print_json(slide_line(scan))
        else:
            print_slide(scan)
        if picture:
            from tbscreen.station.result_picture import result_picture

            write_durably(picture, result_picture(store, scan), mode=0o644)
    if scan.result.refused.get(Refusal.UNREADABLE) == screening.frames:
        raise SystemExit(1)
