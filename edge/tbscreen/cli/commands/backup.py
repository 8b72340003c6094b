"""tbscreen backup"""

from pathlib import Path

import click

from tbscreen.cli.options import chosen_home, data_option, json_option, wants_json


@click.command()
@click.argument("folder", type=click.Path(path_type=Path, exists=True, file_okay=False))
@data_option
@json_option
def command(folder: Path) -> None:
    """Write the store, settings and models to one encrypted file in FOLDER.

    Example: tbscreen backup /media/usb
    """
    from tbscreen.cli.output import print_json, printable, with_progress
    from tbscreen.station.backup import back_up, recovery_code

    home = chosen_home()
    path = back_up(home, folder, with_progress)
    if wants_json():
        print_json({"file": str(path), "recovery_code": recovery_code(home)})
    else:
        click.echo(f"Wrote {printable(path)}")
        click.echo(f"Restoring it on another station takes the code {recovery_code(home)}.")
        click.echo("Keep the code on paper, apart from the backup.")
