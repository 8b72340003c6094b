from pathlib import Path

import click

from tbscreen.cli import options


@click.group("bundle")
def command() -> None:
    """Show, install or roll back the station's models."""


@command.command()
@click.argument("name_or_file", required=False)
@options.data_option
@options.json_option
def show(name_or_file: str | None) -> None:
    """Print a bundle's hash, signer and model card. Default: the smear bundle in use.

    Example: tbscreen bundle show zn
    """
    from tbscreen.bundle.manifest import MODEL_CARD
    from tbscreen.bundle.trust import bundle_path, is_trusted, read_bundle
    from tbscreen.cli.output import print_json, printable

    # No model is run, so the card can be read before deciding to trust its signer.
    home = options.chosen_home()
    bundle = read_bundle(bundle_path(name_or_file)) if name_or_file else home.open_bundle()
    trusted = is_trusted(bundle, home.accepted_keys.owners())
    card = bundle.file(MODEL_CARD).decode(errors="replace")
    facts = {"name": bundle.name, "sha256": bundle.sha256, "signer": bundle.signer}
    if options.wants_json():
        print_json({**facts, "kind": bundle.manifest.kind, "trusted": trusted, "model_card": card})
        return
    if not trusted:
        facts["signer"] += " (not accepted here)"
    for line in (*(f"{name}: {value}" for name, value in facts.items()), "", *card.splitlines()):
        print(printable(line))


@command.command()
@click.argument("file", type=options.PATH)
@options.data_option
def install(file: Path) -> None:
    """Check a bundle and put it in use.

    Example: tbscreen bundle install site-2027.zip
    """
    from tbscreen.bundle.trust import bundle_bytes
    from tbscreen.cli.output import printable
    from tbscreen.station.bundles import install_bundle

    bundle = install_bundle(options.chosen_home(), bundle_bytes(file), str(file))
    click.echo(f"Now using {printable(bundle.name)} {bundle.sha256[:12]}.", err=True)


@command.command("roll-back")
@click.option("--xray", is_flag=True, help="The X-ray bundle, not the smear bundle.")
@options.data_option
def roll_back(xray: bool) -> None:
    """Go back to the bundle that was in use before.

    Example: tbscreen bundle roll-back
    """
    from tbscreen.cli.output import printable

    installed = options.chosen_home().installed("xray" if xray else "smear")
    installed.roll_back()
    bundle = installed.current()
    click.echo(f"Now using {printable(bundle.name)} {bundle.sha256[:12]}.", err=True)
