"""The `tbscreen` program."""

import click

from tbscreen.cli.options import data_option, json_option
from tbscreen.cli.program import Program


@click.group(cls=Program, package="tbscreen.cli.commands")
@click.version_option(package_name="tbscreen")
@data_option
@json_option
def main() -> None:
    """Screen sputum smears and chest X-rays for tuberculosis, offline."""
