from pathlib import Path

import click

from tbscreen.cli.options import PATH


@click.command("build-auramine")
@click.argument("out", type=PATH)
@click.option(
    "--effort",
    type=click.FloatRange(0.01, 2),
    default=1.0,
    show_default=True,
    help="Scales the number of simulated fields.",
)
def command(out: Path, effort: float) -> None:
    """Rebuild the built-in auramine bundle from seeds. It takes minutes and needs no data.

    Example: tbscreen-export build-auramine edge/tbscreen/bundle/builtin/auramine.zip
    """
    import math

    from tbscreen.cli.output import printable
    from tbscreen.core.errors import BadInput
    from tbscreen_export.cascade.builtin import build_auramine
    from tbscreen_export.signing import write_bundle

    if out.is_dir() or math.isnan(effort):
        raise BadInput("Give a file name to write, and a number for --effort.")
    bundle = write_bundle(out, *build_auramine(effort))
    print(f"Wrote {printable(out)}, bundle {bundle.sha256[:12]}.")
