"""The `tbscreen-export` program."""

import click

from tbscreen.cli.options import json_option
from tbscreen.cli.program import Program


@click.group(cls=Program, package="tbscreen_export.commands")
@click.version_option(package_name="tbscreen")
@json_option
def main() -> None:
    """Train, calibrate, evaluate and sign models for tbscreen stations."""
