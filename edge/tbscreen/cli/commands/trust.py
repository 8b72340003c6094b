import click

from tbscreen.cli import options


@click.command("trust")
@click.argument("key", required=False)
@click.option("--owner", default="", show_default=False, help="Whose key it is.")
@click.option("--withdraw", is_flag=True, help="Stop accepting KEY.")
@options.data_option
@options.json_option
def command(key: str | None, owner: str, withdraw: bool) -> None:
    """Accept bundles signed by KEY, and list the accepted keys.

    Get the key from the bundle's maker, who prints it with `tbscreen-export key`.

    Example: tbscreen trust 3b6a27bc... --owner "Regional laboratory"
    """
    from tbscreen.cli.output import print_lines

    keys = options.chosen_home().accepted_keys
    if withdraw:
        keys.withdraw(key or "")
    elif key:
        keys.accept(key, owner)
    print_lines(["key", "owner"], keys.owners().items())
