import click

from tbscreen_lab.options import db_option, opened


@click.command()
@click.argument("name")
@db_option
def command(name: str, db: str | None) -> None:
    """Refuse a lost or stolen station from now on. Its records stay.

    Example: tbscreen-lab revoke "Gulu clinic" --db lab.sqlite
    """
    from tbscreen_lab.database import writing
    from tbscreen_lab.sync.enrolment import revoke

    with opened(db) as engine, writing(engine) as connection:
        revoke(connection, name)
    click.echo("Revoked. To let it back in, invite the same name again.", err=True)
