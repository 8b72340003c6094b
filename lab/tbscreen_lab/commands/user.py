import sys

import click

from tbscreen.cli.options import json_option, wants_json
from tbscreen_lab.options import db_option, opened


@click.group()
def command() -> None:
    """Manage who may log in to the lab's pages. There is no default user.

    Passwords are asked for, or read as one line from standard input.

    \b
    Example:
      tbscreen-lab user add amina --role supervisor
    """


@command.command()
@click.argument("name")
@click.option(
    "--role",
    type=click.Choice(["supervisor", "reader"]),
    default="supervisor",
    help="A reader enters blinded rechecks and sees no results.",
)
@db_option
def add(name: str, role: str, db: str | None) -> None:
    """Add a user."""
    from tbscreen_lab.accounts import add_user
    from tbscreen_lab.database import writing

    with opened(db) as engine:
        typed = _new_password()
        with writing(engine) as connection:
            add_user(connection, name, role, typed)
    click.echo(f"Added {name} as a {role}.", err=True)


@command.command()
@click.argument("name")
@db_option
def password(name: str, db: str | None) -> None:
    """Set a new password, and end that user's logins."""
    from tbscreen_lab.accounts import set_password
    from tbscreen_lab.database import writing

    with opened(db) as engine:
        typed = _new_password()
        with writing(engine) as connection:
            set_password(connection, name, typed)
    click.echo("The password is changed.", err=True)


@command.command()
@click.argument("name")
@db_option
def remove(name: str, db: str | None) -> None:
    """Remove a user. Their recheck readings stay."""
    from tbscreen_lab.accounts import remove_user
    from tbscreen_lab.database import writing

    with opened(db) as engine, writing(engine) as connection:
        remove_user(connection, name)
    click.echo("The user is removed.", err=True)


@command.command("list")
@db_option
@json_option
def list_users(db: str | None) -> None:
    """List the users."""
    from tbscreen.cli.output import print_json, print_table
    from tbscreen_lab.accounts import all_users

    with opened(db) as engine, engine.connect() as connection:
        users = all_users(connection)
    if wants_json():
        for user in users:
            print_json({"name": user.name, "role": user.role})
    else:
        print_table(("name", "role"), ((user.name, user.role) for user in users))


def _new_password() -> str:
    if sys.stdin.isatty():
        return str(click.prompt("Password", hide_input=True, confirmation_prompt=True, err=True))
    return sys.stdin.readline().removeprefix("\ufeff").rstrip("\r\n")
