"""tbscreen restore"""

from pathlib import Path

import click

from tbscreen.cli.options import PATH, chosen_home, data_option, json_option, wants_json


@click.command()
@click.argument("backup", type=PATH)
@click.option("--code", default="", help="The recovery code, for another station's backup.")
@click.option("--replace", is_flag=True, help="Restore even over records that the backup lacks.")
@data_option
@json_option
def command(backup: Path, code: str, replace: bool) -> None:
    """Check BACKUP and put it in use. The store that it replaces is kept aside.

    Example: tbscreen restore /media/usb/tbscreen-5f0c2a91-20270102-170500-812.backup
    """
    from tbscreen.cli.output import print_json, printable
    from tbscreen.station.backup import restore

    home = chosen_home()
    aside = restore(home, backup, code, replace=replace)
    with home.open_store() as store:
        records = store.head()[0]
    if wants_json():
        print_json({"records": records, "set_aside": str(aside) if aside else None})
        return
    click.echo(f"Restored {records} records.")
    if aside:
        click.echo(f"The store that was in use is now {printable(aside)}")
