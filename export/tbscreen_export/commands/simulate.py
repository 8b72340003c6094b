from pathlib import Path

import click

from tbscreen.cli.options import PATH, json_option, wants_json


@click.command("simulate")
@click.argument("folder", type=PATH)
@click.option("--fields", type=click.IntRange(1, 10_000), default=60, show_default=True)
@click.option("--bacilli-per-mm2", type=click.FloatRange(0, 50_000), default=0.0, show_default=True)
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True)
@click.option(
    "--debris",
    type=click.FloatRange(0, 50),
    default=1.0,
    show_default=True,
    help="1 is about 110 bright objects in a field.",
)
@click.option(
    "--um-per-px",
    type=click.FloatRange(0.1, 1.0),
    default=0.25,
    show_default=True,
    help="Pixel size in micrometres.",
)
@json_option
def command(
    folder: Path, fields: int, bacilli_per_mm2: float, seed: int, debris: float, um_per_px: float
) -> None:
    """Write a simulated auramine slide: its fields, boxes.csv and microscope.toml.

    Example: tbscreen-export simulate slide --fields 60 --bacilli-per-mm2 20 --seed 1
    """
    import math

    from tbscreen.cli.output import print_json, printable, with_progress
    from tbscreen.core.errors import BadInput
    from tbscreen.simulate.folder import write_slide
    from tbscreen.simulate.optics import Optics
    from tbscreen.simulate.smear import Smear

    if math.isnan(bacilli_per_mm2 + debris + um_per_px):
        raise BadInput("An option is nan. Give a number.")
    smear = Smear(seed, bacilli_per_mm2, debris)
    written = write_slide(folder, smear, Optics(um_per_px=um_per_px), fields)
    bacilli = sum(with_progress(written, "Simulating", fields))
    if wants_json():
        print_json({"folder": str(folder), "fields": fields, "bacilli": bacilli})
    else:
        print(f"Wrote {printable(folder)}. Fields: {fields}. Bacilli: {bacilli}.")
