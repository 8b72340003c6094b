from pathlib import Path

import click

from tbscreen.cli import options


@click.command()
@click.option(
    "--usb",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    metavar="DIR",
    help="Use a USB stick: read the lab's receipts from it, and write what is still waiting.",
)
@options.data_option
@options.json_option
def command(usb: Path | None) -> None:
    """Send the lab what it lacks. The exit status is 0 only if it now holds everything.

    With --usb, 0 means that the file was written.

    Example: tbscreen sync
    """
    import shlex
    from dataclasses import asdict

    from tbscreen.cli.output import meter, print_json, printable
    from tbscreen.station import syncing
    from tbscreen.sync.errors import SyncError
    from tbscreen.sync.ledger import Ledger

    home = options.chosen_home()
    with meter() as progress:
        if usb:
            backlog = syncing.sync_by_usb(home, usb, progress)
        else:
            backlog = syncing.sync_over_link(home, progress=progress)
    with home.open_store() as store:
        ledger = Ledger(store)
        diverged, feedback = ledger.comparison().diverged, ledger.unopened_feedback()
        offered = syncing.offered_bundles(home, ledger)
    bundles = {str(one.path): f"{one.offer.name} ({one.reads})" for one in offered if one.path}
    if options.wants_json():
        news = {"diverged": diverged, "feedback": feedback, "bundles": list(bundles)}
        print_json({**asdict(backlog), **news})
    else:
        print(
            f"Records at the lab: {backlog.delivered}. {'On the stick' if usb else 'Waiting'}: "
            f"records {backlog.waiting}, pictures {backlog.pictures_waiting}."
        )
        if diverged:
            print(
                "The lab also holds records from a backup's original or a copy of this card. "
                "It keeps both sets. Check that no serial number is given out twice."
            )
        if feedback:
            print("The lab has sent feedback. Read it on the kiosk's Sync page.")
        for path, name in bundles.items():
            words = ["tbscreen", "bundle", "install", path, "--data", str(home.folder)]
            print(printable(f"The lab offers the bundle {name}. To accept it: {shlex.join(words)}"))
    if backlog.refused:
        first = backlog.refused[0]
        raise SyncError(
            f"{len(backlog.refused)} could not be delivered, the first about "
            f"{printable(first.subject)} ({printable(first.reason)}). They are kept here. "
            "Run tbscreen verify, and tell the lab."
        )
    if not usb and (backlog.waiting or backlog.pictures_waiting):
        raise SyncError("Not everything has reached the lab yet. Run tbscreen sync again.")
