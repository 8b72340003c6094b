import click

from tbscreen_lab.options import db_option, opened


@click.command()
@db_option
@click.option("--port", type=click.IntRange(0, 65535), default=8340, help="0 picks a free one.")
@click.option("--host", default="127.0.0.1", help="The address to listen on. Put TLS in front.")
@click.option(
    "--workers", type=click.IntRange(1, 64), default=1, help="Processes; more need PostgreSQL."
)
def command(db: str | None, port: int, host: str, workers: int) -> None:
    """Receive stations' records and serve the lab's pages.

    Example: tbscreen-lab serve --db lab.sqlite --port 8340
    """
    import signal
    import sys

    from tbscreen.core.errors import BadInput
    from tbscreen_lab.app import create_app
    from tbscreen_lab.server import listen, serve

    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    with opened(db, create=True) as engine:
        if workers > 1 and engine.dialect.name == "sqlite":
            raise BadInput("SQLite takes one writer at a time. Use one worker, or PostgreSQL.")
        app = create_app(engine)
        listener, address = listen(host, port)
        click.echo(f"The lab is at {address} (Ctrl+C stops it).", err=True)
        serve(app, engine, listener, workers)
