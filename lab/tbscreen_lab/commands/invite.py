from pathlib import Path

import click

from tbscreen.cli.options import json_option, wants_json
from tbscreen_lab.options import db_option, opened


@click.command()
@click.argument("name")
@click.option(
    "--usb",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    metavar="DIR",
    help="Also write a file there, for a station with no link.",
)
@db_option
@json_option
def command(name: str, usb: Path | None, db: str | None) -> None:
    """Make a one-time code with which a station enrols. Use its old name for a replaced card.

    Example: tbscreen-lab invite "Gulu clinic" --db lab.sqlite
    """
    from tbscreen.cli.output import print_json
    from tbscreen.core.durable import write_durably
    from tbscreen_lab.database import writing
    from tbscreen_lab.listing import station_names
    from tbscreen_lab.sync.enrolment import CODE_LASTS, invitation_file, invite, lab_key

    # With --db forgotten, a second lab would give out codes that the real one refuses.
    with opened(db, create=db is not None) as engine:
        key = lab_key(engine)
        with writing(engine) as connection:
            first = not station_names(connection)
            code = invite(connection, name)
            if usb:
                file_name, content = invitation_file(key, name, code)
                write_durably(usb / file_name, content)
    if first:
        click.echo("This lab had no station yet. If it should have, check --db.", err=True)
    if wants_json():
        print_json({"station": name, "code": code})
        return
    click.echo(code)
    step = f"tbscreen enrol --usb {file_name}" if usb else f"tbscreen enrol URL {code}"
    click.echo(f"It works once, for {CODE_LASTS.days} days. At the station: {step}", err=True)
