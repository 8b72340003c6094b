from pathlib import Path

import click

from tbscreen.cli import options


@click.group("update", invoke_without_command=True)
@click.pass_context
def command(context: click.Context) -> None:
    """Update an installed station from the signed kit on a USB drive.

    It backs up, migrates and self-tests, and undoes everything if a step fails.

    Example: tbscreen update
    """
    if context.invoked_subcommand:
        return
    from rich.console import Console

    from tbscreen.station.entry import Refused
    from tbscreen.station.installation import UPDATE_UNIT, Installation, edition_of, systemctl

    installation = Installation()
    if not installation.exists:
        raise click.UsageError("This is not an installed station. Update it with pip.")
    edition = installation.newer_kit().edition  # refuse before the kiosk is stopped
    try:
        with Console(stderr=True).status(f"Updating to {edition}. Leave the USB drive in."):
            systemctl("start", UPDATE_UNIT)
    except KeyboardInterrupt:
        click.echo("The update goes on by itself. Leave the USB drive in.", err=True)
        context.exit(130)
    except Refused:
        if (outcome := installation.outcome()) and outcome.failure:
            raise Refused(outcome.failure, **outcome.blanks) from None
        raise
    click.echo(f"Now using tbscreen {edition_of(installation.release)}.")


@command.command(hidden=True)
def apply() -> None:
    from tbscreen.station.installation import Installation
    from tbscreen.station.update import apply_update

    apply_update(Installation(), options.chosen_home())


@command.command(hidden=True)
@click.argument("made")
def prepare(made: str) -> None:
    from tbscreen.station.update import keep_store

    keep_store(options.chosen_home(), made)


@command.command(hidden=True)
def settle() -> None:
    import tbscreen
    from tbscreen.station.installation import edition_of
    from tbscreen.station.update import settle_store

    settle_store(options.chosen_home(), edition_of(Path(tbscreen.__file__).parents[1]).made)


@command.command("self-test", hidden=True)
@options.data_option
def self_test() -> None:
    from tbscreen.core.errors import TbscreenError
    from tbscreen.kiosk.app import create_app
    from tbscreen.kiosk.kiosk import Kiosk
    from tbscreen.station import doctor

    home = options.chosen_home()
    home.open_store().close()
    for finding in (doctor.whole_store(home), *doctor.models(home)):
        if finding.state == "failed":
            raise TbscreenError(finding.text)
    with Kiosk(home, "sim") as kiosk:
        page = create_app(kiosk).test_client().get("/sign-in", follow_redirects=True)
    if page.status_code != 200:
        raise TbscreenError(f"The kiosk answers with status {page.status_code}.")
