from pathlib import Path

import click

from tbscreen.cli import options


@click.command("fields")
@click.argument("folder", type=options.PATH)
@options.data_option
@options.json_option
def command(folder: Path) -> None:
    """Copy the fields that the kiosk has kept to FOLDER, one subfolder for each scan.

    They are for `tbscreen-export`. Run it again to carry on after an interruption.

    Example: tbscreen fields /media/usb/slides
    """
    from tbscreen.cli.output import print_lines, with_progress
    from tbscreen.core.errors import BadInput
    from tbscreen.station.pictures import copy_fields
    from tbscreen.store.scans import scans

    home = options.chosen_home()
    with home.open_existing_store() as store:
        copied = [
            (scan.started.specimen, str(slide))
            for scan in with_progress(scans(store), "Scans")
            if (slide := copy_fields(home, scan, folder))
        ]
    if not copied:
        raise BadInput("No fields are kept. Turn on Keep every field in the kiosk's Settings.")
    print_lines(["specimen", "folder"], copied)
