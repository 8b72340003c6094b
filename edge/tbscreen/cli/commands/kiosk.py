"""tbscreen kiosk"""

import click

from tbscreen.cli.options import chosen_home, data_option


@click.command()
@click.option(
    "--camera",
    metavar="sim|replay:DIR|pi|usb",
    help="The camera to use. Default: the one in the microscope profile.",
)
@click.option("--port", type=click.IntRange(0, 65535), default=8330, help="0 picks a free one.")
@click.option("--practice", is_flag=True, help="Use a throwaway register, and open a browser.")
@data_option
def command(camera: str | None, port: int, practice: bool) -> None:
    """Serve the touchscreen pages, to this computer only.

    Example: tbscreen kiosk --camera sim --practice
    """
    import os
    import signal
    import sys
    import threading
    import webbrowser

    from tbscreen.kiosk.app import create_app
    from tbscreen.kiosk.kiosk import Kiosk
    from tbscreen.kiosk.server import listen
    from tbscreen.station.practice import PRACTICE_PIN

    # Ending by an exception lets the light go off and the practice folder be deleted.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    with Kiosk(chosen_home(), camera, practice=practice) as kiosk:
        server, address = listen(create_app(kiosk), port)
        click.echo(f"The kiosk is at {address} (Ctrl+C stops it).")
        if practice:
            click.echo(f"Sign in to practice with PIN {PRACTICE_PIN}. Nothing is kept.")
            # Without a display, webbrowser would start a text browser in this terminal.
            if sys.platform != "linux" or os.getenv("DISPLAY") or os.getenv("WAYLAND_DISPLAY"):
                threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
        server.run()
