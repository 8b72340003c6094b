from pathlib import Path

import click

from tbscreen.cli import options


@click.command()
@click.argument("url", required=False)
@click.argument("code", nargs=-1)
@click.option(
    "--usb", type=options.PATH, metavar="FILE", help="An invitation or its folder, with no link."
)
@click.option(
    "--authority", type=options.PATH, metavar="FILE", help="The lab's own TLS authority, as PEM."
)
@options.data_option
@options.json_option
def command(
    url: str | None, code: tuple[str, ...], usb: Path | None, authority: Path | None
) -> None:
    """Join a regional lab with the one-time code that it gave.

    Example: tbscreen enrol https://lab.example.org 7K2M-9QXD-4TRW-H8ZP
    """
    from tbscreen.cli.output import print_json, printable
    from tbscreen.core.errors import BadInput
    from tbscreen.station import syncing
    from tbscreen.sync.enrolling import INVITATION_SUFFIX, enrol_from_file
    from tbscreen.sync.ledger import Ledger
    from tbscreen.sync.usb import files_ending

    home = options.chosen_home()
    if usb and not url:
        found = files_ending(INVITATION_SUFFIX, usb)
        if len(found) != 1:
            names = ", ".join(path.name for path in found) or f"no {INVITATION_SUFFIX} file"
            raise BadInput(printable(f"{usb} holds {names}. Give this station's invitation."))
        with home.open_store() as store:
            enrolment = enrol_from_file(Ledger(store), found[0])
    elif url and code and not usb:
        pem = authority.read_text(encoding="ascii", errors="ignore") or " " if authority else ""
        enrolment = syncing.enrol(home, url, "".join(code), pem)
    else:
        raise click.UsageError("Give the lab's address and the code, or else --usb FILE.")
    if options.wants_json():
        print_json({"station": enrolment.name, "url": enrolment.url, "lab_key": enrolment.lab_key})
    else:
        step = "tbscreen sync --usb DIR" if usb else "tbscreen sync"
        click.echo(f"Enrolled as {printable(enrolment.name)}. To send results now: {step}")
