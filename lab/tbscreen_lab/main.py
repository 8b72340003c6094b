"""The `tbscreen-lab` program."""

import click

from tbscreen.cli.options import json_option
from tbscreen.cli.program import Program


@click.group(cls=Program, package="tbscreen_lab.commands")
@click.version_option(package_name="tbscreen")
@json_option
def main() -> None:
    """Receive and supervise the results of tbscreen stations."""
