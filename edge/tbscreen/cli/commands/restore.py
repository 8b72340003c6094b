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
    from tbscreen.cli.output import print_json, printable, with_progress
    from tbscreen.station import clock
    from tbscreen.station.restoring import restore
    from tbscreen.store import register

    home = chosen_home()
    aside = restore(home, backup, code, replace=replace, track=with_progress)
    with home.open_store() as store:
        records, serial = store.head()[0], register.next_serial(store, clock.now().year)
    if wants_json():
        set_aside = str(aside) if aside else None
        print_json({"records": records, "set_aside": set_aside, "next_serial": serial})
        return
    click.echo(f"Restored {records} records. The next serial number is {serial}.")
    if aside:
        click.echo(f"The store that was in use is now {printable(aside)}")
