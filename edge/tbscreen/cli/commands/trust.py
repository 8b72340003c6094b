import click

from tbscreen.cli import options


@click.command("trust")
@click.argument("key", required=False)
@click.option("--owner", default="", show_default=False, help="Whose key it is.")
@click.option("--withdraw", is_flag=True, help="Stop accepting KEY and using its bundles.")
@options.data_option
@options.json_option
def command(key: str | None, owner: str, withdraw: bool) -> None:
    """Accept bundles signed by KEY, and list the accepted keys.

    Get the key from the bundle's maker, who prints it with `tbscreen-export key`.

    Example: tbscreen trust 3b6a27bc... --owner "Regional laboratory"
    """
    from tbscreen.cli.output import print_lines, warn

    home = options.chosen_home()
    keys = home.accepted_keys
    if withdraw:
        key = (key or "").strip().lower()
        for installed in (home.installed("smear"), home.installed("xray")):
            if installed.forget_signer(key):
                bundle = installed.current()
                warn(f"Now using {bundle.name} {bundle.sha256[:12]}.")
        keys.withdraw(key)
    elif key:
        keys.accept(key, owner)
    print_lines(["key", "owner"], keys.owners().items())
