from pathlib import Path

import click

from tbscreen.cli.options import PATH
from tbscreen_lab.options import db_option, opened


@click.command()
@click.argument("file", type=PATH)
@click.option("--station", multiple=True, metavar="NAME", help="Only to this one. May be repeated.")
@db_option
def command(file: Path, station: tuple[str, ...], db: str | None) -> None:
    """Offer a signed bundle to the stations. A supervisor at each must accept it.

    Example: tbscreen-lab publish site-2027.zip --db lab.sqlite
    """
    from tbscreen.bundle.trust import bundle_bytes
    from tbscreen.cli.output import printable
    from tbscreen_lab.database import writing
    from tbscreen_lab.sync.downward import publish

    with opened(db) as engine, writing(engine) as connection:
        bundle = publish(connection, bundle_bytes(file), str(file), station)
    click.echo(f"Offering {printable(bundle.name)}, signed by {bundle.signer}.", err=True)
