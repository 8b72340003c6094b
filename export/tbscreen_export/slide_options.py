"""Options that name slides of known status."""

import click

from tbscreen.cli.options import PATH

positive_option = click.option(
    "--positive",
    type=PATH,
    multiple=True,
    metavar="DIR",
    help="A positive slide's folder, or a folder of such folders.",
)
negative_option = click.option(
    "--negative",
    type=PATH,
    multiple=True,
    metavar="DIR",
    help="A negative slide's folder, or a folder of such folders.",
)
