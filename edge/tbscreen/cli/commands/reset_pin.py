"""tbscreen reset-pin"""

import click

from tbscreen.cli.options import chosen_home, data_option


@click.command()
@click.argument("name")
@click.password_option("--pin", prompt="New PIN", help="Asked for if left out.")
@data_option
def command(name: str, pin: str) -> None:
    """Give the kiosk user NAME a new PIN, when no supervisor can sign in to do it.

    Example: tbscreen reset-pin Supervisor
    """
    from tbscreen.core.errors import BadInput
    from tbscreen.station.entry import tidy
    from tbscreen.station.users import all_users, set_pin

    with chosen_home().open_existing_store() as store:
        users = {user.name.casefold(): user for user in all_users(store)}
        if (wanted := tidy(name).casefold()) not in users:
            names = ", ".join(user.name for user in users.values()) or "none yet"
            raise BadInput(f"There is no user {name!r}. The users are: {names}.")
        set_pin(store, users[wanted], pin)
    click.echo("The PIN is changed.")
